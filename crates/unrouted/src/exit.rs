//! Exit codes, and what is said on stderr when a command cannot run.

use std::io::Write;
use std::process::ExitCode;

use crate::render::{BAD, BOLD, paint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Well = 0,
    Fault = 1,
    CouldNotRun = 2,
    /// No fault was found, but something could not be read or decided.
    Incomplete = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub(crate) fn report(error: &anyhow::Error) -> Exit {
    let mut stderr = anstream::stderr();
    let _ = writeln!(stderr, "{} {error:#}", paint(BAD, "error:"));
    if let Some(error) = error.downcast_ref::<unrouted_broker::Error>() {
        let _ = writeln!(stderr, "{} {}", paint(BOLD, "  try:"), error.advice());
    }
    Exit::CouldNotRun
}
