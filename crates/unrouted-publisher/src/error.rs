//! The library's error type.

/// Why a publisher could not start, or did not accept a message.
///
/// A message that the publisher has accepted gets an [`Outcome`](crate::Outcome), never an error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URI or an option is not valid.
    #[error("{0}")]
    Options(String),
    /// The network or TLS failed, or the other end does not speak AMQP 0-9-1.
    #[error("{0}")]
    Connection(String),
    /// The broker refused the login, the vhost or a request.
    #[error("the broker answered {reply_code} {reply_text}")]
    #[non_exhaustive]
    Refused {
        /// AMQP's code, such as 403.
        reply_code: u16,
        /// The broker's own words.
        reply_text: String,
    },
    /// AMQP cannot carry the message, so it was not sent.
    #[error("the message cannot be sent: {0}")]
    InvalidMessage(String),
    /// The publisher has been closed, so the message was not sent.
    #[error("the publisher has been closed")]
    Closed,
}

impl Error {
    pub(crate) fn refused(reply_code: u16, reply_text: impl ToString) -> Self {
        Self::Refused {
            reply_code,
            reply_text: reply_text.to_string(),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Connection(error.to_string())
    }
}
