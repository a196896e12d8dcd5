%% The relay. It runs on the node that the client (unrouted) contacted. It starts a job (an Erlang
%% script) on the cluster's members, and passes their output on to the client. That output comes in
%% encoded pieces, called pages.
%%
%% Given: Payload   an encoded {JobSource, Requests, Timeout}. Requests is {each, Request} for every
%%                  member, {entry, Request} for this node alone, or a map from members to requests.
%%                  Timeout is how long the members may be silent, in milliseconds.
%%        MustPack  true if every page must be compressed
%%        Emit      sends one encoded page, and blocks while the client is behind. It returns `next`,
%%                  or `next_packed` if the client wants the later pages compressed.
%% Sends: `members`; for each member its job's pages and then `done` or `failed`; and `finished`.
{JobSource, Requests, Timeout} = binary_to_term(Payload),
{ok, Tokens, _} = erl_scan:string(binary_to_list(JobSource)),
{ok, Job} = erl_parse:parse_exprs(Tokens),
Relay = self(),
Report = fun(About, Tag, Body) -> Emit(term_to_binary({About, Tag, Body})) end,

%% RabbitMQ is asked for the members, because nodes() also lists connected nodes that are not
%% members.
Members = lists:usort(
    try
        rabbit_nodes:list_members()
    catch _:_ ->
        try rabbit_mnesia:cluster_nodes(all) catch _:_ -> [] end
    end),

%% The evaluator of a recent Erlang also takes its variables as a map, and is then much faster.
InFastestForm = fun(Member, Variables) ->
    case rpc:call(Member, erl_eval, bindings, [#{}]) of
        [] -> maps:from_list(Variables);
        _ -> Variables
    end
end,

%% Returns {Member, Caller}. A process of its own makes the call, since a call to a frozen node
%% blocks. Only nodes that are already connected are called: dialling one could change a partition.
StartJob = fun(Member, Request) ->
    Variables = [{'IsEntry', Member =:= node()}, {'MustPack', MustPack}, {'Relay', Relay},
                 {'Request', Request}],
    Call = fun() ->
        Outcome = case lists:member(Member, [node() | nodes()]) of
            true -> rpc:call(Member, erl_eval, exprs, [Job, InFastestForm(Member, Variables)]);
            false -> down
        end,
        Relay ! {ended, Member, Outcome}
    end,
    {Member, spawn(Call)}
end,

%% Passes pages on until all of the given jobs have ended. A job that is not among them was given
%% up earlier, and is told to stop.
AwaitJobs = fun
    Await([]) ->
        ok;
    Await(Running) ->
        receive
            {page, Worker, Page} ->
                case lists:keymember(node(Worker), 1, Running) of
                    true -> Worker ! Emit(Page);
                    false -> Worker ! stop
                end,
                Await(Running);
            {ended, Ended, Result} ->
                case {lists:keymember(Ended, 1, Running), Result} of
                    {false, _} -> ok;
                    {true, done} -> Report(Ended, done, ok);
                    {true, {badrpc, nodedown}} -> Report(Ended, failed, down);
                    {true, _} -> Report(Ended, failed, Result)
                end,
                Await(lists:keydelete(Ended, 1, Running))
        after Timeout ->
            GiveUp = fun({SilentMember, Caller}) ->
                exit(Caller, kill),
                Report(SilentMember, failed, timeout)
            end,
            lists:foreach(GiveUp, Running)
        end
end,

Report(node(), members, Members),
case {lists:member(node(), Members), Requests} of
    {false, _} ->
        Report(node(), failed, not_running);
    {true, {each, SameRequest}} ->
        %% One node at a time, so that neither the cluster nor the client carries two reads.
        RunOn = fun(NextMember) -> AwaitJobs([StartJob(NextMember, SameRequest)]) end,
        lists:foreach(RunOn, [node() | Members -- [node()]]);
    {true, {entry, EntryRequest}} ->
        AwaitJobs([StartJob(node(), EntryRequest)]);
    {true, #{}} ->
        AwaitJobs([StartJob(Addressee, ItsRequest)
                   || {Addressee, ItsRequest} <- maps:to_list(Requests)])
end,
Report(node(), finished, ok)
