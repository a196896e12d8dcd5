%% Reads this node's view of the cluster, its topology and its routing tables. Changes nothing.
%%
%% The entry node is the one that the client contacted.
%%
%% Given: what prelude.erl defines. Request is {VHost, Exchanges, WantsFeeders}. VHost is a name or
%%        `all`. Exchanges is a list of names in that vhost, or `all`. The feeders are the listed
%%        bindings to those exchanges. More than was asked for may be sent.
%% Sends: the node and the cluster  `node`, `cluster_state`, `stopped_vhosts`
%%        from the entry node only  `cluster`, `default_queue_types`
%%        the topology              `vhosts`, `exchanges`, `queues`, `durable_queues`, `policies`,
%%                                  `operator_policies`, `traced_vhosts`
%%        what the queues hold      `depths`, `unacknowledged`, `consumers`
%%        the routing tables        `rows`, or `unknown` for a table that is not there

{OnlyVHost, OnlyExchanges, WantsFeeders} = Request,

SendSelected = fun(Tag, Table, MatchSpec) ->
    ScanTable(Table, MatchSpec, fun(Rows) -> Send(Tag, Rows) end)
end,

%% Parts of a match specification, in which '$1' is the whole row.
Column = fun(Position) -> {element, Position, '$1'} end,
ExchangeField = fun(Field) -> Column(maps:get(Field, ExchangePositions)) end,
QueueField = fun(Field) -> Column(maps:get(Field, QueuePositions)) end,

%% The guards that let only the wanted vhost's rows pass. Resource is a queue's or exchange's name.
InVHost = fun(Resource) -> [{'=:=', {element, 2, Resource}, OnlyVHost} || OnlyVHost =/= all] end,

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
SendSelected(exchanges, ExchangeTable,
             [{'$1', InVHost(ExchangeField(name)), [{list_to_tuple(ExchangeRow)}]}]),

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
QueueSpec = [{'$1', InVHost(QueueField(name)) ++ [HomeCondition, ReplicasCondition],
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
    Counted = fun(Position) -> [{'$1', InVHost(Column(1)), [{{Column(1), Column(Position)}}]}] end,
    SendSelected(depths, queue_coarse_metrics, Counted(2)),
    SendSelected(unacknowledged, queue_coarse_metrics, Counted(3))
end,
%% The key of consumer_created starts with the queue. Each consumer is sent as {Queue, 1}.
ConsumedQueue = {element, 1, Column(1)},
TableExists(consumer_created) andalso
    SendSelected(consumers, consumer_created,
                 [{'$1', InVHost(ConsumedQueue), [{{ConsumedQueue, 1}}]}]),

%%% The routing tables

%% The shapes that rows are known to have: a pattern, and the fields that are sent after the vhost
%% and the exchange. Such a short row is much cheaper to encode and decode than the whole one.
Shapes = fun(Source) ->
    Destination = {resource, '_', '$4', '$5'},
    Four = ['$3', '$4', '$5', '$6'],
    Three = ['$3', '$4', '$5'],
    [{{route, {binding, Source, '$3', Destination, '$6'}, '_'}, Four},
     {{index_route, {Source, '$3'}, Destination, '$6'}, Four},
     {{route_by_source, Source, '$3', Destination, '$6'}, Four},
     {{topic_trie_binding, {trie_binding, Source, '$3', Destination, '$6'}, '_'}, Four},
     {{topic_trie_edge, {trie_edge, Source, '$3', '$4'}, '$5'}, Three},
     {{topic_trie_edge_v2, {trie_edge, Source, '$3', '$4'}, '$5', '$6'}, Four},
     {{topic_trie_node, {trie_node, Source, '$3'}, '$4', '$5'}, Three}]
end,
ShapesOfAnySource = Shapes({resource, '_', exchange, '_'}),
%% The clause for the rows of one exchange or of any, in a table that holds Example. It comes in a
%% list, which is empty if Example has no known shape.
ShortRows = fun(Example, VHost, Exchange) ->
    Pairs = lists:zip(ShapesOfAnySource, Shapes({resource, VHost, exchange, Exchange})),
    [{Pattern, [], [{list_to_tuple([VHost, Exchange | Fields])}]}
     || {{AnyOfShape, _}, {Pattern, Fields}} <- Pairs,
        ets:test_ms(Example, [{AnyOfShape, [], [true]}]) =:= {ok, true}]
end,
WholeRows = [{'_', [], ['$_']}],
FeederRows = fun(Table) ->
    [{{route, {binding, '_', '_', {resource, OnlyVHost, exchange, Exchange}, '_'}, '_'}, [], ['$_']}
     || WantsFeeders, Table =:= maps:get(listing, BindingTables), Exchange <- OnlyExchanges]
end,
%% The match specifications to scan a table with. Rows of an unknown shape are sent whole, so that
%% the client can say so. An ordered table visits only the range of keys that a pattern's start
%% allows, so there each exchange gets its own scan.
Scans = fun(Table) ->
    Example = case ets:select(Table, WholeRows, 1) of
        {[Row], _} -> Row;
        _ -> {none}
    end,
    case ShortRows(Example, '$1', '$2') of
        [] ->
            [WholeRows];
        AnyShortRow when OnlyVHost =:= all ->
            [AnyShortRow ++ WholeRows];
        _ when OnlyExchanges =:= all ->
            [ShortRows(Example, OnlyVHost, '$2')];
        _ ->
            Specs = [ShortRows(Example, OnlyVHost, Exchange) || Exchange <- OnlyExchanges] ++
                [FeederRows(Table)],
            case ets:info(Table, type) of
                ordered_set -> Specs -- [[]];
                _ -> [lists:append(Specs)]
            end
    end
end,
SendTable = fun(Table) ->
    case TableExists(Table) of
        true ->
            %% An empty page first, so that the client knows of a table that has no rows.
            Send(rows, {Table, []}),
            [ScanTable(Table, Spec, fun(Rows) -> Send(rows, {Table, Rows}) end)
             || Spec <- Scans(Table)];
        false ->
            Send(unknown, Table)
    end
end,
%% The scans take most of a read's time, so a second process takes the trie. It waits for the relay
%% at its end, or the job's `done` could overtake its last page.
{_, TrieScan} = spawn_monitor(fun() ->
    exit(try
        StartSending(),
        lists:foreach(SendTable, TrieTables),
        AwaitRelay()
    catch
        throw:Why -> Why;
        ErrorClass:Why -> {ErrorClass, Why}
    end)
end),
lists:foreach(SendTable, maps:values(BindingTables)),
receive
    {'DOWN', TrieScan, _, _, ok} -> ok;
    {'DOWN', TrieScan, _, _, Failure} -> throw(Failure)
end,

ExchangesOfType = fun(Type) ->
    ets:select(ExchangeTable,
               [{'$1', [{'=:=', ExchangeField(type), Type} | InVHost(ExchangeField(name))],
                 [ExchangeField(name)]}])
end,

%% A headers exchange routes with the listing itself, so only the store can show a missing row.
OnKhepri andalso begin
    HeadersBindings = lists:append([BindingsInKhepri(Exchange, any, any, any)
                                    || {_, _, _, Name} = Exchange <- ExchangesOfType(headers),
                                       OnlyExchanges =:= all orelse
                                           lists:member(Name, OnlyExchanges)]),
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
