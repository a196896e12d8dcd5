%% Reads this node's view of the cluster, its topology and its routing tables. Changes nothing.
%%
%% The entry node is the one that the client contacted.
%%
%% Given: what prelude.erl defines.
%% Sends: the node and the cluster  `node`, `cluster_state`, `stopped_vhosts`
%%        from the entry node only  `cluster`, `default_queue_types`
%%        the topology              `vhosts`, `exchanges`, `queues`, `durable_queues`, `policies`,
%%                                  `operator_policies`, `traced_vhosts`
%%        what the queues hold      `depths`, `unacknowledged`, `consumers`
%%        the routing tables        `rows`, or `unknown` for a table that is not there

SendSelected = fun(Tag, Table, MatchSpec) ->
    ScanTable(Table, MatchSpec, fun(Rows) -> Send(Tag, Rows) end)
end,

%% Parts of a match specification, in which '$1' is the whole row.
Column = fun(Position) -> {element, Position, '$1'} end,
ExchangeField = fun(Field) -> Column(maps:get(Field, ExchangePositions)) end,
QueueField = fun(Field) -> Column(maps:get(Field, QueuePositions)) end,

%%% The node and the cluster

RoutingTables = maps:values(BindingTables) ++ TrieTables,
RowCount = lists:sum([ets:info(Table, size) || Table <- RoutingTables, TableExists(Table)]),
Send(node, #{version => Version, indexed => maps:is_key(index, BindingTables), rows => RowCount}),

%% The node monitor and the alarm handler can be busy for a long time while a node is away, so each
%% gets two seconds.
Partitions = try
    [CutOffNode || not OnKhepri,
                   CutOffNode <- gen_server:call(rabbit_node_monitor, partitions, 2000)]
catch _:_ -> []
end,
Alarms = try
    [{Resource, AlarmedNode}
     || {{resource_limit, Resource, AlarmedNode}, _} <- rabbit_alarm:get_alarms(2000)]
catch _:_ -> unknown
end,
Send(cluster_state, #{peers => Peers(), partitions => Partitions, needs_majority => OnKhepri,
                      alarms => Alarms}),

VHosts = rabbit_vhost:list_names(),
StoppedAmong = fun(Names) ->
    [Name || Name <- Names,
             not rabbit_vhost_sup_sup:is_vhost_alive(Name),
             rabbit_vhost:exists(Name)]
end,
%% A vhost that is being created or deleted is stopped for a moment, so each gets two seconds.
StillStoppedAfter = fun
    (_, []) ->
        [];
    (Pause, Names) ->
        timer:sleep(Pause),
        %% An empty page tells the relay that the job is alive.
        Send(stopped_vhosts, []),
        StoppedAmong(Names)
end,
Pauses = [100, 200, 400, 400, 400, 500],
Send(stopped_vhosts, lists:foldl(StillStoppedAfter, StoppedAmong(VHosts), Pauses)),

IsEntry andalso Send(cluster, rabbit_nodes:cluster_name()),

%%% The topology. Every node sends its own copy, because in a partition the copies differ.

Send(vhosts, VHosts),

%% `unread` if the vhost was deleted meanwhile.
DefaultQueueType = fun(VHost) ->
    try
        case IsExported(rabbit_vhost, default_queue_type, 1) of
            true ->
                rabbit_vhost:default_queue_type(VHost);
            false when Series < [3, 9] ->
                classic;
            false ->
                Metadata = vhost:get_metadata(rabbit_vhost:lookup(VHost)),
                maps:get(default_queue_type, Metadata, classic)
        end
    catch _:_ -> unread
    end
end,
IsEntry andalso Send(default_queue_types, [{VHost, DefaultQueueType(VHost)} || VHost <- VHosts]),

ExchangeRow = lists:map(ExchangeField,
                        [name, type, durable, auto_delete, internal, arguments, policy]),
SendSelected(exchanges, ExchangeTable, [{'$1', [], [{list_to_tuple(ExchangeRow)}]}]),

%% A match specification has no `if`, so each way to find a queue's home node and its replicas is a
%% {Condition, Value}, and each pair of them becomes a clause. A classic queue's pid is a process,
%% and a quorum queue's is {Name, Node}.
QueuePid = QueueField(pid),
WaysToHome = [{{is_pid, QueuePid}, {node, QueuePid}},
              {{is_tuple, QueuePid}, {element, 2, QueuePid}},
              {true, none}],
TypeState = QueueField(type_state),
WaysToReplicas = [{{is_map_key, nodes, TypeState}, {map_get, nodes, TypeState}},
                  {true, []}],
IsExclusive = {'=/=', QueueField(exclusive_owner), none},
QueueSpec = [{'$1', [HomeCondition, ReplicasCondition],
              [{{QueueField(name), QueueField(durable), QueueField(auto_delete), IsExclusive,
                 QueueField(arguments), Home, QueueField(policy), QueueField(state),
                 QueueField(type), Replicas}}]}
             || {HomeCondition, Home} <- WaysToHome,
                {ReplicasCondition, Replicas} <- WaysToReplicas],
SendSelected(queues, QueueTable, QueueSpec),
%% In old releases, a queue whose node is down is only in this table.
OnKhepri orelse SendSelected(durable_queues, rabbit_durable_queue, QueueSpec),

Send(policies, rabbit_policy:list()),
Send(operator_policies, rabbit_policy:list_op()),
%% Tracing is read after the queues. Otherwise a probe or a sample (which switch tracing on) that
%% has ended meanwhile would look as if it had been killed.
Send(traced_vhosts, [VHost || VHost <- VHosts, rabbit_trace:enabled(VHost)]),

%%% What the queues hold

%% A row of queue_coarse_metrics starts with {Queue, Ready, Unacknowledged}.
TableExists(queue_coarse_metrics) andalso begin
    SendSelected(depths, queue_coarse_metrics, [{'$1', [], [{{Column(1), Column(2)}}]}]),
    SendSelected(unacknowledged, queue_coarse_metrics, [{'$1', [], [{{Column(1), Column(3)}}]}])
end,
%% The key of consumer_created starts with the queue. Each consumer is sent as {Queue, 1}.
TableExists(consumer_created) andalso
    SendSelected(consumers, consumer_created, [{'$1', [], [{{{element, 1, Column(1)}, 1}}]}]),

%%% The routing tables

SendTable = fun(Table) ->
    case TableExists(Table) of
        true ->
            %% An empty page first, so that the client knows of a table that has no rows.
            Send(rows, {Table, []}),
            ScanTable(Table, [{'_', [], ['$_']}], fun(Rows) -> Send(rows, {Table, Rows}) end);
        false ->
            Send(unknown, Table)
    end
end,
lists:foreach(SendTable, RoutingTables),

ExchangesOfType = fun(Type) ->
    ets:select(ExchangeTable,
               [{'$1', [{'=:=', ExchangeField(type), Type}], [ExchangeField(name)]}])
end,

%% A headers exchange routes with the listing itself, so only the store can show a missing row.
OnKhepri andalso begin
    HeadersBindings = lists:append([BindingsInKhepri(Exchange, any, any, any)
                                    || Exchange <- ExchangesOfType(headers)]),
    Send(rows, {rabbitmq_metadata, HeadersBindings})
end,

HashExchanges = ExchangesOfType('x-consistent-hash'),
CanReadRings = IsExported(rabbit_exchange_type_consistent_hash, ring_state, 2),
if
    HashExchanges =:= [] ->
        ok;
    CanReadRings ->
        Send(rows, {consistent_hash_ring_state, lists:flatmap(HashRing, HashExchanges)});
    true ->
        Send(unknown, consistent_hash_ring_state)
end
