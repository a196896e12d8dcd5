%% Removes passwords from the definitions of shovels and upstreams, so that none leaves the node.
%%
%% Defines: WithoutSecrets(Uri) and Clean(Definition).

%% Leaves the scheme, the host, the port, the path, and the `hostname` that names an AMQP 1.0 vhost.
%% A login becomes `_:_`, so that the client can still tell when a password has run into the path.
WithoutSecrets = fun(Uri) ->
    try
        [Start | Query] = binary:split(unicode:characters_to_binary(Uri), <<"?">>),
        Options = lists:append([binary:split(Part, <<"&">>, [global]) || Part <- Query]),
        Hostname = [[$?, Option] || <<"hostname=", _/binary>> = Option <- Options],
        iolist_to_binary([re:replace(Start, "://[^/]*@", "://_:_@") | Hostname])
    catch _:_ -> <<>>
    end
end,
UriFields = [<<"uri">>, <<"src-uri">>, <<"dest-uri">>],
Clean = fun
    Loop(Map) when is_map(Map) ->
        maps:from_list(Loop(maps:to_list(Map)));
    Loop(Items) when is_list(Items) ->
        lists:map(Loop, Items);
    Loop({Field, FieldValue}) ->
        case lists:member(Field, UriFields) of
            true when is_list(FieldValue) -> {Field, lists:map(WithoutSecrets, FieldValue)};
            true -> {Field, WithoutSecrets(FieldValue)};
            false -> {Field, FieldValue}
        end;
    Loop(Other) ->
        Other
end
