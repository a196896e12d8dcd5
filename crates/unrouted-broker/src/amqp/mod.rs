//! AMQP, for publishing and binding.

mod address;
mod listeners;
mod values;

pub use address::Amqp;
pub(crate) use listeners::Overview;
pub(crate) use values::{fields, table};
