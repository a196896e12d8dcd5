%% Sends this node's view of the cluster, its topology and its routing tables. Changes nothing.

%% A continuation is only good in the process that made it, and a table only stays put while it is fixed.
Scan = fun(Table, Spec, Deliver) ->
    true = ets:safe_fixtable(Table, true),
    Pages = fun
        Next('$end_of_table') -> ok;
        Next({Rows, More}) -> Deliver(Rows), Next(ets:select(More))
    end,
    Pages(ets:select(Table, Spec, 2000)),
    ets:safe_fixtable(Table, false)
end,
Project = fun(Tag, Table, Spec) -> Scan(Table, Spec, fun(Rows) -> Send(Tag, Rows) end) end,
Field = fun(Position) -> {element, Position, '$1'} end,
Tables = maps:values(Layout) ++ TrieTables,
OfType = fun(Type) -> ets:select(Exchanges, [{'$1', [{'=:=', Field(3), Type}], [Field(2)]}]) end,
%% `unread` if the vhost was deleted meanwhile.
DefaultType = fun(OfVHost) ->
    try
        case Exports(rabbit_vhost, default_queue_type, 1) of
            true -> rabbit_vhost:default_queue_type(OfVHost);
            false when Series < [3, 9] -> classic;
            false -> maps:get(default_queue_type, vhost:get_metadata(rabbit_vhost:lookup(OfVHost)), classic)
        end
    catch _:_ -> unread
    end
end,

Send(node, #{version => Version, indexed => maps:is_key(index, Layout),
             rows => lists:sum([ets:info(Counted, size) || Counted <- Tables, Exists(Counted)])}),
%% Both servers can be busy for long while a node is away, so neither is waited for.
Partitions = try [Apart || not OnKhepri, Apart <- gen_server:call(rabbit_node_monitor, partitions, 2000)]
             catch _:_ -> []
             end,
Alarms = try [{Resource, Alarmed} || {{resource_limit, Resource, Alarmed}, _} <- rabbit_alarm:get_alarms(2000)]
         catch _:_ -> unknown
         end,
Send(cluster_state, #{peers => Peers(), partitions => Partitions, needs_majority => OnKhepri, alarms => Alarms}),
VHosts = rabbit_vhost:list_names(),
%% A vhost that is being created or deleted does not run for a moment either.
Stopped = fun(Names) -> [Name || Name <- Names, not rabbit_vhost_sup_sup:is_vhost_alive(Name), rabbit_vhost:exists(Name)] end,
LookAgain = fun(_, []) -> []; (Pause, Names) -> timer:sleep(Pause), Send(stopped_vhosts, []), Stopped(Names) end,
Send(stopped_vhosts, lists:foldl(LookAgain, Stopped(VHosts), [100, 200, 400, 400, 400, 500])),

IsEntry andalso begin
    Send(cluster, rabbit_nodes:cluster_name()),
    %% Only their vhosts leave the node, since the rest holds accounts and passwords. Mnesia's tables are read
    %% directly, because the broker's functions take locks on every node, and would wait for a frozen one.
    VHostsOf = fun
        (_, _, Listing) when OnKhepri -> [proplists:get_value(vhost, Object) || Object <- Listing()];
        (Table, Key, _) -> ets:select(Table, [{{'_', Key, '_'}, [], ['$1']}])
    end,
    [Send(unmodelled, {Component, VHostsOf(rabbit_runtime_parameters, {'$1', Component, '_'},
                                           fun() -> rabbit_runtime_parameters:list_component(Component) end)})
     || Component <- [<<"shovel">>, <<"federation-upstream">>]],
    Send(unmodelled, {<<"permission">>, VHostsOf(rabbit_user_permission, {user_vhost, '_', '$1'},
                                                 fun rabbit_auth_backend_internal:list_permissions/0)}),
    Send(unmodelled, {<<"topic-permission">>, VHostsOf(rabbit_topic_permission, {'_', {user_vhost, '_', '$1'}, '_'},
                                                       fun rabbit_auth_backend_internal:list_topic_permissions/0)})
end,

%% Every node sends its own copy of the topology, because in a partition they differ.
Send(vhosts, VHosts),
IsEntry andalso Send(default_queue_types, [{Typed, DefaultType(Typed)} || Typed <- VHosts]),
Project(exchanges, Exchanges, [{'$1', [], [{list_to_tuple(lists:map(Field, [2, 3, 4, 5, 6, 7, 9]))}]}]),
Homes = [{{is_pid, Field(7)}, {node, Field(7)}}, {{is_tuple, Field(7)}, {element, 2, Field(7)}}, {true, none}],
Replicas = [{{is_map_key, nodes, Field(21)}, {map_get, nodes, Field(21)}}, {true, []}],
QueueSpec = [{'$1', [HasHome, HasReplicas],
              [{{Field(2), Field(3), Field(4), {'=/=', Field(5), none}, Field(6), Home, Field(11), Field(15),
                 Field(20), Replica}}]}
             || {HasHome, Home} <- Homes, {HasReplicas, Replica} <- Replicas],
Project(queues, Queues, QueueSpec),
%% Old releases keep a queue whose node is down only here.
OnKhepri orelse Project(durable_queues, rabbit_durable_queue, QueueSpec),
Send(policies, rabbit_policy:list()),
Send(operator_policies, rabbit_policy:list_op()),
%% After the queues, so that a sample that has ended meanwhile does not look cut off.
Send(traced_vhosts, [Traced || Traced <- VHosts, rabbit_trace:enabled(Traced)]),
[Project(Depth, queue_coarse_metrics, [{'$1', [], [{{Field(1), Field(Column)}}]}])
 || Exists(queue_coarse_metrics), {Depth, Column} <- [{depths, 2}, {unacknowledged, 3}]],
Exists(consumer_created) andalso Project(consumers, consumer_created, [{'$1', [], [{{{element, 1, Field(1)}, 1}}]}]),

lists:foreach(fun(Table) ->
    case Exists(Table) of
        true ->
            Send(rows, {Table, []}),
            Scan(Table, [{'_', [], ['$_']}], fun(Rows) -> Send(rows, {Table, Rows}) end);
        false ->
            Send(unknown, Table)
    end
end, Tables),

%% A headers exchange routes with the listing itself, so only the store can show that a row is missing.
OnKhepri andalso Send(rows, {rabbitmq_metadata, lists:append([InStore(X, any, any, any) || X <- OfType(headers)])}),
case {OfType('x-consistent-hash'), Exports(rabbit_exchange_type_consistent_hash, ring_state, 2)} of
    {[], _} -> ok;
    {Hashing, true} -> Send(rows, {consistent_hash_ring_state, lists:flatmap(Ring, Hashing)});
    {_, false} -> Send(unknown, consistent_hash_ring_state)
end
