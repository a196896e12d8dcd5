%% The relay for following. It runs on the node that the client (unrouted) contacted, keeps a job
%% (follow.erl) running on every member, and passes their pages on. It ends when the client has
%% gone, and the jobs end with it.
%%
%% Given: Payload  an encoded {JobSource, {Request, Lease}, Timeout}. Unless Lease is `infinity`,
%%                 the relay ends if its watchdog gets no `renew` for that many milliseconds.
%%        Emit     sends one encoded page, and blocks while the client is behind
%% Sends: `lease` with the watchdog; `members` every second; the jobs' pages; and `ended` whenever a
%%        member's job has ended or could not begin.
{JobSource, {Request, Lease}, Timeout} = binary_to_term(Payload),
{ok, Tokens, _} = erl_scan:string(binary_to_list(JobSource)),
{ok, Job} = erl_parse:parse_exprs(Tokens),
Relay = self(),
Report = fun(About, Tag, Body) -> Emit(term_to_binary({About, Tag, Body})) end,

%% rabbitmqctl can outlive the client, as in a pod after `kubectl exec` was killed. Nothing tells
%% the relay so, and it may be blocked in Emit. The group leader is a process of rabbitmqctl.
Watchdog = fun() ->
    monitor(process, Relay),
    monitor(process, group_leader()),
    Wait = fun Again() ->
        receive
            renew -> Again();
            {'DOWN', _, _, _, _} -> ok
        after Lease -> ok
        end
    end,
    Wait(),
    exit(Relay, kill)
end,
Lease =:= infinity orelse Report(node(), lease, spawn(Watchdog)),

%% A process of its own lists the members, since that can block. A node on which RabbitMQ is
%% stopped may not know them, so the last list is kept.
ListMembers = fun(Last) ->
    try
        true = rabbit:is_running(),
        [_ | _] = try rabbit_nodes:list_members()
                  catch error:undef -> rabbit_mnesia:cluster_nodes(all)
                  end
    catch _:_ -> Last
    end
end,
spawn(fun() ->
    monitor(process, Relay),
    Scout = fun Again(Last) ->
        Listed = lists:usort([node() | ListMembers(Last)]),
        Relay ! {members, self(), Listed},
        receive
            listed -> timer:sleep(1000), Again(Listed);
            {'DOWN', _, _, _, _} -> ok
        end
    end,
    Scout([])
end),

%% Only nodes that are already connected are called: dialling one could change a partition.
StartJob = fun(Member) ->
    Variables = [{'Relay', Relay}, {'Request', Request}, {'Timeout', Timeout}],
    spawn(fun() ->
        Outcome = case lists:member(Member, [node() | nodes()]) of
            true -> rpc:call(Member, erl_eval, exprs, [Job, Variables]);
            false -> {down, 0}
        end,
        Relay ! {ended, Member, Outcome}
    end)
end,
%% An unexpected error is not passed on, since it may hold an event with a password.
Reason = fun
    ({badrpc, nodedown}) -> {down, 0};
    ({Why, Dropped}) when is_atom(Why), is_integer(Dropped) -> {Why, Dropped};
    (_) -> {failed, 0}
end,

%% Started lists the nodes whose job runs, or is about to be tried again.
Serve = fun Loop(Members, Started) ->
    receive
        {page, Worker, Page} ->
            Emit(Page),
            lists:member(node(Worker), [node() | nodes()]) andalso (Worker ! next),
            Loop(Members, Started);
        {members, Sender, Current} ->
            Report(node(), members, Current),
            Sender ! listed,
            lists:foreach(StartJob, Current -- Started),
            Loop(Current, lists:usort(Current ++ Started));
        {ended, Ended, Result} ->
            Report(Ended, ended, Reason(Result)),
            erlang:send_after(500, Relay, {retry, Ended}),
            Loop(Members, Started);
        {retry, Retried} ->
            case lists:member(Retried, Members) of
                true -> StartJob(Retried), Loop(Members, Started);
                false -> Loop(Members, Started -- [Retried])
            end;
        {nodedown, _} ->
            throw(abandoned)
    end
end,
Serve([], [])
