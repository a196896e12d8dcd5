//! Exit codes, and what is said on stderr when a command cannot run.

use std::io::Write;
use std::process::ExitCode;

use unrouted_broker::gate::GateError;

use crate::render::{BAD, BOLD, paint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Well = 0,
    Fault = 1,
    CouldNotRun = 2,
    /// No fault was found, but something could not be read or decided.
    Incomplete = 3,
    Refused = 4,
}

impl Exit {
    pub(crate) fn of(has_fault: bool, is_complete: bool) -> Self {
        match (has_fault, is_complete) {
            (true, _) => Self::Fault,
            (false, true) => Self::Well,
            (false, false) => Self::Incomplete,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub(crate) fn report(error: &anyhow::Error) -> Exit {
    let mut stderr = anstream::stderr();
    let failure = match error.downcast_ref::<GateError>() {
        Some(GateError::Refused(why)) => {
            let _ = writeln!(
                stderr,
                "{} {why}. Nothing was changed.",
                paint(BAD, "refused:")
            );
            return Exit::Refused;
        }
        Some(GateError::Failed(failure)) => Some(failure),
        _ => error.downcast_ref::<unrouted_broker::Error>(),
    };
    let _ = writeln!(
        stderr,
        "{} {}",
        paint(BAD, "error:"),
        crate::error_text::describe(error)
    );
    if let Some(error) = failure {
        let _ = writeln!(stderr, "{} {}", paint(BOLD, "  try:"), error.advice());
    }
    Exit::CouldNotRun
}

/// Ends at Ctrl-C, or when a supervisor asks us to stop.
pub(crate) async fn interruption() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        };
    }
    let _ = tokio::signal::ctrl_c().await;
}

/// Also when the terminal goes. It is not for services, since it undoes `nohup`.
pub(crate) async fn interruption_or_hangup() {
    #[cfg(unix)]
    if let Ok(mut hangup) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()) {
        return tokio::select! { _ = hangup.recv() => {} () = interruption() => {} };
    }
    interruption().await;
}
