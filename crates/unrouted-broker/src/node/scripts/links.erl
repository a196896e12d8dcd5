%% Reads shovels and federation, and their state on this node. Changes nothing.
%%
%% Their URIs and errors hold passwords, which are removed here so that none leaves the node. A
%% definition is the value of a runtime parameter. A static shovel is one in the config file.
%%
%% Given: what prelude.erl and secrets.erl define.
%% Sends: from the entry node only  `link_vhosts`, `link_parameters`
%%        from every node           `link_plugins`, `listeners`, `static_shovels`, `shovel_states`,
%%                                  `federation_states`
%%        A list that could not be read is the atom `unread`.

Get = fun proplists:get_value/2,
GetOr = fun proplists:get_value/3,

%%% Definitions

%% Mnesia's table is read directly: the broker's own functions take a lock on every node, and would
%% wait for a frozen one.
Parameters = fun
    (Component) when OnKhepri ->
        [{Get(vhost, Parameter), Get(name, Parameter), Get(value, Parameter)}
         || Parameter <- rabbit_runtime_parameters:list_component(Component)];
    (Component) ->
        ets:select(rabbit_runtime_parameters,
                   [{{'_', {'$1', Component, '$2'}, '$3'}, [], [{{'$1', '$2', '$3'}}]}])
end,
IsEntry andalso begin
    Send(link_vhosts, rabbit_vhost:list_names()),
    SendList(link_parameters, fun() ->
        [{VHost, Component, Name, Clean(Value)}
         || Component <- [<<"shovel">>, <<"federation-upstream">>, <<"federation-upstream-set">>],
            {VHost, Name, Value} <- Parameters(Component)]
    end)
end,

%%% Static shovels, as the definitions of dynamic ones (rabbit_shovel_config)

%% A shovel with a nameless queue consumes what its one `queue.bind` brings.
SourceFields = fun(Source) ->
    Declarations = GetOr(declarations, Source, []),
    Bindings = [Binding || {'queue.bind', Binding} <- Declarations],
    case {Get(queue, Source), Bindings} of
        {<<>>, [Only]} ->
            [{<<"src-exchange">>, Get(exchange, Only)},
             {<<"src-exchange-key">>, Get(routing_key, Only)}];
        {<<>>, _} ->
            [];
        {Queue, _} ->
            [{<<"src-queue">>, Queue},
             {<<"src-predeclared">>, not proplists:is_defined('queue.declare', Declarations)},
             {<<"src-address">>, Get(source_address, Source)}]
    end
end,
DestinationFields = fun(Destination) ->
    Publish = GetOr(publish_fields, Destination, []),
    Properties = GetOr(publish_properties, Destination, []),
    [{<<"dest-exchange">>, GetOr(exchange, Publish, Get(dest_exchange, Destination))},
     {<<"dest-exchange-key">>, GetOr(routing_key, Publish, Get(dest_routing_key, Destination))},
     {<<"dest-publish-properties">>, [{<<"headers">>, Get(headers, Properties)},
                                      {<<"expiration">>, Get(expiration, Properties)}]},
     {<<"dest-address">>, Get(target_address, Destination)}]
end,
Uris = fun(End) ->
    lists:map(WithoutSecrets, GetOr(uris, End, GetOr(brokers, End, [Get(broker, End)])))
end,
StaticDefinition = fun(Config) ->
    %% The form from before 3.7 has most settings outside the two ends, and another default.
    {From, To, DefaultAckMode} = case proplists:is_defined(source, Config) of
        true -> {Get(source, Config), Get(destination, Config), no_ack};
        false -> {Get(sources, Config) ++ Config, Get(destinations, Config) ++ Config, on_confirm}
    end,
    AckModes = #{on_confirm => <<"on-confirm">>, on_publish => <<"on-publish">>,
                 no_ack => <<"no-ack">>},
    [{<<"ack-mode">>, maps:get(GetOr(ack_mode, Config, DefaultAckMode), AckModes)},
     {<<"src-delete-after">>, Get(delete_after, From)},
     {<<"src-protocol">>, Get(protocol, From)}, {<<"src-uri">>, Uris(From)},
     {<<"dest-protocol">>, Get(protocol, To)}, {<<"dest-uri">>, Uris(To)}]
        ++ SourceFields(From) ++ DestinationFields(To)
end,
SendList(static_shovels, fun() ->
    [{Name, try StaticDefinition(Config) catch _:_ -> undefined end}
     || {Name, Config} <- application:get_env(rabbitmq_shovel, shovels, [])]
end),

%%% State

%% From 4.2, exchanges and queues have a federation plugin each.
HasShovels = IsPluginOn(rabbitmq_shovel),
FederatesExchanges = lists:any(IsPluginOn, [rabbitmq_federation, rabbitmq_exchange_federation]),
FederatesQueues = lists:any(IsPluginOn, [rabbitmq_federation, rabbitmq_queue_federation]),
Send(link_plugins, #{shovel => HasShovels, exchange_federation => FederatesExchanges,
                     queue_federation => FederatesQueues}),

%% A row is {listener, Node, Protocol, Host, IpAddress, Port, Options}.
SendList(listeners, fun() ->
    [element(6, Listener) || Listener <- rabbit_networking:node_listeners(node()),
                             lists:member(element(3, Listener), [amqp, 'amqp/ssl'])]
end),

%% An error can hold a link's whole configuration. Only its atoms are kept, and the replies of a
%% broker, such as <<"NOT_FOUND - no queue ...">>.
PartsOfError = fun
    Parts(Atom) when is_atom(Atom) ->
        [Atom];
    Parts(Text) when is_binary(Text) ->
        [Text || re:run(Text, "^([A-Z_]{8,} - |no (queue|exchange) ')") =/= nomatch];
    Parts(Tuple) when is_tuple(Tuple) ->
        Parts(tuple_to_list(Tuple));
    Parts([Head | Tail]) ->
        Parts(Head) ++ Parts(Tail);
    Parts(_) ->
        []
end,
%% A shovel describes some failures in a few words of its own.
DescribeError = fun(Error) ->
    case is_list(Error) andalso io_lib:printable_latin1_list(Error) of
        true -> [Error];
        false -> lists:sublist(PartsOfError(Error), 50)
    end
end,

%% The plugins' own functions would wait for ever.
StatesFrom = fun
    (Server, true) -> gen_server:call(Server, status, 2000);
    (_, false) -> []
end,
%% A status starts with {Name, Type, Info}. A dynamic shovel's name is {VHost, Name}.
SendList(shovel_states, fun() ->
    [case element(3, Status) of
         {terminated, Reason} -> {element(1, Status), terminated, DescribeError(Reason)};
         {State, _} -> {element(1, Status), State, []};
         State -> {element(1, Status), State, []}
     end || Status <- StatesFrom(rabbit_shovel_status, HasShovels)]
end),
SendList(federation_states, fun() ->
    [begin
         Kind = Get(type, Link),
         UpstreamObject = GetOr(upstream_exchange, Link, Get(upstream_queue, Link)),
         {{resource, Get(vhost, Link), Kind, Get(Kind, Link)}, Get(upstream, Link), UpstreamObject,
          Get(status, Link), DescribeError(GetOr(error, Link, []))}
     end || Link <- StatesFrom(rabbit_federation_status, FederatesExchanges or FederatesQueues)]
end)
