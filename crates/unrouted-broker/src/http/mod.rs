//! HTTP to the management API and to the Prometheus plugin.

mod address;
mod session;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

pub use address::Api;
pub(crate) use session::{ApiReply, ApiSession};

/// A name as one segment of a URL's path.
pub(crate) fn segment(name: &[u8]) -> String {
    percent_encode(name, NON_ALPHANUMERIC).to_string()
}
