%% Sends what this node calls its cluster, and the cluster's id. Changes nothing.

Send(cluster_name, rabbit_nodes:cluster_name()),
%% rabbit_nodes:persistent_cluster_id() would store an id where there is none.
Send(cluster_id, rabbit_runtime_parameters:value_global(internal_cluster_id))
