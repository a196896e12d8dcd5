%% Damages a lab node's routing tables, once for each entry of Faults.
%%
%% Given: Faults, a list of {Kind, Reach, VHost, ExchangeName, QueueName, Key}.
%% Returns: the atom `damaged`.
%% Each step matches the row that it expects, so a fault that finds nothing to damage fails.
%%
%% Kind is a name from Fault::ALL in damage.rs, with underscores for hyphens. Reach is one_node or
%% all_nodes. The trie is the routing table of a topic exchange: a tree with one edge for each word
%% of a key. The index is the routing table of a direct exchange.

%% Positions in RabbitMQ's records. Position 1 is the record's name.
RowKeyPosition = 2,           % any row: its key
EdgeTargetPosition = 3,       % topic_trie_edge: the trie node that the edge leads to
KhepriChildCountPosition = 4, % topic_trie_edge on Khepri: how many children that node has
MnesiaEdgeCountPosition = 3,  % topic_trie_node on Mnesia: how many edges leave the node

OnKhepri = try rabbit_khepri:is_enabled() catch error:undef -> false end,
FirstExisting = fun(Tables) -> hd([T || T <- Tables, ets:info(T, size) =/= undefined]) end,

%% RabbitMQ has renamed these tables several times. The newest name comes first.
TrieTable = case OnKhepri of
    true ->
        FirstExisting([rabbit_khepri_topic_trie_v3, rabbit_khepri_topic_trie_v2,
                       rabbit_khepri_topic_trie, rabbit_topic_trie_edge]);
    false -> rabbit_topic_trie_edge
end,
IndexTable = fun
    () when OnKhepri ->
        FirstExisting([rabbit_khepri_route_by_source_key, rabbit_khepri_index_route,
                       rabbit_index_route]);
    () -> FirstExisting([rabbit_index_route])
end,
DiskTables = [rabbit_durable_route, rabbit_semi_durable_route],

%% Operation is `insert` or `delete_object`.
Write = fun
    (_, Operation, Table, Row) when OnKhepri ->
        %% Each node has its own Khepri tables, and only the owning process may write to them.
        Owner = ets:info(Table, owner),
        sys:replace_state(Owner, fun(State) -> ets:Operation(Table, Row), State end);
    (one_node, Operation, Table, Row) ->
        ets:Operation(Table, Row);
    (all_nodes, insert, Table, Row) ->
        mnesia:sync_dirty(fun() -> mnesia:write(Table, Row, write) end);
    (all_nodes, delete_object, Table, Row) ->
        mnesia:sync_dirty(fun() -> mnesia:delete_object(Table, Row, write) end)
end,

Apply = fun({Kind, Reach, VHost, ExchangeName, QueueName, Key}) ->
    Source = {resource, VHost, exchange, ExchangeName},
    Queue = {resource, VHost, queue, QueueName},
    Candidates = [Listed || {binding, _, ListedKey, Destination, _} = Listed
                                <- rabbit_binding:list_for_source(Source),
                            ListedKey =:= Key, Destination =:= Queue],
    [{binding, _, _, _, Arguments} = Binding | _] = lists:sort(Candidates),
    RouteRow = {route, Binding, const},
    ReverseRow = {reverse_route, {reverse_binding, Queue, Key, Source, Arguments}, const},
    IndexRow = {index_route, {Source, Key}, Queue, Arguments},

    Insert = fun(Table, Row) -> Write(Reach, insert, Table, Row) end,
    Delete = fun(Table, Row) ->
        true = lists:member(Row, ets:lookup(Table, element(RowKeyPosition, Row))),
        Write(Reach, delete_object, Table, Row)
    end,
    DeleteIfPresent = fun(Table, Row) -> try Delete(Table, Row) catch error:_ -> absent end end,
    Unbind = fun() -> ok = rabbit_binding:remove(Binding, <<"lab">>) end,
    %% Mnesia only: removes the binding from memory, but not from the trie or from disk.
    Unlist = fun() ->
        Delete(rabbit_route, RouteRow),
        Delete(rabbit_reverse_route, ReverseRow),
        DeleteIfPresent(rabbit_index_route, IndexRow)
    end,

    Words = case Key of
        <<>> -> [];
        _ -> binary:split(Key, <<".">>, [global])
    end,
    %% The trie node at which a path ends. A path is a list of edges, the last word's edge first.
    EndOf = fun
        ([]) -> root;
        ([LastEdge | _]) -> element(EdgeTargetPosition, LastEdge)
    end,
    FollowWord = fun(Word, PathSoFar) ->
        StoredWord = if OnKhepri -> Word; true -> binary_to_list(Word) end,
        [Edge] = ets:lookup(TrieTable, {trie_edge, Source, EndOf(PathSoFar), StoredWord}),
        [Edge | PathSoFar]
    end,
    Path = fun() -> lists:foldl(FollowWord, [], Words) end,
    %% Khepri only: the row that holds the set of all bindings with this key.
    BindingSetRow = fun() ->
        hd(ets:lookup(TrieTable, {trie_edge, Source, EndOf(Path()), bindings}))
    end,
    %% The parent is the trie node before the key's last word.
    ParentEdge = fun() -> lists:nth(2, Path()) end,
    ParentCountsRow = fun() ->
        Parent = element(EdgeTargetPosition, ParentEdge()),
        hd(ets:lookup(rabbit_topic_trie_node, {trie_node, Source, Parent}))
    end,
    AddToField = fun(Table, Row, Position, Amount) ->
        Insert(Table, setelement(Position, Row, element(Position, Row) + Amount))
    end,
    AddToParentCount = fun
        (Amount) when OnKhepri ->
            AddToField(TrieTable, ParentEdge(), KhepriChildCountPosition, Amount);
        (Amount) ->
            AddToField(rabbit_topic_trie_node, ParentCountsRow(), MnesiaEdgeCountPosition, Amount)
    end,

    Store = if OnKhepri -> khepri; true -> mnesia end,
    case {Kind, Store} of
        {trie_binding, mnesia} ->
            TrieBinding = {trie_binding, Source, EndOf(Path()), Queue, Arguments},
            Delete(rabbit_topic_trie_binding, {topic_trie_binding, TrieBinding, const});
        {trie_binding, khepri} ->
            SetRow = BindingSetRow(),
            {_, BindingSet} = element(EdgeTargetPosition, SetRow),
            Others = sets:del_element(Binding, BindingSet),
            case sets:is_empty(Others) of
                true ->
                    Delete(TrieTable, SetRow);
                false ->
                    Insert(TrieTable, setelement(EdgeTargetPosition, SetRow, {bindings, Others}))
            end;
        {pruned, mnesia} ->
            {ok, Exchange} = rabbit_exchange:lookup(Source),
            {atomic, _} = mnesia:sync_transaction(fun() ->
                rabbit_exchange_type_topic:remove_bindings(transaction, Exchange, [Binding])
            end);
        {first_edge, _} -> Delete(TrieTable, lists:last(Path()));
        {middle_edge, _} -> Delete(TrieTable, lists:nth((length(Words) + 1) div 2, Path()));
        {last_edge, _} -> Delete(TrieTable, hd(Path()));
        {stale_trie, mnesia} ->
            Unlist(),
            [DeleteIfPresent(DiskTable, RouteRow) || DiskTable <- DiskTables];
        {stale_trie, khepri} ->
            TrieRows = [BindingSetRow() | Path()],
            Unbind(),
            [Insert(TrieTable, TrieRow) || TrieRow <- TrieRows];
        {count_missing, mnesia} -> Delete(rabbit_topic_trie_node, ParentCountsRow());
        {count_low, _} -> AddToParentCount(-1);
        {count_high, _} -> AddToParentCount(1);
        {index_row, _} -> Delete(IndexTable(), IndexRow);
        {stale_index, _} ->
            true = ets:member(IndexTable(), {Source, Key}),
            Unbind(),
            Insert(IndexTable(), IndexRow);
        {durable_only, mnesia} -> Unlist();
        {route_only, mnesia} -> [Delete(DiskTable, RouteRow) || DiskTable <- DiskTables];
        {source_row, khepri} ->
            Delete(rabbit_khepri_route_by_source, {route_by_source, Source, Key, Queue, Arguments});
        {listing_row, khepri} ->
            Delete(FirstExisting([rabbit_khepri_binding, rabbit_khepri_bindings]), RouteRow);
        {foreign_row, _} ->
            Insert(TrieTable, setelement(RowKeyPosition, hd(Path()), {of_a_later_release, Source}));
        _ -> error(this_store_has_no_such_fault)
    end
end,

lists:foreach(Apply, Faults),
damaged.
