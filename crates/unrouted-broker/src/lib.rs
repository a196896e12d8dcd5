//! All of `unrouted`'s contact with RabbitMQ: Erlang distribution, rabbitmqctl and the management API.

mod account;
mod amqp;
mod collect;
mod database;
mod error;
pub mod gate;
pub mod history;
mod http;
pub mod journal;
mod node;
mod secret;
mod tls;

pub use account::Rights;
pub use amqp::Amqp;
pub use collect::{Broker, Observer, Poll, Progress, Stage};
pub use error::{Error, ErrorKind};
pub use http::{Api, Login};
pub use node::{Ctl, Dist, NodeAccess};
pub use secret::Secret;
pub use tls::Tls;
