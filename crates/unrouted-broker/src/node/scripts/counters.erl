%% Sends this node's message counters. Changes nothing.

%% The totals come first. What they count is then in the rows too, unless its channel has gone.
Totals = [{maps:get(messages_unroutable_dropped_total, Group, 0), maps:get(messages_unroutable_returned_total, Group, 0)}
          || Exports(rabbit_global_counters, overview, 0), Group <- maps:values(rabbit_global_counters:overview())],
Send(counting, #{version => Version, totals => Totals,
                 uptime => erlang:convert_time_unit(erlang:monotonic_time() - erlang:system_info(start_time), native, second),
                 incarnation => erlang:phash2({erlang:system_info(creation), whereis(rabbit_sup)}),
                 collecting => application:get_env(rabbit, collect_statistics) =:= {ok, fine}}),

SendCounts = fun(CountTag, CountTable, CountRow, CountFields) ->
    true = ets:safe_fixtable(CountTable, true),
    CountPages = fun
        NextCounts('$end_of_table') -> ok;
        NextCounts({Counts, MoreCounts}) -> Send(CountTag, Counts), NextCounts(ets:select(MoreCounts))
    end,
    CountPages(ets:select(CountTable, [{CountRow, [], [{CountFields}]}], 2000)),
    ets:safe_fixtable(CountTable, false)
end,
case Series >= [4, 0] andalso Exists(exchange_metrics) of
    true ->
        SendCounts(exchange_counts, exchange_metrics, {'$1', '$2', '_', '$3', '$4', '_'}, {none, '$1', '$2', '$4', '$3'}),
        SendCounts(queue_counts, queue_exchange_metrics, {{'$1', '$2'}, '$3', '_'}, {none, '$2', '$1', '$3'});
    false ->
        SendCounts(exchange_counts, channel_exchange_metrics, {{'$5', '$1'}, '$2', '_', '$3', '$4', '_'}, {'$5', '$1', '$2', '$4', '$3'}),
        SendCounts(queue_counts, channel_queue_exchange_metrics, {{'$5', {'$1', '$2'}}, '$3', '_'}, {'$5', '$2', '$1', '$3'})
end,

%% Before 4.2 a direct reply counts as a drop of the default exchange. Sends {VHost, AllOpen} for each vhost whose
%% drops there are no replies: no connection that drops has been given a message, and no channel waits for a reply.
%% AllOpen says that the open channels account for all of the vhost's drops.
Series < [4, 2] andalso begin
    MostRequesters = 500,
    GiveUpAt = erlang:monotonic_time(second) + 5,
    IsOutOfTime = fun() -> erlang:monotonic_time(second) > GiveUpAt end,
    DefaultExchange = {resource, '$1', exchange, <<>>},
    HasDrops = [{'>', {'+', '$2', '$3'}, 0}],
    Droppers = ets:select(channel_exchange_metrics,
                          [{{{'$4', DefaultExchange}, '_', '_', '$2', '$3', '_'}, HasDrops, [{{'$1', '$4', {'+', '$2', '$3'}}}]}]),
    LastingDrops = case Series >= [4, 0] andalso Exists(exchange_metrics) of
        true -> ets:select(exchange_metrics, [{{DefaultExchange, '_', '_', '$2', '$3', '_'}, HasDrops, [{{'$1', {'+', '$2', '$3'}}}]}]);
        false -> []
    end,
    ConnectionOf = fun(OwnChannel) ->
        case ets:lookup(channel_created, OwnChannel) of
            [{_, ChannelInfos}] -> proplists:get_value(connection, ChannelInfos);
            [] -> closed
        end
    end,
    Consuming = maps:from_list([{ConnectionOf(Receiver), true} || Droppers =/= [],
        Receiver <- lists:usort(ets:select(channel_queue_metrics, [{'$1', [], [{element, 1, {element, 1, '$1'}}]}]))]),
    %% Only a channel's own state shows its reply consumer: a tuple of three binaries in the record `ch`.
    HasReplyConsumer = fun
        FindConsumer([_ | _] = StateParts) -> lists:any(FindConsumer, StateParts);
        FindConsumer(ChannelState) when element(1, ChannelState) =:= ch ->
            [] =/= [found || {ReplyTag, ReplySuffix, ReplyKey} <- tuple_to_list(ChannelState),
                             is_binary(ReplyTag), is_binary(ReplySuffix), is_binary(ReplyKey)];
        FindConsumer(ServerState) when element(1, ServerState) =:= gs2_state ->
            FindConsumer([StatePart || StatePart <- tuple_to_list(ServerState), is_tuple(StatePart)]);
        FindConsumer(_) -> false
    end,
    MayBeRequester = fun(Publisher) ->
        IsOutOfTime() orelse
            try HasReplyConsumer(sys:get_state(Publisher, 3000))
            catch exit:{noproc, _} -> false; _:_ -> true
            end
    end,
    %% A requester publishes on the channel that takes its replies, and may be on any member.
    MayHaveRequester = fun(RequestVHost, RequestNode) ->
        PublisherSpec = [{{{'$1', {resource, RequestVHost, exchange, '_'}}, '_', '_', '_', '_', '_'}, [], ['$1']}],
        case rpc:call(RequestNode, ets, select, [channel_exchange_metrics, PublisherSpec, MostRequesters], 3000) of
            '$end_of_table' -> false;
            {Publishers, _} when length(Publishers) < MostRequesters -> lists:any(MayBeRequester, lists:usort(Publishers));
            _ -> true
        end
    end,
    Send(without_replies, lists:filtermap(fun(DropVHost) ->
        OwnDroppers = [{Dropper, Dropped} || {InVHost, Dropper, Dropped} <- Droppers, InVHost =:= DropVHost],
        MayReply = OwnDroppers =/= [] andalso
            (lists:any(fun({Replier, _}) -> maps:is_key(ConnectionOf(Replier), Consuming) end, OwnDroppers) orelse
             lists:any(fun(AskedNode) -> IsOutOfTime() orelse MayHaveRequester(DropVHost, AskedNode) end, [node() | nodes()])),
        AllOpen = lists:sum([OpenDrops || {_, OpenDrops} <- OwnDroppers]) >= proplists:get_value(DropVHost, LastingDrops, 0),
        not MayReply andalso {true, {DropVHost, AllOpen}}
    end, lists:usort([element(1, DropRow) || DropRow <- Droppers ++ LastingDrops])))
end
