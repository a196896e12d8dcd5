//! Exit codes, and what is printed on stderr when a command cannot run.

use std::io::Write;
use std::process::ExitCode;

use unrouted_broker::gate::GateError;

use crate::render::{BAD, BOLD, paint};
use crate::{error_advice, error_text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    /// Everything was checked or done, and no fault was found.
    Success = 0,
    Fault = 1,
    CouldNotRun = 2,
    /// No fault was found, but something could not be read or decided.
    Incomplete = 3,
    /// A guard or a rule refused a write.
    Refused = 4,
}

impl Exit {
    pub(crate) fn of(has_fault: bool, is_complete: bool) -> Self {
        if has_fault {
            Self::Fault
        } else if is_complete {
            Self::Success
        } else {
            Self::Incomplete
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Prints the error with its advice, and returns the exit code for it.
pub(crate) fn report(error: &anyhow::Error) -> Exit {
    let mut stderr = anstream::stderr();
    let broker_error = match error.downcast_ref::<GateError>() {
        Some(GateError::Refused(why)) => {
            let label = paint(BAD, "refused:");
            let _ = writeln!(stderr, "{label} {why}. Nothing was changed.");
            return Exit::Refused;
        }
        Some(GateError::Failed(broker_error)) => Some(broker_error),
        // The error is not from the gate, but a read of the broker may have failed.
        _ => error.downcast_ref::<unrouted_broker::Error>(),
    };
    let message = error_text::describe(error);
    let _ = writeln!(stderr, "{} {message}", paint(BAD, "error:"));
    if let Some(broker_error) = broker_error {
        let advice = error_advice::for_error(broker_error);
        let _ = writeln!(stderr, "{} {advice}", paint(BOLD, "  try:"));
    }
    Exit::CouldNotRun
}
