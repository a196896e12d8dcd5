//! `repair --apply` loses nothing, duplicates nothing, and changes nothing else, while a publisher
//! keeps sending.

mod bridges;
mod every_fault;
mod federation;
mod hosted;
mod interrupted;
mod many_exchanges;
mod outcomes;
mod publisher;
mod steps;
mod traps;
mod unattended;
mod write_lock;
