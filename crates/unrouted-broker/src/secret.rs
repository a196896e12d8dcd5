//! Passwords, tokens and Erlang cookies, kept out of logs and error messages.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

/// Reads the current value of a secret that expires.
type Renewal = dyn Fn() -> Option<String> + Send + Sync + RefUnwindSafe;

/// A password, token or cookie. It does not show in `Debug` output.
#[derive(Clone)]
pub struct Secret {
    latest: Arc<Mutex<String>>,
    renewal: Option<Arc<Renewal>>,
}

impl Secret {
    /// For a secret that expires: `read` is called before each use. When it gives `None`, the last
    /// known secret is used.
    #[must_use]
    pub fn renewed_by(
        self,
        read: impl Fn() -> Option<String> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self {
            renewal: Some(Arc::new(read)),
            ..Self::from(self.reveal())
        }
    }

    pub(crate) fn reveal(&self) -> String {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(renewed) = self.renewal.as_ref().and_then(|read| read()) {
            *latest = renewed;
        }
        latest.clone()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self {
            latest: Arc::new(Mutex::new(text)),
            renewal: None,
        }
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.reveal() == other.reveal()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_secret_is_used_and_outlasts_a_failed_read() {
        // The three reads fail, give "second", and fail again.
        let reads = Mutex::new(vec![None, Some("second".to_owned()), None]);
        let secret = Secret::from("first".to_owned())
            .renewed_by(move || reads.lock().unwrap().pop().flatten());
        assert_eq!(secret.reveal(), "first");
        assert_eq!(secret.reveal(), "second");
        assert_eq!(secret.clone().reveal(), "second");
    }
}
