//! Exit codes, and what is printed on stderr when a command cannot run.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use unrouted_broker::gate::GateError;

use crate::render::{self, BAD, BOLD, paint};
use crate::{error_advice, error_text, passwords};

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

/// Why a command could not run, and what to try.
#[derive(Serialize)]
pub(crate) struct Failure {
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) advice: Option<String>,
}

impl Failure {
    pub(crate) fn of(error: &anyhow::Error) -> Self {
        let broker_error = match error.downcast_ref::<GateError>() {
            Some(GateError::Failed(broker_error)) => Some(broker_error),
            // The error is not from the gate, but a read of the broker may have failed.
            _ => error.downcast_ref::<unrouted_broker::Error>(),
        };
        Self {
            message: error_text::describe(error),
            advice: broker_error.map(error_advice::for_error),
        }
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{} {}", paint(BAD, "error:"), self.message)?;
        match &self.advice {
            Some(advice) => writeln!(out, "{} {advice}", paint(BOLD, "  try:")),
            None => Ok(()),
        }
    }
}

/// Prints an error on stdout too, if a program reads that as JSON.
pub(crate) fn with_json_error(is_json: bool, result: anyhow::Result<Exit>) -> anyhow::Result<Exit> {
    if is_json && let Err(error) = &result {
        let object = json!({"complete": false, "error": Failure::of(error)});
        let _ = render::print_unfiltered(|out| writeln!(out, "{object:#}"));
    }
    result
}

/// Prints what is wrong with the command line, or the help that it asked for.
pub(crate) fn report_usage(error: &clap::Error) -> Exit {
    let text = passwords::hide_in(error.to_string());
    if text == error.to_string() {
        error.exit();
    }
    let _ = write!(anstream::stderr(), "{text}");
    Exit::CouldNotRun
}

/// Prints the error with its advice, and returns the exit code for it.
pub(crate) fn report(error: &anyhow::Error) -> Exit {
    let mut stderr = anstream::stderr();
    if let Some(GateError::Refused(why)) = error.downcast_ref::<GateError>() {
        let label = paint(BAD, "refused:");
        let _ = writeln!(stderr, "{label} {why}. Nothing was changed.");
        return Exit::Refused;
    }
    let _ = Failure::of(error).write(&mut stderr);
    Exit::CouldNotRun
}
