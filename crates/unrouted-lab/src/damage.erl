%% Damages one row for each entry of Faults: {Kind, Reach, VHost, Exchange, Queue, Key}.
%% Every step matches the row that it expects, so a fault that finds nothing to damage fails.
OnKhepri = try rabbit_khepri:is_enabled() catch error:undef -> false end,
FirstExisting = fun(Tables) -> hd([T || T <- Tables, ets:info(T, size) =/= undefined]) end,

%% Only the process that owns a Khepri table may write to it, and each node has its own.
Write = fun
    (_, Op, Table, Row) when OnKhepri ->
        sys:replace_state(ets:info(Table, owner), fun(State) -> ets:Op(Table, Row), State end);
    (one_node, Op, Table, Row) -> ets:Op(Table, Row);
    (all_nodes, insert, Table, Row) -> mnesia:sync_dirty(fun() -> mnesia:write(Table, Row, write) end);
    (all_nodes, delete_object, Table, Row) -> mnesia:sync_dirty(fun() -> mnesia:delete_object(Table, Row, write) end)
end,

lists:foreach(fun({Kind, Reach, VHost, XName, QName, Key}) ->
    X = {resource, VHost, exchange, XName},
    Q = {resource, VHost, queue, QName},
    [{binding, _, _, _, Args} = B | _] =
        lists:sort([Bound || {binding, _, K, D, _} = Bound <- rabbit_binding:list_for_source(X), K =:= Key, D =:= Q]),
    Insert = fun(Table, Row) -> Write(Reach, insert, Table, Row) end,
    Delete = fun(Table, Row) ->
        true = lists:member(Row, ets:lookup(Table, element(2, Row))),
        Write(Reach, delete_object, Table, Row)
    end,
    DeleteIfThere = fun(Table, Row) -> try Delete(Table, Row) catch error:_ -> absent end end,
    Unbind = fun() -> ok = rabbit_binding:remove(B, <<"lab">>) end,

    Trie = FirstExisting([Candidate || OnKhepri, Candidate <- [rabbit_khepri_topic_trie_v3, rabbit_khepri_topic_trie_v2,
                                                               rabbit_khepri_topic_trie]] ++ [rabbit_topic_trie_edge]),
    %% The rows of the key's edges, from the leaf up to the root.
    Upwards = fun() ->
        lists:foldl(fun(Word, Above) ->
            From = case Above of [] -> root; [Parent | _] -> element(3, Parent) end,
            [Edge] = ets:lookup(Trie, {trie_edge, X, From, if OnKhepri -> Word; true -> binary_to_list(Word) end}),
            [Edge | Above]
        end, [], [Part || Key =/= <<>>, Part <- binary:split(Key, <<".">>, [global])])
    end,
    Leaf = fun() -> hd([element(3, Last) || Last <- Upwards()] ++ [root]) end,
    BindingSet = fun() -> hd(ets:lookup(Trie, {trie_edge, X, Leaf(), bindings})) end,
    ParentCounts = fun() -> hd(ets:lookup(rabbit_topic_trie_node, {trie_node, X, element(3, lists:nth(2, Upwards()))})) end,
    Miscount = fun(By) ->
        {Table, Row, Position} = if OnKhepri -> {Trie, lists:nth(2, Upwards()), 4};
                                    true -> {rabbit_topic_trie_node, ParentCounts(), 3}
                                 end,
        Insert(Table, setelement(Position, Row, element(Position, Row) + By))
    end,
    Index = fun() ->
        FirstExisting([Own || OnKhepri, Own <- [rabbit_khepri_route_by_source_key, rabbit_khepri_index_route]]
                      ++ [rabbit_index_route])
    end,
    IndexRow = {index_route, {X, Key}, Q, Args},
    Route = {route, B, const},
    Unlist = fun() ->
        Delete(rabbit_route, Route),
        Delete(rabbit_reverse_route, {reverse_route, {reverse_binding, Q, Key, X, Args}, const}),
        DeleteIfThere(rabbit_index_route, IndexRow)
    end,

    case {Kind, OnKhepri} of
        {trie_binding, false} -> Delete(rabbit_topic_trie_binding, {topic_trie_binding, {trie_binding, X, Leaf(), Q, Args}, const});
        {trie_binding, true} ->
            Whole = BindingSet(),
            Rest = sets:del_element(B, element(2, element(3, Whole))),
            case sets:is_empty(Rest) of
                true -> Delete(Trie, Whole);
                false -> Insert(Trie, setelement(3, Whole, {bindings, Rest}))
            end;
        {pruned, false} ->
            {ok, Exchange} = rabbit_exchange:lookup(X),
            {atomic, _} = mnesia:sync_transaction(fun() -> rabbit_exchange_type_topic:remove_bindings(transaction, Exchange, [B]) end);
        {first_edge, _} -> Delete(Trie, lists:last(Upwards()));
        {middle_edge, _} -> Delete(Trie, lists:nth((length(Upwards()) + 1) div 2, Upwards()));
        {last_edge, _} -> Delete(Trie, hd(Upwards()));
        {stale_trie, false} ->
            Unlist(),
            [DeleteIfThere(Copy, Route) || Copy <- [rabbit_durable_route, rabbit_semi_durable_route]];
        {stale_trie, true} ->
            Before = [BindingSet() | Upwards()],
            Unbind(),
            [Insert(Trie, Old) || Old <- Before];
        {count_missing, false} -> Delete(rabbit_topic_trie_node, ParentCounts());
        {count_low, _} -> Miscount(-1);
        {count_high, _} -> Miscount(1);
        {index_row, _} -> Delete(Index(), IndexRow);
        {stale_index, _} -> true = ets:member(Index(), {X, Key}), Unbind(), Insert(Index(), IndexRow);
        {durable_only, false} -> Unlist();
        {route_only, false} -> [Delete(Copy, Route) || Copy <- [rabbit_durable_route, rabbit_semi_durable_route]];
        {source_row, true} -> Delete(rabbit_khepri_route_by_source, {route_by_source, X, Key, Q, Args});
        {listing_row, true} -> Delete(FirstExisting([rabbit_khepri_binding, rabbit_khepri_bindings]), Route);
        {foreign_row, _} -> Insert(Trie, setelement(2, hd(Upwards()), {of_a_later_release, X}));
        _ -> error(this_store_has_no_such_fault)
    end
end, Faults),
damaged.
