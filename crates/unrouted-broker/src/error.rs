use unrouted_core::import::ImportError;
use unrouted_core::live::LiveError;

/// The broker could not be looked at: what failed, and what to try.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    cause: String,
    advice: String,
}

impl Error {
    pub(crate) fn new(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            advice: advice.into(),
        }
    }

    pub fn advice(&self) -> &str {
        &self.advice
    }
}

impl From<LiveError> for Error {
    fn from(error: LiveError) -> Self {
        let advice = match error {
            LiveError::Entry { .. } => "Try again through a member on which RabbitMQ is running.",
            LiveError::Unfinished => {
                "Try again. With --ctl, check that the command runs rabbitmqctl and passes on its arguments and output."
            }
            _ => "Check that the node runs RabbitMQ 3.8 or later.",
        };
        Self::new(error.to_string(), advice)
    }
}

impl From<ImportError> for Error {
    fn from(error: ImportError) -> Self {
        Self::new(
            error.to_string(),
            "Check that the URL leads to RabbitMQ's management API, and that no proxy alters its replies.",
        )
    }
}

/// The innermost cause of a library's error, which is the one that says something.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
