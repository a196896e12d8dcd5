%% Follows this node's events about bindings, queues, exchanges, policies, links and vhosts. It adds
%% a handler to the broker's event manager, which removes it when this process ends.
%%
%% Events come without back-pressure. So this process never waits for anything but its mailbox, and
%% both its mailbox and what it gathers are bounded.
%%
%% Given:  Relay    the process that passes pages on to the client
%%         Request  the only vhost to follow, or `all`
%%         Timeout  how long the relay may take to ask for the next page, in milliseconds
%%         what secrets.erl defines
%% Sends:  `events` after each round, also if there were none
%% Throws: {Why, how many events were dropped}

RoundMilliseconds = 500,
MaxEventsInRound = 20000,
MaxBytesInRound = 8000000,
MaxMailbox = 30000,

Manager = whereis(rabbit_event),
case is_pid(Manager) andalso (catch rabbit:is_running()) of
    true -> ok;
    _ -> throw({not_running, 0})
end,
process_flag(message_queue_data, off_heap),
RelayMonitor = monitor(process, Relay),
ManagerMonitor = monitor(process, Manager),
Worker = self(),
Now = fun() -> os:system_time(millisecond) end,

%% The handler leaves all other events out before it copies them. Its id tells it from the handlers
%% of other watchers.
{ok, Wanted} = re:compile("^(binding|queue|exchange|vhost|policy|parameter)[.]"
                          "(created|deleted|set|cleared)$|^permission[.]deleted$"),
Handler = {rabbit_event_consumer, Worker},
Tag = make_ref(),
ok = gen_event:add_handler(Manager, Handler, [Worker, Tag, infinity, Wanted]),

%% Mnesia stays split after Erlang has connected again. Its own function would ask every node.
OnKhepri = (catch rabbit_khepri:is_enabled()) =:= true,
Peers = fun() ->
    case OnKhepri orelse (catch ets:lookup(mnesia_gvar, {current, db_nodes})) of
        [{_, MnesiaNodes}] -> [node() | MnesiaNodes];
        _ -> [node() | nodes()]
    end
end,

%% The event has printed a part of a link's definition as text, in which passwords cannot be found
%% safely. So the definition is looked up instead.
LinkComponents = [<<"shovel">>, <<"federation-upstream">>, <<"federation-upstream-set">>],
WithSafeValue = fun(Parameter) ->
    [VHost, Component, Name] = [proplists:get_value(Key, Parameter)
                                || Key <- [vhost, component, name]],
    Others = lists:keydelete(value, 1, Parameter),
    case {Component, lists:member(Component, LinkComponents)} of
        {<<"operator_policy">>, _} ->
            Parameter;
        {_, true} ->
            try [{value, Clean(rabbit_runtime_parameters:value(VHost, Component, Name))} | Others]
            catch _:_ -> Others
            end;
        {_, false} ->
            Others
    end
end,

%% What a round has gathered is {Events, Count, Bytes, Dropped}, with the newest event first.
Add = fun
    (_, {Events, Count, Bytes, Dropped}) when Count >= MaxEventsInRound; Bytes >= MaxBytesInRound ->
        {Events, Count, Bytes, Dropped + 1};
    ([{event, <<"parameter.set">>} | _] = Event, {Events, Count, Bytes, Dropped}) ->
        Safe = WithSafeValue(Event),
        {[Safe | Events], Count + 1, Bytes + erlang:external_size(Safe), Dropped};
    (Event, {Events, Count, Bytes, Dropped}) ->
        {[Event | Events], Count + 1, Bytes + erlang:external_size(Event), Dropped}
end,

%% Adds events until another message comes, and returns that with them.
Gather = fun Loop({_, Count, _, Dropped} = Gathered) ->
    receive
        {Tag, Event, _} when is_list(Event) ->
            {_, Waiting} = process_info(Worker, message_queue_len),
            Waiting > MaxMailbox andalso throw({overflow, Count + Dropped + Waiting}),
            case Request =:= all orelse lists:keyfind(vhost, 1, Event) of
                {vhost, Other} when Other =/= Request -> Loop(Gathered);
                _ -> Loop(Add(Event, Gathered))
            end;
        Message ->
            {Message, Gathered}
    end
end,

%% Another process sends the page, since sending to a node that does not read would block.
Send = fun(From, Until, {Events, _, _, Dropped}) ->
    Body = #{events => lists:reverse(Events), dropped => Dropped, from => From, until => Until,
             sent => Now(), steady => os:perf_counter(millisecond), peers => Peers()},
    Page = term_to_binary({node(), events, Body}, [{compressed, 1} || Events =/= []]),
    spawn_monitor(fun() -> Relay ! {page, Worker, Page} end)
end,

%% The manager answers after it has handled every earlier event. Its answer also shows whether it
%% has removed our handler.
AskManager = fun() ->
    Asked = Now(),
    spawn(fun() ->
        try lists:member(Handler, gen_event:which_handlers(Manager)) of
            true -> Worker ! {handled_until, Asked};
            false -> Worker ! handler_removed
        catch _:_ -> ok
        end
    end)
end,

%% A round has three steps, and gathers events in each: it waits for the relay to take the last
%% page, pauses, and asks the manager.
Empty = {[], 0, 0, 0},
Follow = fun Step(From, Deadline, Before) ->
    case Gather(Before) of
        {next, Gathered} ->
            erlang:cancel_timer(Deadline),
            erlang:send_after(RoundMilliseconds, Worker, ask),
            Step(From, Deadline, Gathered);
        {ask, Gathered} ->
            AskManager(),
            Step(From, Deadline, Gathered);
        {{handled_until, Until}, Gathered} ->
            NextFrom = Now(),
            Send(From, Until, Gathered),
            Step(NextFrom, erlang:send_after(Timeout, Worker, abandoned), Empty);
        {{'DOWN', ManagerMonitor, _, _, _}, Gathered} ->
            %% The last events must reach the relay before it hears that this job has ended.
            {_, SenderMonitor} = Send(From, From, Gathered),
            receive {'DOWN', SenderMonitor, _, _, _} -> ok after 1000 -> ok end,
            throw({not_running, 0});
        {{'DOWN', RelayMonitor, _, _, _}, _} ->
            throw({abandoned, 0});
        {{'DOWN', _, _, _, _}, Gathered} ->
            Step(From, Deadline, Gathered);
        {abandoned, {_, Count, _, Dropped}} ->
            throw({abandoned, Count + Dropped});
        {_, {_, Count, _, Dropped}} ->
            %% When `rabbitmq-diagnostics consume_event_stream` ends, it removes our handler too.
            throw({handler_removed, Count + Dropped})
    end
end,
AskManager(),
Follow(Now(), make_ref(), Empty)
