//! `repair --apply` loses nothing, duplicates nothing, and changes nothing else, while a publisher
//! sends without a pause.

mod bridges;
mod every_fault;
mod federation;
mod interrupted;
mod publisher;
mod steps;
mod traps;
