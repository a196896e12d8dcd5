//! AMQP, for publishing and binding.

mod address;
mod listeners;
pub(crate) mod properties;
mod values;

pub use address::Amqp;
pub(crate) use listeners::Overview;
pub(crate) use values::{fields, table};
