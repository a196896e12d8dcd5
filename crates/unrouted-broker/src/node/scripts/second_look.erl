%% Samples each suspect in Request until its state differs from the one that the client saw, and answers for
%% those that never differ. Changes nothing and publishes nothing.
%%   {link, Number, {Source, Key, Destination}, Words, Witness, Seen}
%%   {branch, Number, Source, Path, Words}

%% A bind takes two transactions, so a busy binding looks dead in about one sample of three.
Pauses = [0, 1, 2, 5, 10, 20, 30, 50, 80, 100, 150, 200, 300, 400, 500, 500, 500],

%% Only these four types are asked. A plugin's type may store or deliver the message.
Routers = #{direct => rabbit_exchange_type_direct, topic => rabbit_exchange_type_topic,
            fanout => rabbit_exchange_type_fanout, headers => rabbit_exchange_type_headers},
Reaches = fun
    (_, none) -> unknown;
    ({Source, _, Destination}, {Key, Headers}) ->
        try
            {ok, Exchange} = rabbit_exchange:lookup(Source),
            Router = maps:get(element(3, Exchange), Routers),
            Content = rabbit_basic:build_content(rabbit_basic:properties([{headers, Headers}]), <<>>),
            Message = case Series >= [3, 13] of
                true -> element(2, mc_amqpl:message(Source, Key, Content));
                false -> rabbit_basic:delivery(false, false, element(2, rabbit_basic:message(Source, Key, Content)), undefined)
            end,
            lists:member(Destination, Router:route(Exchange, Message))
        catch _:_ -> unknown
        end
end,

%% The row of the edge that the words end with, and the place that it leads to.
Edges = hd(TrieTables),
Compact = TrieVersion =:= 4 orelse TrieVersion =:= 5,
EdgeKey = fun({resource, VHost, _, Name} = Source, Place, Word) ->
    if Compact -> {{VHost, Name}, Place, Word};
       TrieVersion =:= mnesia, is_binary(Word) -> {trie_edge, Source, Place, binary_to_list(Word)};
       true -> {trie_edge, Source, Place, Word}
    end
end,
Follow = fun({resource, VHost, _, Name} = Source, Words) ->
    Root = case TrieVersion of 5 -> {root, {VHost, Name}}; _ -> root end,
    lists:foldl(fun
        (_, broken) -> broken;
        (Word, {_, Place}) ->
            case ets:lookup(Edges, EdgeKey(Source, Place, Word)) of
                [Edge] when Compact -> {Edge, element(2, Edge)};
                [Edge] -> {Edge, element(3, Edge)};
                [] -> broken
            end
    end, {none, Root}, Words)
end,
Count = fun(Table, Pattern) -> ets:select_count(Table, [{Pattern, [], [true]}]) end,
InTrie = fun({Source, Key, Destination}, Words) ->
    case Follow(Source, Words) of
        broken -> 0;
        {_, Place} when TrieVersion =:= mnesia ->
            Count(rabbit_topic_trie_binding, {topic_trie_binding, {trie_binding, Source, Place, Destination, '_'}, '_'});
        {_, Place} when Compact -> length(ets:lookup(lists:last(TrieTables), {Place, Key, Destination}));
        {_, Place} ->
            Bound = [sets:to_list(element(2, element(3, Row))) || Row <- ets:lookup(Edges, EdgeKey(Source, Place, bindings))],
            Spec = ets:match_spec_compile([{{binding, '_', '_', Destination, '_'}, [], [true]}]),
            length(ets:match_spec_run(lists:append(Bound), Spec))
    end
end,
Undercounted = fun(Source, Path, Words) ->
    case Follow(Source, Words) of
        broken -> false;
        {Edge, Place} ->
            Listed = Count(maps:get(listing, Layout), {route, {binding, Source, Path, '_', '_'}, '_'}),
            Below = EdgeKey(Source, Place, '$1'),
            case TrieVersion of
                mnesia ->
                    [{_, _, Children, Bindings} | _] =
                        ets:lookup(rabbit_topic_trie_node, {trie_node, Source, Place}) ++ [{none, none, 0, 0}],
                    Children < Count(Edges, {'_', Below, '_'}) orelse Bindings < Listed;
                3 -> element(4, Edge) < min(1, Listed) + ets:select_count(Edges, [{{'_', Below, '_', '_'}, [{is_binary, '$1'}], [true]}]);
                _ -> element(3, Edge) < Count(Edges, {Below, '_', '_'})
            end
    end
end,

%% The flat tables are not all keyed by link, so each is scanned once a round for all the links in question.
Shapes = #{listing => {route, {binding, '$1', '$2', '$3', '_'}, '_'}, stored => {route, {binding, '$1', '$2', '$3', '_'}, '_'},
           index => {index_route, {'$1', '$2'}, '$3', '_'}, by_source => {route_by_source, '$1', '$2', '$3', '_'}},
Tally = fun(Role, Probes) ->
    Zeroes = maps:from_list([{Link, 0} || {link, _, Link, _, _, Seen} <- Probes, maps:is_key(Role, Seen)]),
    Triple = {{'$1', '$2', '$3'}},
    Found = case map_size(Zeroes) of
        0 -> [];
        _ -> ets:select(maps:get(Role, Layout), [{maps:get(Role, Shapes), [{is_map_key, Triple, {const, Zeroes}}], [Triple]}])
    end,
    lists:foldl(fun(Link, Counts) -> Counts#{Link := maps:get(Link, Counts) + 1} end, Zeroes, Found)
end,
Declared = fun(Resource, Position, Absent) ->
    case case Resource of {_, _, queue, _} -> rabbit_amqqueue:lookup(Resource); _ -> rabbit_exchange:lookup(Resource) end of
        {ok, Record} -> element(Position, Record);
        _ when OnKhepri -> Absent;
        _ -> hd([element(Position, Kept) || Kept <- ets:lookup(rabbit_durable_queue, Resource)] ++ [Absent])
    end
end,
Observe = fun(What, {Source, Key, {_, _, Kind, Name} = Destination} = Link, Words, Witness, Tallies) ->
    case What of
        trie -> InTrie(Link, Words);
        ring -> length([in || {_, _, Buckets, _} <- Ring(Source), lists:member(Destination,
                              maps:values(maps:with(lists:seq(0, map_size(Buckets) - 1), Buckets)))]);
        in_store -> length(InStore(Source, Kind, Name, Key));
        router -> Reaches(Link, Witness);
        type -> atom_to_binary(Declared(Source, 3, ''), utf8);
        source_durable -> Declared(Source, 4, none);
        destination_durable -> Declared(Destination, case Kind of queue -> 3; exchange -> 4 end, none);
        _ -> maps:get(Link, maps:get(What, Tallies))
    end
end,
Sample = fun
    (_, []) -> [];
    (Pause, Probes) ->
        timer:sleep(Pause),
        %% Tells the relay that the job is alive.
        Send(unchanged, []),
        Tallies = maps:map(fun(Role, _) -> Tally(Role, Probes) end, Shapes),
        lists:filter(fun
            ({branch, _, Source, Path, Words}) -> Undercounted(Source, Path, Words);
            ({link, _, Link, Words, Witness, Seen}) ->
                Seen =:= maps:map(fun(What, _) -> Observe(What, Link, Words, Witness, Tallies) end, Seen)
        end, Probes)
end,
Answer = fun
    ({branch, Number, _, _, _}) -> {Number, unknown, []};
    ({link, Number, {Source, Key, {_, _, Kind, Name}} = Link, _, Witness, _}) ->
        {Number, Reaches(Link, Witness), [element(5, Kept) || OnKhepri, Kept <- InStore(Source, Kind, Name, Key)]}
end,
Send(unchanged, lists:map(Answer, lists:foldl(Sample, Request, Pauses)))
