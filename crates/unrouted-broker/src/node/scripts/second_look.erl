%% Samples each suspect, and sends every different state that it was seen in. Changes nothing and publishes nothing.
%% Request is a list of {Number, MayStopEarly, Probe}, where a probe is one of
%%   {link, {Source, Key, Destination}, Words, Witness, Seen}   Seen has what to look at, and how the client saw it
%%   {branch, Source, Path, Words}
%%   {object, Kind, VHost, Name}
%%   peers
%% The answers are {Number, IsComplete, [{Sample, Times}], RouterReaches, ArgumentsInKhepri}.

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
%% The arguments of the link's rows. Trie v4 and v5 keep none.
InTrie = fun({Source, Key, Destination}, Words) ->
    case Follow(Source, Words) of
        broken -> [];
        {_, Place} when TrieVersion =:= mnesia ->
            Leaf = {topic_trie_binding, {trie_binding, Source, Place, Destination, '$1'}, '_'},
            ets:select(rabbit_topic_trie_binding, [{Leaf, [], ['$1']}]);
        {_, Place} when Compact -> [[] || _ <- ets:lookup(lists:last(TrieTables), {Place, Key, Destination})];
        {_, Place} ->
            Bound = [sets:to_list(element(2, element(3, Row))) || Row <- ets:lookup(Edges, EdgeKey(Source, Place, bindings))],
            Spec = ets:match_spec_compile([{{binding, '_', '_', Destination, '$1'}, [], ['$1']}]),
            ets:match_spec_run(lists:append(Bound), Spec)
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
%% In a shape, '$1' to '$4' are the source, the key, the destination and the arguments.
Route = {route, {binding, '$1', '$2', '$3', '$4'}, '_'},
Scans = #{listing => {listing, Route, '$2'}, stored => {stored, Route, '$2'},
          listing_of_any_key => {listing, Route, <<>>},
          index => {index, {index_route, {'$1', '$2'}, '$3', '$4'}, '$2'},
          by_source => {by_source, {route_by_source, '$1', '$2', '$3', '$4'}, '$2'}},
ScanFor = fun(What, {Role, Shape, KeyOfRow}, Suspects) ->
    Empty = maps:from_list([{Link, []} || {{_, _, {link, Link, _, _, Seen}}, _} <- Suspects, maps:is_key(What, Seen)]),
    LinkOfRow = {{'$1', KeyOfRow, '$3'}},
    Found = case map_size(Empty) of
        0 -> [];
        _ -> ets:select(maps:get(Role, Layout), [{Shape, [{is_map_key, LinkOfRow, {const, Empty}}], [{{LinkOfRow, '$4'}}]}])
    end,
    lists:foldl(fun({Link, Arguments}, Rows) -> Rows#{Link := [Arguments | maps:get(Link, Rows)]} end, Empty, Found)
end,
Declared = fun(Resource, Position, Absent) ->
    case case Resource of {_, _, queue, _} -> rabbit_amqqueue:lookup(Resource); _ -> rabbit_exchange:lookup(Resource) end of
        {ok, Record} -> element(Position, Record);
        _ when OnKhepri -> Absent;
        _ -> hd([element(Position, Kept) || Kept <- ets:lookup(rabbit_durable_queue, Resource)] ++ [Absent])
    end
end,
InKhepri = fun({Source, Key, {_, _, Kind, Name}}) -> [element(5, Kept) || OnKhepri, Kept <- InStore(Source, Kind, Name, Key)] end,
ObserveLink = fun(What, {Source, _, {_, _, Kind, _} = Destination} = Link, Words, Witness, Scanned) ->
    case What of
        trie -> InTrie(Link, Words);
        ring -> [[] || {_, _, Buckets, _} <- Ring(Source), lists:member(Destination,
                       maps:values(maps:with(lists:seq(0, map_size(Buckets) - 1), Buckets)))];
        in_store -> InKhepri(Link);
        router -> Reaches(Link, Witness);
        type -> atom_to_binary(Declared(Source, 3, ''), utf8);
        source_durable -> Declared(Source, 4, none);
        destination_durable -> Declared(Destination, case Kind of queue -> 3; exchange -> 4 end, none);
        _ -> maps:get(Link, maps:get(What, Scanned))
    end
end,

%% The fields that read.erl sends of an object, less those that change with a queue's leader or state.
Fields = fun(Positions, Record) -> [element(Position, Record) || Position <- Positions, Position =< tuple_size(Record)] end,
Settings = fun
    (vhost, VHost, _) -> [exists || rabbit_vhost:exists(VHost)];
    (exchange, VHost, Name) -> [Fields([3, 4, 5, 6, 7, 9], Row) || Row <- ets:lookup(Exchanges, {resource, VHost, exchange, Name})];
    (queue, VHost, Name) ->
        Homes = [Queues | [rabbit_durable_queue || not OnKhepri]],
        [Fields([3, 4, 5, 6, 11, 20], Row) || Table <- Homes, Row <- ets:lookup(Table, {resource, VHost, queue, Name})];
    (policy, VHost, Name) -> [rabbit_policy:lookup(VHost, Name)] -- [not_found];
    (operator_policy, VHost, Name) -> [rabbit_policy:lookup_op(VHost, Name)] -- [not_found]
end,

Observe = fun
    ({link, Link, Words, Witness, Seen}, Scanned) ->
        {link, maps:map(fun(What, _) -> ObserveLink(What, Link, Words, Witness, Scanned) end, Seen)};
    ({branch, Source, Path, Words}, _) -> {branch, Undercounted(Source, Path, Words)};
    ({object, Kind, VHost, Name}, _) ->
        {object, case Settings(Kind, VHost, Name) of [] -> absent; [First | _] -> erlang:phash2(First, 1 bsl 32) end};
    (peers, _) -> {peers, lists:sort(Peers())}
end,
%% Whether more samples are unlikely to be needed. The client judges, and asks again if they were.
IsEnough = fun
    ({link, _, _, _, _}, {link, #{router := true}}) -> true;
    ({link, _, _, _, Seen}, {link, State}) ->
        Numbers = maps:map(fun(_, Rows) when is_list(Rows) -> length(Rows); (_, Other) -> Other end, State),
        Comparable = case State of
            #{source_durable := true, destination_durable := true} -> Numbers;
            _ -> maps:remove(stored, Numbers)
        end,
        Numbers =/= Seen andalso length(lists:usort(lists:filter(fun erlang:is_integer/1, maps:values(Comparable)))) =< 1;
    (_, {branch, IsLow}) -> not IsLow;
    (_, _) -> true
end,

%% Each suspect travels with how often each sample was seen.
Round = fun
    (_, {[], Stopped}) -> {[], Stopped};
    (Pause, {Open, Stopped}) ->
        timer:sleep(Pause),
        %% Tells the relay that the job is alive.
        Send(answers, []),
        Scanned = maps:map(fun(What, Scan) -> ScanFor(What, Scan, Open) end, Scans),
        lists:foldl(fun({{_, MayStopEarly, Probe} = Suspect, Times}, {StillOpen, NowStopped}) ->
            Sample = Observe(Probe, Scanned),
            Sampled = {Suspect, Times#{Sample => maps:get(Sample, Times, 0) + 1}},
            case MayStopEarly andalso IsEnough(Probe, Sample) of
                true -> {StillOpen, [Sampled | NowStopped]};
                false -> {[Sampled | StillOpen], NowStopped}
            end
        end, {[], Stopped}, Open)
end,
Answer = fun
    ({{Number, _, {link, Link, _, Witness, _}}, Times}, true) ->
        {Number, true, maps:to_list(Times), Reaches(Link, Witness), InKhepri(Link)};
    ({{Number, _, _}, Times}, IsComplete) -> {Number, IsComplete, maps:to_list(Times), unknown, []}
end,
{Completed, StoppedEarly} = lists:foldl(Round, {[{Asked, #{}} || Asked <- Request], []}, Pauses),
Send(answers, [Answer(Whole, true) || Whole <- Completed] ++ [Answer(Part, false) || Part <- StoppedEarly])
