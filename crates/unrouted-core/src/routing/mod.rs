//! Where a message goes in one vhost, and what a queue does with it.

pub(crate) mod dead_letter;
pub(crate) mod keyset;
pub(crate) mod links;
pub(crate) mod policy;
pub(crate) mod queue;
pub(crate) mod route;
