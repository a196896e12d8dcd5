//! An error and its causes as one line.

use unrouted_broker::gate::GateError;
use unrouted_core::import::ImportError;

use crate::passwords;

/// Like anyhow's `{:#}`, but it ends at an error of our libraries. Their messages already hold the
/// words of their sources.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        parts.push(cause.to_string());
        let includes_its_sources = cause.is::<unrouted_broker::Error>()
            || cause.is::<GateError>()
            || cause.is::<ImportError>();
        if includes_its_sources {
            break;
        }
    }
    passwords::hide_in(parts.join(": "))
}
