//! Writes how the client's address is translated, and what the user's permissions allow.

use std::io::{self, Write};

use unrouted_core::explain::Explanation;

pub(super) fn write(_out: &mut dyn Write, _explanation: &Explanation) -> io::Result<()> {
    Ok(())
}
