%% Reads what went into and out of each queue, what it holds, and what died on each node. It runs on
%% one node and asks the others, because the order matters: what was published is read first, then
%% the depths, and what was consumed last. Changes nothing.
%%
%% Given: what prelude.erl defines. Request is {Queues, WithExchanges}. Only those queues are asked
%%        for their depth, and then the counts are read in two passes, before and after.
%% Sends: `cluster`  the version, the members that were not read, and which tables have the counts
%%        `node`     one node's global counters, as they were `first` and `last`
%%        `rows`     {{Pass, Table, Sign}, [{Key, Counts}]}, to be added up with that sign
%%                   {{queues, _}, [{Queue, Type, Home, Process}]}
%%                   {{statistics, Node}, [{Queue, Messages, Unacknowledged, Reductions}]}
%%                   {{live, _}, [{Queue, Messages, Unacknowledged, NextNumber, Unapplied}]}
%%                   {{fresh, _}, Queues}, which were declared since their node started
%%                   {{older_queues | older_vhosts, _}, Names}, used before the last node started
{AskedQueues, WithExchanges} = Request,
Patience = 5000,

%% Only nodes that are already connected are called: dialling one could change a partition.
On = fun
    (Node, Module, Function, Arguments) when Node =:= node() ->
        apply(Module, Function, Arguments);
    (Node, Module, Function, Arguments) ->
        case rpc:call(Node, Module, Function, Arguments, Patience) of
            {badrpc, Why} -> error({Node, Why});
            Answer -> Answer
        end
end,
Select = fun(Node, Table, MatchSpec) -> On(Node, ets, select, [Table, MatchSpec]) end,
Has = fun(Node, Table) -> On(Node, ets, info, [Table, size]) =/= undefined end,
Members = try rabbit_nodes:list_members() catch _:_ -> rabbit_mnesia:cluster_nodes(all) end,
Nodes = [Member || Member <- lists:usort(Members),
                   lists:member(Member, [node() | nodes()]), lists:member(Member, Peers()),
                   (catch On(Member, rabbit, is_running, [])) =:= true],
OnAll = fun(Test) -> lists:all(Test, Nodes) end,

%%% The management agent. Every few seconds a collector adds what each channel's row has gained to
%%% a slide, which is a record with a running total, and removes the rows of closed channels.

Slide = fun(Position) -> {element, Position, '$2'} end,
SlideFirst = Slide(8),
SlideTotal = Slide(11),
Collector = fun(Table) -> list_to_atom(atom_to_list(Table) ++ "_metrics_collector") end,
%% An object has one slide for each sampling interval, all with the same total.
SelectSlides = fun(Node, Table, Guards, Row) ->
    case On(Node, ets, first, [Table]) of
        {_, Interval} -> Select(Node, Table, [{{{'$1', Interval}, '$2'}, Guards, [Row]}]);
        '$end_of_table' -> []
    end
end,
Totals = fun(Node, Tables) ->
    [{Table, 1, SelectSlides(Node, Table, [{is_tuple, SlideTotal}], {{'$1', SlideTotal}})}
     || Table <- Tables]
end,
%% The totals, plus the rows, less what the collector has taken from those rows already. The
%% collector does not answer while it works, so equal totals show that it did not work in between.
WithAgent = fun
    Consistently(Node, Table, RowSpec, SlideTables, Tries) ->
        Name = {Collector(Table), Node},
        TotalsBefore = Totals(Node, SlideTables),
        [Taken] = [Part || Part <- tuple_to_list(sys:get_state(Name, Patience)), is_map(Part)],
        Rows = Select(Node, Table, RowSpec),
        _ = sys:statistics(Name, get, Patience),
        case Totals(Node, SlideTables) =:= TotalsBefore orelse Tries =:= 1 of
            true ->
                {Keys, _} = lists:unzip(Rows),
                [{Table, 1, Rows}, {Table, -1, maps:to_list(maps:with(Keys, Taken))}
                 | TotalsBefore];
            false ->
                Consistently(Node, Table, RowSpec, SlideTables, Tries - 1)
        end
end,

IsCollecting = OnAll(fun(Node) ->
    On(Node, application, get_env, [rabbit, collect_statistics]) =:= {ok, fine}
end),
HasCollectors = fun(Node) ->
    is_pid(On(Node, erlang, whereis, [Collector(channel_queue_metrics)]))
end,
Origin = case IsCollecting andalso OnAll(fun(Node) -> Has(Node, queue_delivery_metrics) end) of
    true -> node;
    false ->
        case IsCollecting andalso OnAll(HasCollectors) of
            true -> agent;
            false -> nowhere
        end
end,

%%% The counts

Published = fun(Node) ->
    case Origin of
        node ->
            Spec = [{{'$1', '$2', '_'}, [], [{{{{none, '$1'}}, {{'$2'}}}}]}],
            [{channel_queue_exchange_metrics, 1, Select(Node, queue_exchange_metrics, Spec)}];
        agent ->
            WithAgent(Node, channel_queue_exchange_metrics,
                      [{{'$1', '$2', '_'}, [], [{{'$1', {{'$2'}}}}]}],
                      [queue_stats_publish | [exchange_stats_publish_out || WithExchanges]], 3);
        nowhere ->
            []
    end
end,
%% The counts are of get, get_no_ack, deliver, deliver_no_ack, redeliver and ack.
ConsumedSpec = [{{'$1', '$2', '$3', '$4', '$5', '$6', '$7', '_', '_'}, [],
                 [{{'$1', {{'$2', '$3', '$4', '$5', '$6', '$7'}}}}]}],
Consumed = fun(Node) ->
    case Origin of
        node ->
            [{channel_queue_metrics, 1, Select(Node, queue_delivery_metrics, ConsumedSpec)}];
        agent ->
            WithAgent(Node, channel_queue_metrics, ConsumedSpec,
                      [queue_stats_deliver_stats | [vhost_stats_deliver_stats || WithExchanges]],
                      3);
        nowhere ->
            []
    end
end,
%% The counts are of publish, confirm, return_unroutable and drop_unroutable.
IntoExchanges = fun(Node) ->
    WithAgent(Node, channel_exchange_metrics,
              [{{'$1', '$2', '$3', '$4', '$5', '_'}, [], [{{'$1', {{'$2', '$3', '$4', '$5'}}}}]}],
              [exchange_stats_publish_in, vhost_stats_fine_stats], 3)
end,
OfAllNodes = fun(Read) -> lists:flatmap(Read, Nodes) end,
Globals = fun() ->
    [case IsExported(rabbit_global_counters, overview, 0) of
         true -> maps:to_list(On(Node, rabbit_global_counters, overview, []));
         false -> []
     end || Node <- Nodes]
end,

%%% The depths

QueueField = fun(Field) -> {element, maps:get(Field, QueuePositions), '$1'} end,
QueuePid = QueueField(pid),
%% `info` is used, and not `stat`, which would count as a use and put off the queue's expiry.
Ask = fun
    (Pid) when is_pid(Pid) ->
        true = lists:member(node(Pid), Nodes),
        Items = [messages, messages_unacknowledged, backing_queue_status],
        {ok, [{_, Messages}, {_, Unacknowledged}, {_, Status}]} =
            gen_server2:call(Pid, {info, Items}, 1000),
        {Messages, Unacknowledged, proplists:get_value(next_seq_id, Status), 0};
    ({_, Leader} = Server) ->
        true = lists:member(Leader, Nodes),
        {ok, Overview, _} = ra:member_overview(Server, 1000),
        #{leader_id := Server, machine := Machine, log := Log, last_applied := Applied} = Overview,
        %% These commands wait for the members' disks. Each may be a publish or an ack.
        Unapplied = max(0, maps:get(last_index, Log, Applied) - Applied),
        {maps:get(num_messages, Machine), maps:get(num_checked_out, Machine), unknown, Unapplied}
end,
Deadline = erlang:monotonic_time(millisecond) + 3000,
%% A queue that does not answer is left to its statistics.
LiveDepth = fun(Queue) ->
    try
        true = erlang:monotonic_time(millisecond) < Deadline,
        [Record] = ets:lookup(QueueTable, Queue),
        Type = element(maps:get(type, QueuePositions), Record),
        true = Type =:= rabbit_classic_queue orelse Type =:= rabbit_quorum_queue,
        [erlang:insert_element(1, Ask(element(maps:get(pid, QueuePositions), Record)), Queue)]
    catch _:_ -> []
    end
end,
Statistics = fun(Node) ->
    Spec = [{{'$1', '_', '$2', '$3', '$4'},
             [{is_integer, '$2'}, {is_integer, '$3'}, {is_integer, '$4'}],
             [{{'$1', '$3', '$2', '$4'}}]}],
    [{{statistics, Node}, Select(Node, queue_coarse_metrics, Spec)}]
end,

%%% The read itself. Nothing is sent until it has ended, so that little happens in between.

GlobalsFirst = Globals(),
ExchangeCounts = case WithExchanges andalso Origin =:= agent of
    true -> OfAllNodes(IntoExchanges);
    false -> []
end,
FirstPass = ExchangeCounts ++ OfAllNodes(Published) ++ OfAllNodes(Consumed),
Live = lists:flatmap(LiveDepth, AskedQueues),
SecondPass = case Live of
    [] -> [];
    _ -> OfAllNodes(Consumed) ++ OfAllNodes(Published)
end,
GlobalsLast = Globals(),
Depths = OfAllNodes(Statistics),
%% The queues are listed last, so that one which has counts and is not listed has been deleted.
Queues = ets:select(QueueTable,
                    [{'$1', [Condition], [{{QueueField(name), QueueField(type), Home, QueuePid}}]}
                     || {Condition, Home} <- [{{is_pid, QueuePid}, {node, QueuePid}},
                                              {{is_tuple, QueuePid}, {element, 2, QueuePid}},
                                              {true, none}]]),

%%% How far back the counts go

%% The agent starts after the durable queues are recovered, and a later process has a higher pid.
%% When pids wrap around, new queues look old, which does no harm.
Fresh = fun(Node) ->
    case On(Node, erlang, whereis, [rabbit_mgmt_agent_sup_sup]) of
        undefined ->
            [];
        Agent ->
            Guards = [{is_pid, QueuePid}, {'=:=', {node, QueuePid}, {const, Node}},
                      {'>', QueuePid, {const, Agent}}],
            [{{fresh, Node}, ets:select(QueueTable, [{'$1', Guards, [QueueField(name)]}])}]
    end
end,
Clock = fun(Node) -> On(Node, os, system_time, [millisecond]) end,
%% The milliseconds for which a node has counted. Its uptime is too long after stop_app, but its
%% agent takes a first sample five seconds after each start.
Age = fun(Node) ->
    Uptime = erlang:convert_time_unit(
        On(Node, erlang, monotonic_time, []) - On(Node, erlang, system_info, [start_time]),
        native, millisecond),
    case HasCollectors(Node) of
        true ->
            Now = Clock(Node),
            Firsts = SelectSlides(Node, connection_churn_rates, [], SlideFirst),
            min(Uptime, Now - lists:min([Now | Firsts]) + 5000);
        false ->
            Uptime
    end
end,
Ages = lists:map(Age, Nodes),
Older = fun(Node) ->
    LastStart = Clock(Node) - lists:min(Ages),
    [{{What, Node}, SelectSlides(Node, Table, [{'<', SlideFirst, LastStart}], '$1')}
     || {What, Table} <- [{older_queues, queue_stats_publish},
                          {older_vhosts, vhost_stats_fine_stats}]]
end,
OlderRows = case {Nodes, OnAll(HasCollectors)} of
    {[_], _} -> [];
    {_, true} -> OfAllNodes(Older);
    {_, false} ->
        [{{What, node()}, Names}
         || lists:max(Ages) - lists:min(Ages) > 60000,
            {What, Names} <- [{older_queues, [element(1, Row) || Row <- Queues]},
                              {older_vhosts, [all]}]]
end,

%%% The pages

Send(cluster, #{version => Version, unread => lists:usort(Members) -- Nodes, origin => Origin}),
SendNode = fun({{Node, ItsAge}, First, Last}) ->
    Churn = On(Node, ets, lookup, [connection_churn_metrics, Node]),
    Incarnation = erlang:phash2({On(Node, erlang, system_info, [creation]),
                                 On(Node, erlang, whereis, [rabbit_sup])}),
    Send(node, #{node => Node, seconds => ItsAge div 1000 + 1, incarnation => Incarnation,
                 first => First, last => Last,
                 deleted_queues => lists:sum([element(8, Row) || Row <- Churn])})
end,
lists:foreach(SendNode, lists:zip3(lists:zip(Nodes, Ages), GlobalsFirst, GlobalsLast)),
SendRows = fun
    SendFrom({About, Rows}) when length(Rows) > RowsInAPage ->
        {Page, Later} = lists:split(RowsInAPage, Rows),
        Send(rows, {About, Page}),
        SendFrom({About, Later});
    SendFrom({_, []}) ->
        ok;
    SendFrom(LastPage) ->
        Send(rows, LastPage)
end,
InPass = fun(Pass, Tables) -> [{{Pass, Table, Sign}, Rows} || {Table, Sign, Rows} <- Tables] end,
lists:foreach(SendRows, InPass(first, FirstPass) ++ InPass(second, SecondPass) ++ Depths ++
                        [{{live, node()}, Live}, {{queues, node()}, Queues}] ++
                        lists:append([OfAllNodes(Fresh) || Live =/= []]) ++ OlderRows)
