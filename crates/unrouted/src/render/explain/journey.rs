//! Writes where the message goes on to from its first queues.

use std::io::{self, Write};

use unrouted_core::explain::Explanation;

pub(super) fn write(_out: &mut dyn Write, _explanation: &Explanation) -> io::Result<()> {
    Ok(())
}
