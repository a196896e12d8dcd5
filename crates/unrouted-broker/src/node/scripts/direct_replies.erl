%% Finds the vhosts in which drops of the default exchange are real losses. Changes nothing.
%%
%% A direct reply is an answer that a server publishes to amq.rabbitmq.reply-to, for the client that
%% sent the request (the requester). Before 4.2 the broker counts each direct reply as a drop of the
%% default exchange. A vhost's drops are not replies if no connection that drops has received a
%% message, and no channel waits for a reply. Where that cannot be told in time, the drops may be
%% replies.
%%
%% Given: what prelude.erl defines.
%% Sends: `without_replies`, a list of {VHost, AllOpen}, before 4.2 only. AllOpen says that channels
%%        which are still open account for all of the vhost's drops.
Series < [4, 2] andalso begin
    MostPublishers = 500,
    Deadline = erlang:monotonic_time(second) + 5,
    IsOutOfTime = fun() -> erlang:monotonic_time(second) > Deadline end,

    %% In these patterns '$1' is the vhost, '$2' and '$3' count the returned and the dropped
    %% messages, and '$4' is the channel.
    DefaultExchange = {resource, '$1', exchange, <<>>},
    Unroutable = {'+', '$2', '$3'},
    HasDrops = [{'>', Unroutable, 0}],
    %% Rows of {VHost, Channel, Drops}.
    DropsByChannel = ets:select(channel_exchange_metrics,
                                [{{{'$4', DefaultExchange}, '_', '_', '$2', '$3', '_'},
                                  HasDrops,
                                  [{{'$1', '$4', Unroutable}}]}]),
    %% Rows of {VHost, Drops}, which include the drops of closed channels.
    DropsByVHost = case Series >= [4, 0] andalso TableExists(exchange_metrics) of
        true ->
            ets:select(exchange_metrics,
                       [{{DefaultExchange, '_', '_', '$2', '$3', '_'},
                         HasDrops,
                         [{{'$1', Unroutable}}]}]);
        false ->
            []
    end,

    ConnectionOf = fun(Channel) ->
        case ets:lookup(channel_created, Channel) of
            [{_, Properties}] -> proplists:get_value(connection, Properties);
            [] -> closed
        end
    end,
    %% The key of channel_queue_metrics starts with the channel that received a message.
    ReceivingChannels = case DropsByChannel of
        [] -> [];
        _ -> ets:select(channel_queue_metrics, [{'$1', [], [{element, 1, {element, 1, '$1'}}]}])
    end,
    ReceivingConnections = maps:from_list([{ConnectionOf(Channel), true}
                                           || Channel <- lists:usort(ReceivingChannels)]),

    %% Only a channel's own state shows its reply consumer: a tuple of three binaries in the record
    %% `ch`, which may be inside the state of gen_server2.
    HasReplyConsumer = fun
        Search([_ | _] = Parts) ->
            lists:any(Search, Parts);
        Search(State) when element(1, State) =:= ch ->
            [] =/= [found || {ConsumerTag, Suffix, Key} <- tuple_to_list(State),
                             is_binary(ConsumerTag), is_binary(Suffix), is_binary(Key)];
        Search(State) when element(1, State) =:= gs2_state ->
            Search([Part || Part <- tuple_to_list(State), is_tuple(Part)]);
        Search(_) ->
            false
    end,
    MayWaitForReply = fun(Channel) ->
        IsOutOfTime() orelse
            try
                HasReplyConsumer(sys:get_state(Channel, 3000))
            catch
                exit:{noproc, _} -> false;
                _:_ -> true
            end
    end,
    %% A requester publishes on the channel that takes its replies, so only publishers are asked.
    MayHaveRequester = fun(VHost, Node) ->
        AnyExchange = {resource, VHost, exchange, '_'},
        PublisherSpec = [{{{'$1', AnyExchange}, '_', '_', '_', '_', '_'}, [], ['$1']}],
        Arguments = [channel_exchange_metrics, PublisherSpec, MostPublishers],
        case rpc:call(Node, ets, select, Arguments, 3000) of
            '$end_of_table' ->
                false;
            {Publishers, _} when length(Publishers) < MostPublishers ->
                lists:any(MayWaitForReply, lists:usort(Publishers));
            _ ->
                true
        end
    end,

    %% For lists:filtermap: keeps a vhost only if its drops cannot be direct replies.
    JudgeVHost = fun(VHost) ->
        Dropping = [{Channel, Drops}
                    || {ItsVHost, Channel, Drops} <- DropsByChannel, ItsVHost =:= VHost],
        HasReceived = fun({DroppingChannel, _}) ->
            maps:is_key(ConnectionOf(DroppingChannel), ReceivingConnections)
        end,
        %% The requester may be on any member.
        MayWaitOn = fun(Node) -> IsOutOfTime() orelse MayHaveRequester(VHost, Node) end,
        MayBeReplies = Dropping =/= [] andalso
            (lists:any(HasReceived, Dropping) orelse lists:any(MayWaitOn, [node() | nodes()])),
        DropsOfOpenChannels = lists:sum([Drops || {_, Drops} <- Dropping]),
        AllOpen = DropsOfOpenChannels >= proplists:get_value(VHost, DropsByVHost, 0),
        case MayBeReplies of
            true -> false;
            false -> {true, {VHost, AllOpen}}
        end
    end,
    VHostsWithDrops = lists:usort([element(1, Row) || Row <- DropsByChannel ++ DropsByVHost]),
    Send(without_replies, lists:filtermap(JudgeVHost, VHostsWithDrops))
end
