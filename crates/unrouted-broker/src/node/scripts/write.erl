%% Takes the steps in Request through the broker's own functions, the ones behind AMQP's bind and unbind.
%% It writes no table itself. It sends `taken` now and then, and `bridges` for the step list_bridges.
{User, Steps} = Request,

Must = fun
    (ok) -> ok;
    ({error, {resources_missing, _}}) -> throw(source_or_destination_not_found);
    (Failure) -> throw(Failure)
end,
IsDeclared = fun
    ({resource, _, queue, _} = Queue) -> element(1, rabbit_amqqueue:lookup(Queue)) =:= ok;
    (Exchange) -> element(1, rabbit_exchange:lookup(Exchange)) =:= ok
end,
IfThere = fun(Call, {binding, _, _, Destination, _} = Binding) ->
    Result = rabbit_binding:Call(Binding, User),
    Result =:= ok orelse not IsDeclared(Destination) orelse Must(Result)
end,
HasKey = fun({binding, Source, Key, Destination, _}) ->
    lists:member(Key, [Own || {binding, _, Own, _, _} <- rabbit_binding:list_for_source_and_destination(Source, Destination)])
end,
Take = fun
    ({require_bridge, Bridge}) ->
        IsDeclared(Bridge) orelse throw(another_repair_has_removed_the_bridge);
    ({require_one_of, Bindings}) ->
        lists:any(HasKey, Bindings) orelse throw(a_client_or_another_repair_has_changed_the_exchange);
    (list_bridges) ->
        Send(bridges, [Name || {resource, _, _, <<"unrouted.bridge.", _/binary>>} = Name <- rabbit_exchange:list_names()]);
    ({stop_tracing, VHost}) ->
        Must(rabbit_trace:stop(VHost));
    ({declare, Bridge, Type, Arguments}) ->
        IsDeclared(Bridge) orelse
            rabbit_exchange:declare(Bridge, rabbit_exchange:check_type(Type), true, false, true, Arguments, User);
    ({declare_exchange, Name, Type, Durable, AutoDelete, Internal, Arguments}) ->
        IsDeclared(Name) orelse
            rabbit_exchange:declare(Name, rabbit_exchange:check_type(Type), Durable, AutoDelete, Internal, Arguments, User);
    ({declare_queue, Name, Durable, AutoDelete, Arguments}) ->
        IsDeclared(Name) orelse case rabbit_amqqueue:declare(Name, Durable, AutoDelete, Arguments, none, User) of
            {Made, _} when Made =:= new; Made =:= existing -> ok;
            Refusal -> throw(Refusal)
        end;
    ({bind, Binding}) ->
        Must(rabbit_binding:add(Binding, User));
    ({bind_if_there, Binding}) ->
        IfThere(add, Binding);
    ({unbind, Binding}) ->
        IfThere(remove, Binding);
    ({flush, {binding, Source, Key, Destination, Arguments} = Binding}) ->
        Listed = [{element(3, Other), lists:sort(element(5, Other))}
            || Other <- rabbit_binding:list_for_source_and_destination(Source, Destination)],
        lists:member({Key, lists:sort(Arguments)}, Listed) orelse [IfThere(Call, Binding) || Call <- [add, remove]];
    ({delete, Exchange, OnlyIfUnused}) ->
        Must(rabbit_exchange:delete(Exchange, OnlyIfUnused, User));
    ({discard, Source, Bridge}) ->
        Links = rabbit_binding:list_for_source_and_destination(Source, Bridge),
        Links =:= [] orelse not IsDeclared(Source) orelse throw(another_repair_has_linked_the_bridge),
        IsDeclared(Bridge) andalso Must(rabbit_exchange:delete(Bridge, false, User));
    ({retire, Source, Bridge}) ->
        Own = rabbit_binding:list_for_source(Source),
        Covered = [{binding, Source, Key, Destination, Arguments}
                   || {binding, _, Key, Destination, Arguments} <- rabbit_binding:list_for_source(Bridge),
                      Destination =/= Bridge, not lists:keymember(<<"x-unrouted-anchor">>, 1, Arguments)],
        Covered -- Own =:= [] orelse not IsDeclared(Source) orelse throw(the_bridge_still_covers_a_missing_binding),
        [Must(rabbit_binding:remove(Link, User)) || Link <- Own, element(4, Link) =:= Bridge],
        %% A message that has just taken a link must still find the bridge.
        timer:sleep(500),
        IsDeclared(Bridge) andalso Must(rabbit_exchange:delete(Bridge, false, User))
end,
TakeAll = fun() ->
    lists:foldl(fun(Step, Taken) ->
        Take(Step),
        %% Tells the relay that the job is alive.
        Taken rem 100 =:= 0 andalso Send(taken, Taken),
        Taken + 1
    end, 1, Steps)
end,

WithLock = fun(Lock, Work) ->
    global:trans(Lock, Work, [node() | nodes()], 20) =:= aborted andalso throw(another_repair_holds_the_lock)
end,
%% Of two repairs at once, one must not remove a bridge between the other's unbind and bind.
InTurn = fun() -> WithLock({unrouted_write, self()}, TakeAll) end,
%% A request that waits for its turn outlives a run that is killed. All such requests share one more lock, so
%% list_bridges, which wants that lock alone, comes after them.
case Steps of
    [list_bridges] -> WithLock({unrouted_waiting, self()}, InTurn);
    _ -> WithLock({unrouted_waiting, shared}, InTurn)
end
