%% The start of every job. Given: IsEntry, MustPack, Relay and Request.
%% Defines Send(Tag, Body), and Layout, which names the tables that this node routes with.
case rabbit:is_running() of true -> ok; false -> throw(not_running) end,

%% One page travels while the next is made. The job ends with its relay, which releases the tables.
Watch = monitor(process, Relay),
self() ! next,
Send = fun(Tag, Body) ->
    %% Packing nearly doubles the cost of encoding, and pays only when the link is what the client waits for.
    IsLinkIdle = not MustPack andalso receive next -> self() ! next, true after 0 -> false end,
    Page = term_to_binary({node(), Tag, Body}, [{compressed, 1} || not IsLinkIdle]),
    receive
        next -> Relay ! {page, self(), Page};
        stop -> throw(abandoned);
        {'DOWN', Watch, _, _, _} -> throw(abandoned)
    end
end,

Exists = fun(Table) -> ets:info(Table, size) =/= undefined end,
Exports = fun(Module, Function, Arity) ->
    code:ensure_loaded(Module) =:= {module, Module} andalso erlang:function_exported(Module, Function, Arity)
end,
{ok, Version} = application:get_key(rabbit, vsn),
Series = [element(1, string:to_integer(Part)) || Part <- lists:sublist(string:lexemes(Version, "."), 2)],

%% A table's existence proves nothing: a node keeps empty ones of the other store and of other versions.
OnKhepri = Exports(rabbit_khepri, is_enabled, 0) andalso rabbit_khepri:is_enabled(),
TrieVersion = case [Teller || Teller <- [get_effective_topic_binding_projection_version,
                                         supports_rabbit_khepri_topic_trie_version,
                                         supports_rabbit_khepri_topic_trie_v2],
                              OnKhepri, Exports(rabbit_khepri, Teller, 0)] of
    [] when OnKhepri -> 1;
    [] -> mnesia;
    [supports_rabbit_khepri_topic_trie_v2] -> 2;
    [Best | _] -> rabbit_khepri:Best()
end,
TrieTables = case TrieVersion of
    mnesia -> [rabbit_topic_trie_edge, rabbit_topic_trie_binding, rabbit_topic_trie_node];
    1 -> [rabbit_khepri_topic_trie];
    2 -> [rabbit_khepri_topic_trie_v2];
    3 -> [rabbit_khepri_topic_trie_v3];
    4 -> [rabbit_khepri_topic_trie_v4, rabbit_khepri_topic_binding_v4];
    5 -> [rabbit_khepri_topic_trie_v5, rabbit_khepri_topic_binding_v5];
    _ -> [newer_topic_trie]
end,
Layout = if
    not OnKhepri ->
        Indexed = Series >= [3, 12] orelse
            (Series =:= [3, 11] andalso rabbit_feature_flags:is_enabled(direct_exchange_routing_v2, non_blocking) =:= true),
        maps:from_list([{listing, rabbit_route}, {stored, rabbit_durable_route} | [{index, rabbit_index_route} || Indexed]]);
    Series < [4, 0] -> #{listing => rabbit_khepri_bindings, index => rabbit_khepri_index_route};
    Series < [4, 2] -> #{listing => rabbit_khepri_binding, index => rabbit_khepri_index_route};
    true -> #{listing => rabbit_khepri_binding, index => rabbit_khepri_route_by_source_key,
              by_source => rabbit_khepri_route_by_source}
end,

{Exchanges, Queues} = case OnKhepri of
    true -> {rabbit_khepri_exchange, rabbit_khepri_queue};
    false -> {rabbit_exchange, rabbit_queue}
end,
%% The nodes that this one's metadata store works with. Mnesia stays split after Erlang has connected again.
Peers = fun() -> case OnKhepri of true -> [node() | nodes()]; false -> mnesia:system_info(running_db_nodes) end end,

%% The bindings in the Khepri store itself. `any` stands for any value.
InStore = fun({resource, VHost, exchange, Name}, Kind, Destination, Key) ->
    Rest = [case Step of any -> {if_name_matches, any, undefined}; _ -> Step end || Step <- [Kind, Destination, Key]],
    Path = case Exports(rabbit_db_binding, khepri_route_path, 5) of
        true -> apply(rabbit_db_binding, khepri_route_path, [VHost, Name | Rest]);
        false -> [rabbit_db_binding, routes, VHost, Name | Rest]
    end,
    {ok, Sets} = khepri:get_many(rabbitmq_metadata, Path, #{favor => low_latency, timeout => 15000}),
    lists:append([sets:to_list(Set) || Set <- maps:values(Sets), Set =/= undefined])
end,
Ring = fun({resource, VHost, exchange, Name}) ->
    case rabbit_exchange_type_consistent_hash:ring_state(VHost, Name) of {ok, State} -> [State]; _ -> [] end
end
