%% Takes steps through the broker's own functions, the same ones that AMQP's bind and unbind use.
%% It writes no table itself. A step that cannot be taken throws, and no later step is taken.
%%
%% A bridge is a temporary exchange that carries a binding's messages while a repair removes and
%% adds that binding. A link is a binding from the repaired exchange (the source) to its bridge. An
%% anchor is a binding that only ties a bridge without links to its source.
%%
%% Given: what prelude.erl defines. Request is {User, Steps}; the clauses of TakeStep list the
%%        steps. A binding is RabbitMQ's record {binding, Source, Key, Destination, Arguments}.
%%        In place of Steps, {jobs, [Steps]} holds several lists, and a failure ends only its own.
%% Sends: `taken` after every hundred steps, `job_outcomes` for {jobs, _}, `bridges` for the step
%%        list_bridges, and `stopped` for list_stopped.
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
%% A node's drop counters outlast a repair. So each node gets a note in its memory, from which a
%% later check learns that a dead binding may have caused them. counters.erl reads the notes.
NoteRepair = fun(Source) ->
    NoteOn = fun(Member) ->
        Call = fun(Function, Value) ->
            rpc:call(Member, application, Function, [unrouted, repaired_exchanges, Value], 2000)
        end,
        Noted = Call(get_env, []),
        is_list(Noted) andalso Call(set_env, lists:sublist([Source | Noted -- [Source]], 1000))
    end,
    lists:foreach(NoteOn, [node() | nodes()])
end,
%% Whether RabbitMQ certainly does not run on a member. One that is not connected may only be cut
%% off, and to dial it could change a partition. So its host's epmd is asked, which lists the Erlang
%% nodes that run there. Without an answer, the member may be running.
IsStopped = fun(Member) ->
    case lists:member(Member, nodes()) of
        true ->
            rpc:call(Member, rabbit, is_running, [], 2000) =:= false;
        false ->
            [ShortName, Host] = string:split(atom_to_list(Member), "@"),
            case rpc:call(node(), net_adm, names, [Host], 2000) of
                {ok, Registered} -> not lists:keymember(ShortName, 1, Registered);
                _ -> false
            end
    end
end,

TakeStep = fun
    ({list_stopped, Members}) ->
        Send(stopped, lists:filter(IsStopped, Members));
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
    %% The copy is made again after the unbind, in case a client declared the queue anew meanwhile.
    ({move_to_bridge, Binding, Copy}) ->
        IsListed(Binding) andalso begin
            ChangeUnlessGone(add, Copy),
            ChangeUnlessGone(remove, Binding),
            ChangeUnlessGone(add, Copy)
        end;
    ({copy_from_bridge, Binding, Copy}) ->
        IsListed(Copy) andalso ChangeUnlessGone(add, Binding);
    %% Drops the copies of bindings that a client has removed. While the bridge has a mark, a repair
    %% may have removed them, and the copies are all that is left of them.
    ({release, Source, Bridge}) ->
        OnBridge = rabbit_binding:list_for_source(Bridge),
        Marks = [Key || {binding, _, Key, _, Arguments} <- OnBridge,
                        lists:keymember(<<"x-unrouted-unbinding">>, 1, Arguments)],
        Listed = [setelement(2, Original, Bridge)
                  || Original <- rabbit_binding:list_for_source(Source)],
        [ChangeUnlessGone(remove, Copy) || Marks =:= [],
                                           {binding, _, _, Destination, _} = Copy
                                               <- OnBridge -- Listed,
                                           Destination =/= Bridge];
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
    %% Unlinks a bridge, once the source has every binding that the bridge carries. It must be the
    %% last of its steps, and FinishRetiring then deletes the bridge.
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
        NoteRepair(Source),
        {unlinked, Bridge}
end,
TakeAndCount = fun(Step, {Number, _}) ->
    %% Sending something tells the relay that the job is alive.
    Number rem 100 =:= 0 andalso Send(taken, Number),
    {Number + 1, TakeStep(Step)}
end,
%% Returns what the last step returns.
TakeList = fun(List) -> element(2, lists:foldl(TakeAndCount, {1, ok}, List)) end,
%% A message that has just passed a link must still find the bridge.
AwaitMessages = fun(Results) ->
    [] =/= [Bridge || {unlinked, Bridge} <- Results] andalso timer:sleep(500)
end,
FinishRetiring = fun
    ({unlinked, Bridge}) -> DeleteBridge(Bridge), done;
    ({failed, _} = Failure) -> Failure;
    (_) -> done
end,
Attempt = fun(Work, Argument) ->
    try
        Work(Argument)
    catch
        throw:Thrown -> {failed, Thrown};
        Class:Reason -> {failed, {Class, Reason}}
    end
end,
%% Once the client has gone, no further job begins, but the unlinked bridges are still deleted.
TakeJob = fun
    (_, [{failed, abandoned} = Gone | _] = Earlier) ->
        [Gone | Earlier];
    (List, Earlier) ->
        [Attempt(fun(_) -> Send(taken, 0), TakeList(List) end, none) | Earlier]
end,
TakeAllSteps = fun() ->
    case Steps of
        {jobs, Lists} ->
            Results = lists:reverse(lists:foldl(TakeJob, [], Lists)),
            AwaitMessages(Results),
            Outcomes = [Attempt(FinishRetiring, Result) || Result <- Results],
            lists:member({failed, abandoned}, Outcomes) andalso throw(abandoned),
            Send(job_outcomes, Outcomes);
        _ ->
            Result = TakeList(Steps),
            AwaitMessages([Result]),
            FinishRetiring(Result)
    end
end,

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
    [{list_stopped, _}] -> TakeAllSteps();
    [list_bridges] -> WithLock({unrouted_waiting, self()}, TakeStepsInTurn);
    _ -> WithLock({unrouted_waiting, shared}, TakeStepsInTurn)
end
