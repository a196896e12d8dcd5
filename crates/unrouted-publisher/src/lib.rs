//! Publishes to RabbitMQ, and tells the truth about each message.
//!
//! Confirms and `mandatory` are always on, and every message ends in exactly one [`Outcome`]. A broker answers an
//! unroutable message with a return and then an *ack*, so a publisher that looks only at confirms takes it for a
//! success. This one pairs each return with its own publish, also among identical messages.
//!
//! ```no_run
//! use unrouted_publisher::{Message, Options, Outcome, Publisher};
//!
//! # async fn example() -> Result<(), unrouted_publisher::Error> {
//! let publisher = Publisher::connect(Options::new("amqp://guest:guest@localhost:5672/%2f")?).await?;
//! match publisher.publish(Message::new("orders", "order.created", "{}").persistent()).await? {
//!     Outcome::Confirmed => println!("the broker accepted it"),
//!     other => println!("{other}"),
//! }
//! publisher.close().await;
//! # Ok(()) }
//! ```
//!
//! There are three styles, each with a program in `examples/`: [`Publisher::publish`] waits for each message,
//! [`Publisher::batches`] waits for a batch at a time, and [`Publisher::send`] keeps a bounded window in flight.
//!
//! The publisher reconnects by itself. It never sends a message twice: what was in flight when a connection went
//! is [`Outcome::Unknown`], and only the application can know whether a duplicate is worse than a loss.

#![warn(missing_docs)]

mod batches;
mod driver;
mod error;
mod ledger;
mod message;
mod options;
mod outcome;
mod publisher;
mod ticket;
#[doc(hidden)]
pub mod wire;

pub use batches::Batches;
pub use error::Error;
pub use message::{Field, Message, Properties};
pub use options::Options;
pub use outcome::{Failure, Outcome};
pub use publisher::{Publisher, Receipt, Status};
/// The version of rustls whose configuration [`Options::tls`] takes.
pub use tokio_rustls::rustls;

/// The header that ties a return to its publish. See [`Options::untouched`].
pub const SEQUENCE_HEADER: &str = "x-unrouted-sequence";
