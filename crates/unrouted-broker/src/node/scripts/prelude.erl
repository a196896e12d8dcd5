%% The start of every job that relay.erl runs on a node. It finds out which tables this node routes
%% with. The client is unrouted, and a page is one encoded piece of the job's output. The trie is
%% the routing table of topic exchanges.
%%
%% Given:   IsEntry   true on the node that the client contacted
%%          MustPack  true if every page must be compressed
%%          Relay     the process that passes pages on to the client
%%          Request   what the client asks of this node
%% Defines: Send(Tag, Body), which sends one page, and the names below for the job to use.
case rabbit:is_running() of
    true -> ok;
    false -> throw(not_running)
end,

StartSending = fun() ->
    %% One page travels while the next is made, so the first page needs no `next` from the relay.
    self() ! next,
    %% The job ends when its relay does, and that releases the tables.
    monitor(process, Relay)
end,
StartSending(),
%% Returns when the relay has passed on all that this process has sent.
AwaitRelay = fun() ->
    receive
        next -> ok;
        next_packed -> put(is_network_slow, true), ok;
        stop -> throw(abandoned);
        {'DOWN', _, _, Relay, _} -> throw(abandoned)
    end
end,
Send = fun(Tag, Body) ->
    %% Compression costs both sides time, so it waits until the client asks for it.
    Encoding = [{compressed, 1} || MustPack orelse get(is_network_slow) =:= true],
    Page = term_to_binary({node(), Tag, Body}, Encoding),
    AwaitRelay(),
    Relay ! {page, self(), Page}
end,

RowsInAPage = 2000,
%% Sends the list that MakeRows returns in pages, of which the last may be empty. If MakeRows fails,
%% it sends `unread`, and the job goes on.
SendList = fun(ListTag, MakeRows) ->
    SendPages = fun
        SendFrom(Rest) when length(Rest) > RowsInAPage ->
            {First, Later} = lists:split(RowsInAPage, Rest),
            Send(ListTag, First),
            SendFrom(Later);
        SendFrom(Last) ->
            Send(ListTag, Last)
    end,
    SendPages(try MakeRows() catch _:_ -> unread end)
end,
%% Gives the rows that match to TakeRows, a page at a time. safe_fixtable makes sure that no row is
%% missed or seen twice. The whole scan is in one process, because a continuation works only in the
%% process that made it.
ScanTable = fun(Table, MatchSpec, TakeRows) ->
    true = ets:safe_fixtable(Table, true),
    TakePages = fun
        Loop('$end_of_table') -> ok;
        Loop({Rows, Continuation}) -> TakeRows(Rows), Loop(ets:select(Continuation))
    end,
    TakePages(ets:select(Table, MatchSpec, RowsInAPage)),
    ets:safe_fixtable(Table, false)
end,

IsPluginOn = fun(Plugin) -> application_controller:get_master(Plugin) =/= undefined end,
TableExists = fun(Table) -> ets:info(Table, size) =/= undefined end,
IsExported = fun(Module, Function, Arity) ->
    code:ensure_loaded(Module) =:= {module, Module} andalso
        erlang:function_exported(Module, Function, Arity)
end,

%% The positions of fields in RabbitMQ's records, since the evaluator knows no record syntax.
ExchangePositions = #{name => 2, type => 3, durable => 4, auto_delete => 5, internal => 6,
                      arguments => 7, policy => 9},
QueuePositions = #{name => 2, durable => 3, auto_delete => 4, exclusive_owner => 5,
                   arguments => 6, pid => 7, policy => 11, state => 15, type => 20,
                   type_state => 21},

%% Series is the major and the minor version, such as [3, 13].
{ok, Version} = application:get_key(rabbit, vsn),
Series = [element(1, string:to_integer(Part))
          || Part <- lists:sublist(string:lexemes(Version, "."), 2)],

%% The node is asked which tables it uses. That a table exists proves nothing, because a node keeps
%% empty tables of the other store and of other versions.
OnKhepri = IsExported(rabbit_khepri, is_enabled, 0) andalso rabbit_khepri:is_enabled(),
%% Newest first. Which of these functions the release has tells the version of its trie.
TrieVersionFunctions = [Candidate
                        || Candidate <- [get_effective_topic_binding_projection_version,
                                         supports_rabbit_khepri_topic_trie_version,
                                         supports_rabbit_khepri_topic_trie_v2],
                           OnKhepri, IsExported(rabbit_khepri, Candidate, 0)],
TrieVersion = case TrieVersionFunctions of
    [] when OnKhepri -> 1;
    [] -> mnesia;
    [supports_rabbit_khepri_topic_trie_v2] -> 2;
    [NewestFunction | _] -> rabbit_khepri:NewestFunction()
end,
%% The table of edges comes first.
TrieTables = case TrieVersion of
    mnesia -> [rabbit_topic_trie_edge, rabbit_topic_trie_binding, rabbit_topic_trie_node];
    1 -> [rabbit_khepri_topic_trie];
    2 -> [rabbit_khepri_topic_trie_v2];
    3 -> [rabbit_khepri_topic_trie_v3];
    4 -> [rabbit_khepri_topic_trie_v4, rabbit_khepri_topic_binding_v4];
    5 -> [rabbit_khepri_topic_trie_v5, rabbit_khepri_topic_binding_v5];
    _ -> [newer_topic_trie]
end,

MnesiaHasIndex = fun() ->
    Series >= [3, 12] orelse
        (Series =:= [3, 11] andalso
         rabbit_feature_flags:is_enabled(direct_exchange_routing_v2, non_blocking) =:= true)
end,
%% The other tables of bindings, by their role: `listing` is what list_bindings shows, `stored` is
%% Mnesia's copy on disk, and `index` and `by_source` are lookup tables for routing.
BindingTables = if
    not OnKhepri ->
        maps:from_list([{listing, rabbit_route}, {stored, rabbit_durable_route}] ++
                       [{index, rabbit_index_route} || MnesiaHasIndex()]);
    Series < [4, 0] ->
        #{listing => rabbit_khepri_bindings, index => rabbit_khepri_index_route};
    Series < [4, 2] ->
        #{listing => rabbit_khepri_binding, index => rabbit_khepri_index_route};
    true ->
        #{listing => rabbit_khepri_binding,
          index => rabbit_khepri_route_by_source_key,
          by_source => rabbit_khepri_route_by_source}
end,
{ExchangeTable, QueueTable} = case OnKhepri of
    true -> {rabbit_khepri_exchange, rabbit_khepri_queue};
    false -> {rabbit_exchange, rabbit_queue}
end,

%% The nodes that this node's metadata store works with. Mnesia is asked itself, because it stays
%% split after Erlang has connected again.
Peers = fun() ->
    case OnKhepri of
        true -> [node() | nodes()];
        false -> mnesia:system_info(running_db_nodes)
    end
end,

%% An exchange's bindings in the Khepri store itself, not in a table that is derived from it.
%% Kind, Destination and Key may each be `any`.
BindingsInKhepri = fun({resource, VHost, exchange, Name}, Kind, Destination, Key) ->
    PathEnd = [case Step of
                   any -> {if_name_matches, any, undefined};
                   _ -> Step
               end || Step <- [Kind, Destination, Key]],
    Path = case IsExported(rabbit_db_binding, khepri_route_path, 5) of
        true -> apply(rabbit_db_binding, khepri_route_path, [VHost, Name | PathEnd]);
        false -> [rabbit_db_binding, routes, VHost, Name | PathEnd]
    end,
    {ok, Sets} = khepri:get_many(rabbitmq_metadata, Path,
                                 #{favor => low_latency, timeout => 15000}),
    lists:append([sets:to_list(Set) || Set <- maps:values(Sets), Set =/= undefined])
end,

%% The ring of a consistent-hash exchange, as a list of one or none.
HashRing = fun({resource, VHost, exchange, Name}) ->
    case rabbit_exchange_type_consistent_hash:ring_state(VHost, Name) of
        {ok, RingState} -> [RingState];
        _ -> []
    end
end
