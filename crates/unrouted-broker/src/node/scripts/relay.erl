%% Runs on the node that was contacted. Starts a job on the members and passes their pages on.
%% Given: Payload, MustPack, and Emit(Page), which blocks while the client is behind.
{Source, Requests, Patience} = binary_to_term(Payload),
{ok, Tokens, _} = erl_scan:string(binary_to_list(Source)),
{ok, Job} = erl_parse:parse_exprs(Tokens),
Relay = self(),
Tell = fun(About, Tag, Body) -> Emit(term_to_binary({About, Tag, Body})) end,

%% nodes() also lists connected strangers, so RabbitMQ is asked.
Members = lists:usort(try rabbit_nodes:list_members()
                      catch _:_ -> try rabbit_mnesia:cluster_nodes(all) catch _:_ -> [] end
                      end),

%% Only nodes that are connected already are called: dialling one could change a partition.
%% A helper makes the call, because a call to a frozen node blocks.
Start = fun(Member, Request) ->
    Bindings = [{'IsEntry', Member =:= node()}, {'MustPack', MustPack}, {'Relay', Relay}, {'Request', Request}],
    Call = fun() ->
        Relay ! {ended, Member, case lists:member(Member, [node() | nodes()]) of
                                    true -> rpc:call(Member, erl_eval, exprs, [Job, Bindings]);
                                    false -> down
                                end}
    end,
    {Member, spawn(Call)}
end,
Drain = fun
    Next([]) -> ok;
    Next(Running) ->
        receive
            {page, Worker, Page} ->
                case lists:keymember(node(Worker), 1, Running) of
                    true -> Emit(Page), Worker ! next;
                    false -> Worker ! stop
                end,
                Next(Running);
            {ended, Ended, Result} ->
                case {lists:keymember(Ended, 1, Running), Result} of
                    {false, _} -> ok;
                    {true, done} -> Tell(Ended, done, ok);
                    {true, {badrpc, nodedown}} -> Tell(Ended, failed, down);
                    {true, _} -> Tell(Ended, failed, Result)
                end,
                Next(lists:keydelete(Ended, 1, Running))
        after Patience ->
            lists:foreach(fun({Silent, Helper}) -> exit(Helper, kill), Tell(Silent, failed, timeout) end, Running)
        end
end,

Tell(node(), members, Members),
case {lists:member(node(), Members), Requests} of
    {false, _} -> Tell(node(), failed, not_running);
    %% One node at a time, so that neither the cluster nor the client carries more than one read.
    {true, {each, Same}} -> lists:foreach(fun(One) -> Drain([Start(One, Same)]) end, [node() | Members -- [node()]]);
    {true, {entry, Only}} -> Drain([Start(node(), Only)]);
    {true, #{}} -> Drain([Start(Addressed, Own) || {Addressed, Own} <- maps:to_list(Requests)])
end,
Tell(node(), finished, ok)
