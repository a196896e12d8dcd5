//! Tests the binary against real RabbitMQ nodes. What a real publish reaches is the truth.
//!
//! A test that needs a certain version has it in its name, so that a machine without that version
//! can leave the test out. `harness/broker.rs` explains which tests may share a broker.

mod access;
mod all_connections;
mod batches;
mod catch;
mod changes;
mod console;
mod coverage;
mod deployment;
mod erlang;
mod examples;
mod faults;
mod following;
mod frameworks;
mod guards;
mod harness;
mod healthy;
mod identity;
mod imports;
mod journeys;
mod lab;
mod link_findings;
mod link_reading;
mod link_topology;
mod losses;
mod mishaps;
mod outages;
mod outputs;
mod partition;
mod probe;
mod proofs;
mod publish;
mod queues;
mod read_scope;
mod removals;
mod repair;
mod replay;
mod replies;
mod restart;
mod risks;
mod routing;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod two_clusters;
mod upgrade;
mod watch;
mod way_in;
