//! Writes how a routed message can still be lost, and what to look at next.

use std::io::{self, Write};

use unrouted_core::explain::Explanation;

pub(super) fn write(_out: &mut dyn Write, _explanation: &Explanation) -> io::Result<()> {
    Ok(())
}
