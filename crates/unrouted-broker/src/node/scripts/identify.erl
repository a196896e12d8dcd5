%% Says which cluster this node is in. Changes nothing.
%%
%% Given: what prelude.erl defines.
%% Sends: `cluster_name`, and `cluster_id`, which is not a binary if the cluster has no id.

Send(cluster_name, rabbit_nodes:cluster_name()),
%% rabbit_nodes:persistent_cluster_id() is avoided, because it stores an id where there is none.
Send(cluster_id, rabbit_runtime_parameters:value_global(internal_cluster_id))
