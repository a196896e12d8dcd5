%% Reads this node's message counters. Changes nothing.
%%
%% Given: what prelude.erl defines.
%% Sends: `counting`         the node's totals, what tells one run of the node from the next, and
%%                           the exchanges that were repaired while it ran
%%        `exchange_counts`  rows of {Channel, Exchange, Published, Dropped, Returned}
%%        `queue_counts`     rows of {Channel, Exchange, Queue, Routed}
%% Channel is `none` where the counts outlast their channels.

%% The totals are read first. Whatever they count is then in the rows too, unless its channel has
%% closed. Each protocol has its own {Dropped, Returned}.
Totals = [{maps:get(messages_unroutable_dropped_total, Counters, 0),
           maps:get(messages_unroutable_returned_total, Counters, 0)}
          || IsExported(rabbit_global_counters, overview, 0),
             Counters <- maps:values(rabbit_global_counters:overview())],
Uptime = erlang:monotonic_time() - erlang:system_info(start_time),
%% Incarnation tells one run of RabbitMQ from the next. It changes with stop_app and start_app too,
%% which leave the Erlang node running.
Incarnation = erlang:phash2({erlang:system_info(creation), whereis(rabbit_sup)}),
IsCollecting = application:get_env(rabbit, collect_statistics) =:= {ok, fine},
Send(counting, #{version => Version,
                 totals => Totals,
                 uptime => erlang:convert_time_unit(Uptime, native, second),
                 incarnation => Incarnation,
                 repaired => application:get_env(unrouted, repaired_exchanges, []),
                 collecting => IsCollecting}),

%% Sends each row of Table that matches RowPattern, in the shape of SentRow.
SendCounts = fun(Tag, Table, RowPattern, SentRow) ->
    true = ets:safe_fixtable(Table, true),
    SendPages = fun
        Loop('$end_of_table') -> ok;
        Loop({Rows, Continuation}) -> Send(Tag, Rows), Loop(ets:select(Continuation))
    end,
    SendPages(ets:select(Table, [{RowPattern, [], [{SentRow}]}], 2000)),
    ets:safe_fixtable(Table, false)
end,

%% The variables of the match specifications.
Channel = '$1',
Exchange = '$2',
Queue = '$3',
Published = '$4',
Returned = '$5',
Dropped = '$6',
Routed = '$7',
%% Series is RabbitMQ's major and minor version.
case Series >= [4, 0] andalso TableExists(exchange_metrics) of
    true ->
        SendCounts(exchange_counts, exchange_metrics,
                   {Exchange, Published, '_', Returned, Dropped, '_'},
                   {none, Exchange, Published, Dropped, Returned}),
        SendCounts(queue_counts, queue_exchange_metrics,
                   {{Queue, Exchange}, Routed, '_'},
                   {none, Exchange, Queue, Routed});
    false ->
        SendCounts(exchange_counts, channel_exchange_metrics,
                   {{Channel, Exchange}, Published, '_', Returned, Dropped, '_'},
                   {Channel, Exchange, Published, Dropped, Returned}),
        SendCounts(queue_counts, channel_queue_exchange_metrics,
                   {{Channel, {Queue, Exchange}}, Routed, '_'},
                   {Channel, Exchange, Queue, Routed})
end
