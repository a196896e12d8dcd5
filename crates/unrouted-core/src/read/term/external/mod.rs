//! Erlang's external term format, in which nodes send terms to each other.
//!
//! The crates that exist for this format copy every atom and binary, trust the lengths that the
//! input claims, and panic on some tags. This decoder borrows from its input, and allocates no more
//! than the size of the input justifies.

mod decode;
mod encode;
mod tag;
#[cfg(test)]
mod tests;

pub use decode::{DecodeError, decode_prefix, inflate};
