//! Reads a live cluster: turns the pages that the nodes send into a snapshot.
//!
//! `Reading` takes the pages of the first read. `SecondLook` then asks the nodes again about
//! everything that looked wrong. `Counting` takes the pages of a read of the counters alone, and
//! `LinkReading` those of the links alone. `ApiReading` takes replies of the management API.
//! `LinkLooks` compares repeated reads of the states of shovels and federation links.
//!
//! A *page* is one part of a node's answer, as an encoded Erlang term.

pub use crate::analysis::links::LinkLooks;
pub use crate::analysis::second_look::{Batch, SecondLook};
pub use crate::read::api::ApiReading;
pub use crate::read::live::{Counting, LinkReading, LiveError, Reading};
