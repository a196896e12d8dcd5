//! A fix must keep what the topology was meant to do.
