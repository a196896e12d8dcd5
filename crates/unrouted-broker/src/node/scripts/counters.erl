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
end
