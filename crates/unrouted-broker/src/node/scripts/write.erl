%% Takes steps through the broker's own functions, the same ones that AMQP's bind and unbind use.
%% It writes no table itself. A step that cannot be taken throws, and no later step is taken.
%%
%% A bridge is a temporary exchange that carries a binding's messages while a repair removes and
%% adds that binding. A link is a binding from the repaired exchange (the source) to its bridge. An
%% anchor is a binding that only ties a bridge without links to its source.
%%
%% Given: what prelude.erl defines. Request is {User, Steps}; the clauses of TakeStep list the
%%        steps. A binding is RabbitMQ's record {binding, Source, Key, Destination, Arguments}.
%% Sends: `taken` after every hundred steps, and `bridges` for the step list_bridges.
{User, Steps} = Request,

RequireOk = fun
    (ok) -> ok;
    ({error, {resources_missing, _}}) -> throw(source_or_destination_not_found);
    (Failure) -> throw(Failure)
end,
IsDeclared = fun
    ({resource, _, queue, _} = Queue) -> element(1, rabbit_amqqueue:lookup(Queue)) =:= ok;
    (Exchange) -> element(1, rabbit_exchange:lookup(Exchange)) =:= ok
end,
BindingsBetween = fun rabbit_binding:list_for_source_and_destination/2,

%% Change is `add` or `remove`. A failure is ignored if a client has deleted the destination.
ChangeUnlessGone = fun(Change, {binding, _, _, Destination, _} = Binding) ->
    Result = rabbit_binding:Change(Binding, User),
    Result =:= ok orelse not IsDeclared(Destination) orelse RequireOk(Result)
end,
%% Whether the source binds this key to the destination, with any arguments.
IsKeyBound = fun({binding, Source, Key, Destination, _}) ->
    BoundKeys = [BoundKey || {binding, _, BoundKey, _, _} <- BindingsBetween(Source, Destination)],
    lists:member(Key, BoundKeys)
end,
IsListed = fun({binding, Source, Key, Destination, Arguments}) ->
    Listed = [{ListedKey, lists:sort(ListedArguments)}
              || {binding, _, ListedKey, _, ListedArguments}
                     <- BindingsBetween(Source, Destination)],
    lists:member({Key, lists:sort(Arguments)}, Listed)
end,
DeclareExchange = fun(Name, Type, Durable, AutoDelete, Internal, Arguments) ->
    IsDeclared(Name) orelse
        rabbit_exchange:declare(Name, rabbit_exchange:check_type(Type), Durable, AutoDelete,
                                Internal, Arguments, User)
end,
DeleteBridge = fun(Bridge) ->
    IsDeclared(Bridge) andalso RequireOk(rabbit_exchange:delete(Bridge, false, User))
end,

TakeStep = fun
    ({require_bridge, Bridge}) ->
        IsDeclared(Bridge) orelse throw(another_repair_has_removed_the_bridge);
    ({require_one_of, Bindings}) ->
        lists:any(IsKeyBound, Bindings) orelse
            throw(a_client_or_another_repair_has_changed_the_exchange);
    (list_bridges) ->
        Send(bridges, [Name || {resource, _, _, <<"unrouted.bridge.", _/binary>>} = Name
                                   <- rabbit_exchange:list_names()]);
    ({stop_tracing, VHost}) ->
        RequireOk(rabbit_trace:stop(VHost));
    %% A bridge is durable, not auto-delete, and internal.
    ({declare, Bridge, Type, Arguments}) ->
        DeclareExchange(Bridge, Type, true, false, true, Arguments);
    ({declare_exchange, Name, Type, Durable, AutoDelete, Internal, Arguments}) ->
        DeclareExchange(Name, Type, Durable, AutoDelete, Internal, Arguments);
    ({declare_queue, Name, Durable, AutoDelete, Arguments}) ->
        IsDeclared(Name) orelse
            case rabbit_amqqueue:declare(Name, Durable, AutoDelete, Arguments, none, User) of
                {new, _} -> ok;
                {existing, _} -> ok;
                Refusal -> throw(Refusal)
            end;
    ({bind, Binding}) ->
        RequireOk(rabbit_binding:add(Binding, User));
    ({bind_if_there, Binding}) ->
        ChangeUnlessGone(add, Binding);
    ({unbind, Binding}) ->
        ChangeUnlessGone(remove, Binding);
    %% Removes a route that is not listed. The broker unbinds only what it lists, so it is bound
    %% first. If a client has bound it meanwhile, it stays.
    ({flush, Binding}) ->
        IsListed(Binding) orelse begin
            ChangeUnlessGone(add, Binding),
            ChangeUnlessGone(remove, Binding)
        end;
    ({delete, Exchange, OnlyIfUnused}) ->
        RequireOk(rabbit_exchange:delete(Exchange, OnlyIfUnused, User));
    %% Deletes a bridge that no message can reach.
    ({discard, Source, Bridge}) ->
        IsUnlinked = BindingsBetween(Source, Bridge) =:= [] orelse not IsDeclared(Source),
        IsUnlinked orelse throw(another_repair_has_linked_the_bridge),
        DeleteBridge(Bridge);
    %% Unlinks and deletes a bridge, once the source has every binding that the bridge carries.
    ({retire, Source, Bridge}) ->
        SourceBindings = rabbit_binding:list_for_source(Source),
        Covered = [{binding, Source, Key, Destination, Arguments}
                   || {binding, _, Key, Destination, Arguments}
                          <- rabbit_binding:list_for_source(Bridge),
                      Destination =/= Bridge,
                      not lists:keymember(<<"x-unrouted-anchor">>, 1, Arguments)],
        IsNeeded = Covered -- SourceBindings =/= [] andalso IsDeclared(Source),
        IsNeeded andalso throw(the_bridge_still_covers_a_missing_binding),
        Links = [Link || {binding, _, _, Destination, _} = Link <- SourceBindings,
                         Destination =:= Bridge],
        lists:foreach(fun(Link) -> RequireOk(rabbit_binding:remove(Link, User)) end, Links),
        %% A message that has just passed a link must still find the bridge.
        timer:sleep(500),
        DeleteBridge(Bridge)
end,
TakeAndCount = fun(Step, Number) ->
    TakeStep(Step),
    %% Sending something tells the relay that the job is alive.
    Number rem 100 =:= 0 andalso Send(taken, Number),
    Number + 1
end,
TakeAllSteps = fun() -> lists:foldl(TakeAndCount, 1, Steps) end,

WithLock = fun(Lock, Work) ->
    Retries = 20,
    case global:trans(Lock, Work, [node() | nodes()], Retries) of
        aborted -> throw(another_repair_holds_the_lock);
        _ -> ok
    end
end,
%% When two repairs run at once, one must not remove a bridge between the other's unbind and bind.
TakeStepsInTurn = fun() -> WithLock({unrouted_write, self()}, TakeAllSteps) end,
%% A request that waits for its turn goes on waiting after its client was killed. All such requests
%% share one more lock. list_bridges wants that lock for itself, and so comes after them.
case Steps of
    [list_bridges] -> WithLock({unrouted_waiting, self()}, TakeStepsInTurn);
    _ -> WithLock({unrouted_waiting, shared}, TakeStepsInTurn)
end
