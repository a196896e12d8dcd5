%% Reads this node's connections, channels, consumers and publishers, and how many bytes wait in its
%% queues. Changes nothing.
%%
%% A consumer is listed on its queue's node, and its channel can be on another. So the rows name
%% each other by pid, and the client joins them.
%%
%% Given: what prelude.erl defines.
%% Sends: `client_connections`, `client_channels`, `client_consumers`, `client_publishers`,
%%        `ready_bytes`.
%%        A list that could not be read, or is too long, is the atom `unread`.

MostRows = 50000,
%% Up to this many channels are asked directly, since their rows can be five seconds old.
MostChannelsToAsk = 500,

Get = fun proplists:get_value/2,
%% Rows are made a page at a time, so that the relay hears from this job while it works.
SendTable = fun(Tag, Table, MakeRow) ->
    case TableExists(Table) andalso ets:info(Table, size) =< MostRows of
        true ->
            ScanTable(Table, [{'_', [], ['$_']}],
                      fun(Rows) -> SendList(Tag, fun() -> lists:map(MakeRow, Rows) end) end);
        false ->
            Send(Tag, unread)
    end
end,

ClientProperty = fun(Name, Facts) ->
    case lists:keyfind(Name, 1, proplists:get_value(client_properties, Facts, [])) of
        {_, _, Value} -> Value;
        _ -> undefined
    end
end,
HostName = fun
    (Address) when is_tuple(Address) -> rabbit_misc:ntoa(Address);
    (Name) -> Name
end,
CanNameProtocols = IsExported(rabbit_mgmt_format, protocol, 1),
ProtocolName = fun
    (Protocol) when CanNameProtocols ->
        try rabbit_mgmt_format:protocol(Protocol) catch _:_ -> undefined end;
    (_) ->
        undefined
end,
SendTable(client_connections, connection_created, fun({Pid, Facts}) ->
    {Pid, ClientProperty(<<"connection_name">>, Facts), Get(name, Facts), Get(user, Facts),
     HostName(Get(peer_host, Facts)), ProtocolName(Get(protocol, Facts)),
     ClientProperty(<<"product">>, Facts)}
end),

%% Each channel is asked by a process of its own, because a busy one may not answer in time.
Job = self(),
AskChannels = fun(Pids) ->
    Items = [confirm, transactional, messages_unacknowledged],
    Ask = fun(Pid) -> Job ! {channel, Pid, (catch rabbit_channel:info(Pid, Items))} end,
    Askers = [spawn(fun() -> Ask(Pid) end) || Pid <- Pids],
    Deadline = erlang:monotonic_time(millisecond) + 500,
    Answers = [receive
                   {channel, Pid, Answer} -> {Pid, Answer}
               after max(0, Deadline - erlang:monotonic_time(millisecond)) -> {Pid, late}
               end || Pid <- Pids],
    lists:foreach(fun(Asker) -> exit(Asker, kill) end, Askers),
    maps:from_list(Answers)
end,
ChannelAnswers = case ets:info(channel_created, size) of
    Size when is_integer(Size), Size =< MostChannelsToAsk ->
        AskChannels(ets:select(channel_created, [{{'$1', '_'}, [], ['$1']}]));
    _ ->
        #{}
end,
ChannelState = fun(Pid) ->
    case {maps:get(Pid, ChannelAnswers, late), ets:lookup(channel_metrics, Pid)} of
        {Answer, _} when is_list(Answer) -> Answer;
        {_, [{_, Counted}]} -> Counted;
        _ -> []
    end
end,
SendTable(client_channels, channel_created, fun({Pid, Facts}) ->
    State = ChannelState(Pid),
    {Pid, Get(connection, Facts), Get(confirm, State), Get(transactional, State),
     Get(messages_unacknowledged, State)}
end),

%% A row starts with {{Queue, Channel, Tag}, Exclusive, Acks, Prefetch, Active}.
SendTable(client_consumers, consumer_created, fun(Row) ->
    {Queue, Channel, Tag} = element(1, Row),
    {Queue, Channel, Tag, element(3, Row), element(4, Row), element(5, Row)}
end),

%% A row is {Queue, Facts, IsDeleted}. Empty queues are left out.
TableExists(queue_metrics) andalso
    ScanTable(queue_metrics, [{{'$1', '$2', 0}, [], [{{'$1', '$2'}}]}], fun(Rows) ->
        SendList(ready_bytes, fun() ->
            [{Queue, Bytes} || {Queue, Facts} <- Rows,
                               Bytes <- [Get(message_bytes_ready, Facts)],
                               is_integer(Bytes), Bytes > 0]
        end)
    end),

%% A row starts with {Channel, Exchange}. Without `fine` statistics, the broker counts no publish.
case application:get_env(rabbit, collect_statistics, none) of
    fine -> SendTable(client_publishers, channel_exchange_metrics, fun(Row) -> element(1, Row) end);
    _ -> Send(client_publishers, unread)
end
