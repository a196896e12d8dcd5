//! All of `unrouted`'s contact with RabbitMQ: Erlang distribution, rabbitmqctl, the management API
//! and AMQP.
//!
//! A [`Broker`] is read with [`Broker::snapshot`]. The only way to change one is a [`gate::Gate`].

mod account;
mod amqp;
mod broker;
mod clock;
mod collect;
mod database;
mod error;
pub mod gate;
pub mod history;
mod http;
pub mod journal;
mod login;
mod node;
mod progress;
mod secret;
mod tls;

pub use account::Rights;
pub use amqp::Amqp;
pub use broker::Broker;
pub use collect::Poll;
#[doc(hidden)]
pub use collect::QueueConsumer;
pub use error::{Error, ErrorKind};
pub use http::Api;
pub use login::Login;
pub use node::{Ctl, Dist, NodeAccess};
pub use progress::{Observer, Progress, Stage};
pub use secret::Secret;
pub use tls::Tls;
