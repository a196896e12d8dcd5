%% Evaluates Erlang expressions for erl_call.
%%
%% Given: Encoded, the text of the expressions in Base64.
%% Returns: the word `value` or `failure`, a space, and the printed term, all in Base64. erl_call
%% prints other terms in its own way, and shortens binaries.

Answer = try
    {ok, Tokens, _} = erl_scan:string(unicode:characters_to_list(base64:decode(Encoded))),
    {ok, Expressions} = erl_parse:parse_exprs(Tokens),
    erl_eval:exprs(Expressions, erl_eval:new_bindings())
of
    {value, {error, _} = Error, _} -> io_lib:format("failure ~tp", [Error]);
    {value, Value, _} -> io_lib:format("value ~tp", [Value])
catch
    Class:Reason -> io_lib:format("failure ~tp", [{Class, Reason}])
end,
base64:encode_to_string(unicode:characters_to_binary(Answer)).
