//! Publishes to RabbitMQ, and reports what the broker did with each message.
//!
//! Confirms and `mandatory` are always on, and every message gets exactly one [`Outcome`]. A broker
//! answers an unroutable message with a return and then an *ack*, so a publisher that looks only at
//! confirms takes it for a success. This publisher matches each return to its publish, even among
//! identical messages.
//!
//! ```no_run
//! use unrouted_publisher::{Message, Options, Outcome, Publisher};
//!
//! # async fn example() -> Result<(), unrouted_publisher::Error> {
//! let options = Options::new("amqp://guest:guest@localhost:5672/%2f")?;
//! let publisher = Publisher::connect(options).await?;
//! let message = Message::new("orders", "order.created", "{}").persistent();
//! match publisher.publish(message).await? {
//!     Outcome::Confirmed => println!("the broker accepted it"),
//!     other => println!("{other}"),
//! }
//! publisher.close().await;
//! # Ok(()) }
//! ```
//!
//! There are three ways to publish, and `examples/` has a program for each:
//!
//! - [`Publisher::publish`] waits for each message.
//! - [`Publisher::batches`] waits for one batch at a time.
//! - [`Publisher::send`] keeps a limited number of messages in flight.
//!
//! The publisher reconnects by itself, but it never sends a message twice. A message that was in
//! flight when the connection was lost gets [`Outcome::Unknown`]. Only the application can know
//! whether a duplicate is worse than a loss.

#![warn(missing_docs)]

mod batches;
mod driver;
mod error;
mod ledger;
mod message;
mod options;
mod outcome;
mod publisher;
mod status;
mod ticket;
#[doc(hidden)]
pub mod wire;

pub use batches::Batches;
pub use error::Error;
pub use message::{Field, Message, Properties, SEQUENCE_HEADER};
pub use options::Options;
pub use outcome::{Failure, Outcome};
pub use publisher::{Publisher, Receipt};
pub use status::Status;
/// The version of rustls whose configuration [`Options::tls`] takes.
pub use tokio_rustls::rustls;
