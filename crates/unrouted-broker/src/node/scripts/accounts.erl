%% Reads the users, their permissions, and the settings of MQTT, STOMP and AMQP 1.0. Changes
%% nothing, and sends no password hash.
%%
%% Given: what prelude.erl defines.
%% Sends: from the entry node only  `users`, `permissions`, `topic_permissions`, `auth_backends`,
%%                                  `protocols`
%%        What could not be read is the atom `unread`.

%% Mnesia's tables are read directly: the broker's own functions take a lock on every node, and
%% would wait for a frozen one.
SendRows = fun(Tag, ListFunction, Fields, MnesiaTable, MatchSpec) ->
    SendList(Tag, fun
        () when OnKhepri ->
            [list_to_tuple([proplists:get_value(Field, Object) || Field <- Fields])
             || Object <- rabbit_auth_backend_internal:ListFunction()];
        () ->
            ets:select(MnesiaTable, MatchSpec)
    end)
end,

%% A backend is one module, or {Authenticator, Authorisers}.
Authorisers = fun() ->
    lists:flatten([case Backend of
                       {_, Modules} -> Modules;
                       Module -> Module
                   end || Backend <- application:get_env(rabbit, auth_backends, [])])
end,

SettingsOf = fun(Plugin, Defaults) ->
    case IsPluginOn(Plugin) of
        true ->
            maps:map(fun(Key, Default) -> application:get_env(Plugin, Key, Default) end, Defaults);
        false ->
            off
    end
end,
%% A deprecated feature is refused once its flag is enabled. Asking whether it is permitted would
%% put a warning in the broker's log.
Protocols = fun() ->
    HasNativeAmqp10 = Series >= [4, 0],
    RefusesV1 = HasNativeAmqp10 andalso
        rabbit_feature_flags:is_enabled(amqp_address_v1, non_blocking) =:= true,
    #{mqtt => SettingsOf(rabbitmq_mqtt,
                         #{exchange => <<"amq.topic">>, vhost => <<"/">>, sparkplug => false}),
      stomp => SettingsOf(rabbitmq_stomp,
                          #{default_topic_exchange => <<"amq.topic">>, default_vhost => <<"/">>}),
      amqp10 => HasNativeAmqp10 orelse
          %% This plugin starts no process, so IsPluginOn does not see it.
          lists:keymember(rabbitmq_amqp1_0, 1, application:which_applications()),
      amqp10_v1 => not RefusesV1,
      amqp10_converts =>
          application:get_env(rabbitmq_amqp1_0, convert_app_props_to_amqp091_headers, false)}
end,

IsEntry andalso begin
    %% A user's record starts with {internal_user, Name, Hash, Tags}.
    SendRows(users, list_users, [user, tags], rabbit_user,
             [{'$1', [], [{{{element, 2, '$1'}, {element, 4, '$1'}}}]}]),
    SendRows(permissions, list_permissions, [vhost, user, configure, write, read],
             rabbit_user_permission,
             [{{'_', {user_vhost, '$2', '$1'}, {permission, '$3', '$4', '$5'}}, [],
               [{{'$1', '$2', '$3', '$4', '$5'}}]}]),
    SendRows(topic_permissions, list_topic_permissions, [vhost, user, exchange, write, read],
             rabbit_topic_permission,
             [{{'_', {'_', {user_vhost, '$2', '$1'}, '$3'}, {permission, '_', '$4', '$5'}}, [],
               [{{'$1', '$2', '$3', '$4', '$5'}}]}]),
    SendList(auth_backends, Authorisers),
    Send(protocols, try Protocols() catch _:_ -> unread end)
end
