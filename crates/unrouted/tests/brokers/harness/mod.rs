//! What the broker tests share: brokers, clients, and the flags that point a command at a node.

pub(crate) mod admin;
mod broker;
mod client;
mod commands;
pub(crate) mod fixture;
mod flags;
mod journal;
mod prometheus;
pub(crate) mod raw_client;
mod version;

pub(crate) use broker::TestBroker;
pub(crate) use client::{TestClient, field_table};
pub(crate) use commands::{check, check_every_way, kill_topic_binding, repair_all, save_snapshot};
pub(crate) use flags::{
    Flags, amqp, api, ctl, declared_only, dist, every_api, from_file, prometheus_plugin,
};
pub(crate) use journal::TestJournal;
pub(crate) use prometheus::Prometheus;
pub(crate) use version::{RabbitVersion, on_versions};
