%% Looks again, several times, at what seemed wrong in the first read. It changes nothing and
%% publishes nothing.
%%
%% A suspect is one thing that seemed wrong, and a sample is one look at it. Each round takes one
%% sample of every suspect that is still open. The client (unrouted) judges the samples.
%%
%% Given: what prelude.erl defines. Request is a list of suspects, each {Number, MayStopEarly,
%%        Subject}. A subject is one of:
%%          {link, Link, Words, Witness, Seen}  The bindings that share one Link, which is {Source,
%%                                              Key, Destination}. Words are those of the key.
%%                                              Witness is {Key, Headers} of a matching message, or
%%                                              `none`. Seen maps each thing to look at to what the
%%                                              first read found there.
%%          {branch, Source, Path, Words}       A node of a topic trie whose counts seemed too low.
%%          {object, Kind, VHost, Name}         An object that differed between nodes.
%%          peers                               The nodes that this one works with.
%% Sends: `answers`, a list of {Number, IsComplete, [{Sample, Times}], RouterReaches,
%%        ArgumentsInKhepri}. IsComplete is false if sampling stopped early, and Times is how often
%%        that sample was seen.

%% Milliseconds before each round of samples. A bind takes two transactions, so a binding that
%% clients keep changing looks dead in about one sample of three.
Pauses = [0, 1, 2, 5, 10, 20, 30, 50, 80, 100, 150, 200, 300, 400, 500, 500, 500],

%%% The node's own router

%% Only these four types are asked. A plugin's type may store or deliver the message.
Routers = #{direct => rabbit_exchange_type_direct,
            topic => rabbit_exchange_type_topic,
            fanout => rabbit_exchange_type_fanout,
            headers => rabbit_exchange_type_headers},
BuildMessage = fun(Source, Key, Headers) ->
    Content = rabbit_basic:build_content(rabbit_basic:properties([{headers, Headers}]), <<>>),
    case Series >= [3, 13] of
        true ->
            element(2, mc_amqpl:message(Source, Key, Content));
        false ->
            BasicMessage = element(2, rabbit_basic:message(Source, Key, Content)),
            rabbit_basic:delivery(false, false, BasicMessage, undefined)
    end
end,
%% Whether the node's own router sends the witness message to the link's destination: true, false or
%% unknown.
RouterReaches = fun
    (_, none) ->
        unknown;
    ({Source, _, Destination}, {Key, Headers}) ->
        try
            {ok, Exchange} = rabbit_exchange:lookup(Source),
            Router = maps:get(element(maps:get(type, ExchangePositions), Exchange), Routers),
            lists:member(Destination, Router:route(Exchange, BuildMessage(Source, Key, Headers)))
        catch _:_ -> unknown
        end
end,

%%% The topic trie

%% The rows of the table of edges:
%%   Mnesia, v1 and v2  {_, EdgeKey, Child}
%%   v3                 {_, EdgeKey, Child, Count}
%%   v4 and v5          {EdgeKey, Child, Count}
%% From v1 to v3, a trie node's bindings are the Child of an edge with the word `bindings`.
EdgeTable = hd(TrieTables),
IsTrieV4OrV5 = TrieVersion =:= 4 orelse TrieVersion =:= 5,
ChildPosition = case IsTrieV4OrV5 of
    true -> 2;
    false -> 3
end,
CountPosition = ChildPosition + 1,
EdgeKey = fun({resource, VHost, _, Name} = Source, TrieNode, Word) ->
    if
        IsTrieV4OrV5 ->
            {{VHost, Name}, TrieNode, Word};
        TrieVersion =:= mnesia, is_binary(Word) ->
            {trie_edge, Source, TrieNode, binary_to_list(Word)};
        true ->
            {trie_edge, Source, TrieNode, Word}
    end
end,
%% Walks from the root as a message does. Returns {LastEdge, TrieNode}, or `broken`.
FollowWords = fun({resource, VHost, _, Name} = Source, Words) ->
    Root = case TrieVersion of
        5 -> {root, {VHost, Name}};
        _ -> root
    end,
    FollowWord = fun
        (_, broken) ->
            broken;
        (Word, {_, TrieNode}) ->
            case ets:lookup(EdgeTable, EdgeKey(Source, TrieNode, Word)) of
                [Edge] -> {Edge, element(ChildPosition, Edge)};
                [] -> broken
            end
    end,
    lists:foldl(FollowWord, {none, Root}, Words)
end,

%% The arguments of each of the link's bindings in the trie. v4 and v5 keep no arguments.
ArgumentsInTrie = fun({Source, Key, Destination}, Words) ->
    case FollowWords(Source, Words) of
        broken ->
            [];
        {_, TrieNode} when TrieVersion =:= mnesia ->
            Leaf = {topic_trie_binding, {trie_binding, Source, TrieNode, Destination, '$1'}, '_'},
            ets:select(rabbit_topic_trie_binding, [{Leaf, [], ['$1']}]);
        {_, TrieNode} when IsTrieV4OrV5 ->
            [[] || _ <- ets:lookup(lists:last(TrieTables), {TrieNode, Key, Destination})];
        {_, TrieNode} ->
            Leaves = ets:lookup(EdgeTable, EdgeKey(Source, TrieNode, bindings)),
            %% A leaf's Child is {bindings, Set}.
            Bindings = lists:append([sets:to_list(element(2, element(ChildPosition, Row)))
                                     || Row <- Leaves]),
            ToDestination = [{{binding, '_', '_', Destination, '$1'}, [], ['$1']}],
            ets:match_spec_run(Bindings, ets:match_spec_compile(ToDestination))
    end
end,

CountRows = fun(Table, Pattern) -> ets:select_count(Table, [{Pattern, [], [true]}]) end,
%% Whether a trie node counts fewer children or bindings than it has.
IsUndercounted = fun(Source, Path, Words) ->
    case FollowWords(Source, Words) of
        broken ->
            false;
        {Edge, TrieNode} ->
            ListedBindings = CountRows(maps:get(listing, BindingTables),
                                       {route, {binding, Source, Path, '_', '_'}, '_'}),
            ToAnyChild = EdgeKey(Source, TrieNode, '$1'),
            case TrieVersion of
                mnesia ->
                    Counts = ets:lookup(rabbit_topic_trie_node, {trie_node, Source, TrieNode}),
                    [{_, _, CountedChildren, CountedBindings} | _] = Counts ++ [{none, none, 0, 0}],
                    CountedChildren < CountRows(EdgeTable, {'_', ToAnyChild, '_'}) orelse
                        CountedBindings < ListedBindings;
                3 ->
                    %% All of a trie node's bindings count as one child.
                    ByWord = [{{'_', ToAnyChild, '_', '_'}, [{is_binary, '$1'}], [true]}],
                    Children = min(1, ListedBindings) + ets:select_count(EdgeTable, ByWord),
                    element(CountPosition, Edge) < Children;
                _ when IsTrieV4OrV5 ->
                    element(CountPosition, Edge) < CountRows(EdgeTable, {ToAnyChild, '_', '_'});
                %% v1 and v2 keep no counts.
                _ ->
                    false
            end
    end
end,

%%% The other tables of bindings

%% These tables are not all keyed by link, so each is scanned once a round, for all links together.
%% A scan is {Role, RowPattern, LinkKey}, where Role is a key of BindingTables. In a pattern, '$1'
%% to '$4' are the source, the key, the destination and the arguments. LinkKey is the routing key of
%% the link that a row counts for. A hash ring has no keys, so listing_of_any_key counts every row
%% for the empty key.
RoutePattern = {route, {binding, '$1', '$2', '$3', '$4'}, '_'},
Scans = #{listing => {listing, RoutePattern, '$2'},
          stored => {stored, RoutePattern, '$2'},
          listing_of_any_key => {listing, RoutePattern, <<>>},
          index => {index, {index_route, {'$1', '$2'}, '$3', '$4'}, '$2'},
          by_source => {by_source, {route_by_source, '$1', '$2', '$3', '$4'}, '$2'}},
%% Returns a map from each link that needs this scan to the arguments of its rows.
RunScan = fun(ScanName, {Role, RowPattern, LinkKey}, Suspects) ->
    Wanted = maps:from_list([{Link, []} || {{_, _, {link, Link, _, _, Seen}}, _} <- Suspects,
                                           maps:is_key(ScanName, Seen)]),
    LinkOfRow = {{'$1', LinkKey, '$3'}},
    MatchSpec = [{RowPattern, [{is_map_key, LinkOfRow, {const, Wanted}}], [{{LinkOfRow, '$4'}}]}],
    Rows = case map_size(Wanted) of
        0 -> [];
        _ -> ets:select(maps:get(Role, BindingTables), MatchSpec)
    end,
    AddRow = fun({Link, Arguments}, Found) ->
        Found#{Link := [Arguments | maps:get(Link, Found)]}
    end,
    lists:foldl(AddRow, Wanted, Rows)
end,

ArgumentsInKhepri = fun({Source, Key, {resource, _, Kind, Name}}) ->
    [Arguments || OnKhepri,
                  {binding, _, _, _, Arguments} <- BindingsInKhepri(Source, Kind, Name, Key)]
end,

%% One entry if the exchange's hash ring has a bucket for the destination. Only the buckets that the
%% router can draw count.
ArgumentsInRing = fun({Source, _, Destination}) ->
    [[] || {_, _, Buckets, _} <- HashRing(Source),
           Drawn <- [maps:with(lists:seq(0, map_size(Buckets) - 1), Buckets)],
           lists:member(Destination, maps:values(Drawn))]
end,

%%% Declared objects

%% One field of an exchange or a queue, or IfAbsent.
DeclaredField = fun({resource, _, Kind, _} = Resource, Field, IfAbsent) ->
    {Lookup, Positions} = case Kind of
        queue -> {rabbit_amqqueue:lookup(Resource), QueuePositions};
        exchange -> {rabbit_exchange:lookup(Resource), ExchangePositions}
    end,
    Records = case Lookup of
        {ok, Record} -> [Record];
        _ when OnKhepri -> [];
        %% In old releases, a queue whose node is down is only in this table.
        _ -> ets:lookup(rabbit_durable_queue, Resource)
    end,
    case Records of
        [First | _] -> element(maps:get(Field, Positions), First);
        [] -> IfAbsent
    end
end,

FieldsOf = fun(Record, Fields, Positions) ->
    [element(Position, Record) || Field <- Fields,
                                  Position <- [maps:get(Field, Positions)],
                                  Position =< tuple_size(Record)]
end,
%% The fields that read.erl sends of an object, less those that change with a queue's leader or
%% state. The list is empty if the object is not there.
SettingsOf = fun
    (vhost, VHost, _) ->
        [exists || rabbit_vhost:exists(VHost)];
    (exchange, VHost, Name) ->
        Fields = [type, durable, auto_delete, internal, arguments, policy],
        [FieldsOf(Row, Fields, ExchangePositions)
         || Row <- ets:lookup(ExchangeTable, {resource, VHost, exchange, Name})];
    (queue, VHost, Name) ->
        Fields = [durable, auto_delete, exclusive_owner, arguments, policy, type],
        Tables = [QueueTable | [rabbit_durable_queue || not OnKhepri]],
        [FieldsOf(Row, Fields, QueuePositions)
         || Table <- Tables, Row <- ets:lookup(Table, {resource, VHost, queue, Name})];
    (policy, VHost, Name) ->
        [rabbit_policy:lookup(VHost, Name)] -- [not_found];
    (operator_policy, VHost, Name) ->
        [rabbit_policy:lookup_op(VHost, Name)] -- [not_found]
end,

%%% Sampling

ObserveLink = fun(What, {Source, _, Destination} = Link, Words, Witness, Scanned) ->
    case What of
        trie -> ArgumentsInTrie(Link, Words);
        ring -> ArgumentsInRing(Link);
        in_store -> ArgumentsInKhepri(Link);
        router -> RouterReaches(Link, Witness);
        type -> atom_to_binary(DeclaredField(Source, type, ''), utf8);
        source_durable -> DeclaredField(Source, durable, none);
        destination_durable -> DeclaredField(Destination, durable, none);
        ScanName -> maps:get(Link, maps:get(ScanName, Scanned))
    end
end,
TakeSample = fun
    ({link, Link, Words, Witness, Seen}, Scanned) ->
        Observe = fun(What, _) -> ObserveLink(What, Link, Words, Witness, Scanned) end,
        {link, maps:map(Observe, Seen)};
    ({branch, Source, Path, Words}, _) ->
        {branch, IsUndercounted(Source, Path, Words)};
    ({object, Kind, VHost, Name}, _) ->
        case SettingsOf(Kind, VHost, Name) of
            [] -> {object, absent};
            [Settings | _] -> {object, erlang:phash2(Settings, 1 bsl 32)}
        end;
    (peers, _) ->
        {peers, lists:sort(Peers())}
end,

RowsToCount = fun
    (_, Rows) when is_list(Rows) -> length(Rows);
    (_, Other) -> Other
end,
%% Whether more samples are unlikely to be needed. If they were, the client asks again.
IsSampleEnough = fun
    ({link, _, _, _, _}, {link, #{router := true}}) ->
        true;
    ({link, _, _, _, Seen}, {link, State}) ->
        Counts = maps:map(RowsToCount, State),
        %% Only a binding between two durable objects is stored on disk.
        Comparable = case State of
            #{source_durable := true, destination_durable := true} -> Counts;
            _ -> maps:remove(stored, Counts)
        end,
        DistinctCounts = lists:usort(lists:filter(fun erlang:is_integer/1,
                                                  maps:values(Comparable))),
        %% The link has changed since the first read, and its tables now agree.
        Counts =/= Seen andalso length(DistinctCounts) =< 1;
    (_, {branch, IsTooLow}) ->
        not IsTooLow;
    (_, _) ->
        true
end,

%% Open and Stopped are lists of {Suspect, Times}. Times maps each sample to how often it was seen.
RunRound = fun
    (_, {[], Stopped}) ->
        {[], Stopped};
    (Pause, {Open, Stopped}) ->
        timer:sleep(Pause),
        %% An empty page tells the relay that the job is alive.
        Send(answers, []),
        Scanned = maps:map(fun(ScanName, Scan) -> RunScan(ScanName, Scan, Open) end, Scans),
        SampleOne = fun({{_, MayStopEarly, Subject} = Suspect, Times}, {StillOpen, NowStopped}) ->
            Sample = TakeSample(Subject, Scanned),
            Sampled = {Suspect, Times#{Sample => maps:get(Sample, Times, 0) + 1}},
            case MayStopEarly andalso IsSampleEnough(Subject, Sample) of
                true -> {StillOpen, [Sampled | NowStopped]};
                false -> {[Sampled | StillOpen], NowStopped}
            end
        end,
        lists:foldl(SampleOne, {[], Stopped}, Open)
end,
Answer = fun
    ({{Number, _, {link, Link, _, Witness, _}}, Times}, true) ->
        {Number, true, maps:to_list(Times), RouterReaches(Link, Witness), ArgumentsInKhepri(Link)};
    ({{Number, _, _}, Times}, IsComplete) ->
        {Number, IsComplete, maps:to_list(Times), unknown, []}
end,

Unsampled = [{Asked, #{}} || Asked <- Request],
{Completed, StoppedEarly} = lists:foldl(RunRound, {Unsampled, []}, Pauses),
Send(answers, [Answer(Entry, true) || Entry <- Completed] ++
              [Answer(Entry, false) || Entry <- StoppedEarly])
