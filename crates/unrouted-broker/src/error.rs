//! Why something could not be done with a broker.

use std::sync::Arc;

use unrouted_core::import::ImportError;
use unrouted_core::live::LiveError;

/// What kind of thing went wrong. A program decides by this, and never by the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An address or a rabbitmqctl command is not valid. Nothing was contacted.
    InvalidAddress,
    ApiUnreachable,
    AmqpUnreachable,
    /// The node's Erlang distribution port, or the epmd that knows it, could not be used.
    DistUnreachable,
    /// The command that runs rabbitmqctl could not start, or failed.
    CtlFailed,
    PrometheusUnreachable,
    /// A connection worked at first, and then broke.
    ConnectionLost,
    TimedOut,
    /// A TLS handshake failed, or a certificate or key could not be loaded.
    Tls,
    LoginRefused,
    CookieRefused,
    /// The login is good, but the account lacks a permission or a tag.
    NotPermitted,
    ReplyTooLarge,
    /// The broker answered, but with a failure or with something that cannot be understood.
    UnexpectedReply,
    /// The addresses lead to different clusters or nodes, or not to the cluster that was expected.
    WrongBroker,
    NoSuchVhost,
    /// An exchange, a queue or a binding is not there.
    NoSuchObject,
    /// The task needs the management API, and its address is not known.
    NeedsApi,
    /// The task needs AMQP, and its address is not known.
    NeedsAmqp,
    /// The task needs AMQP, and the management API does not show its port.
    AmqpPortUnknown,
    /// The task needs Erlang distribution or rabbitmqctl.
    NeedsNodeAccess,
    /// No address that the task can use is known.
    NeedsAddress,
    /// The broker does not answer, and its address does not say which broker it is.
    UnidentifiedBroker,
    /// What was asked for cannot be done on any broker, such as a message that is too large.
    InvalidRequest,
    /// Somebody else has changed, or is using, what the task needs.
    Conflict,
    Interrupted,
    /// A probe or a sample could not switch tracing off again, or could not remove its objects.
    TracingLeftOn,
    /// A write was sent, and failed or did not have its effect.
    WriteFailed,
    Journal,
    History,
    /// The operating system failed, for example to give random numbers.
    System,
}

/// What failed, and what to try. Neither names an option or a form: each program adds its own
/// advice by [`Error::kind`].
///
/// The message is complete by itself, and already holds the words of its source.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    advice: String,
    /// A write was sent and got no answer, so the broker may have carried it out.
    is_unanswered: bool,
    // Callers may rely on an error being unwind safe, which a bare `dyn Error` is not.
    source: Option<Arc<std::panic::AssertUnwindSafe<BoxedSource>>>,
}

type BoxedSource = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    pub(crate) fn new(
        kind: ErrorKind,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            message: message.into(),
            advice: advice.into(),
            is_unanswered: false,
            source: None,
        }
    }

    pub(crate) fn caused_by(self, source: impl Into<BoxedSource>) -> Self {
        Self {
            source: Some(Arc::new(std::panic::AssertUnwindSafe(source.into()))),
            ..self
        }
    }

    /// Marks the failure of a write that the broker may have carried out all the same.
    pub(crate) fn unanswered(self) -> Self {
        Self {
            is_unanswered: true,
            ..self
        }
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.is_unanswered
    }

    pub(crate) fn no_such_vhost(message: impl ToString) -> Self {
        let advice = "Check the name of the vhost.";
        Self::new(ErrorKind::NoSuchVhost, message.to_string(), advice)
    }

    pub(crate) fn no_random_numbers(error: getrandom::Error) -> Self {
        Self::new(
            ErrorKind::System,
            format!("this machine gave no random numbers: {error}"),
            "Check the system's source of random numbers.",
        )
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to try, as complete sentences.
    pub fn advice(&self) -> &str {
        &self.advice
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let source = self.source.as_ref()?;
        Some(source.0.as_ref())
    }
}

impl From<LiveError> for Error {
    fn from(error: LiveError) -> Self {
        let kind = match error {
            LiveError::Silent { .. } => ErrorKind::TimedOut,
            _ => ErrorKind::UnexpectedReply,
        };
        let advice = match error {
            LiveError::Silent { .. } => "Run `unrouted check` to see which node does not answer.",
            LiveError::Entry { .. } => {
                "Look at that node's log. Try again when RabbitMQ is running and answering on it, \
                 or use another node."
            }
            LiveError::Unfinished => {
                "Try again. If you reach the node through a command, check that the command runs \
                 rabbitmqctl and passes on all of its arguments and output."
            }
            _ => "Look at the node's log, and check that the node runs RabbitMQ 3.8 or later.",
        };
        Self::new(kind, error.to_string(), advice).caused_by(error)
    }
}

impl From<ImportError> for Error {
    fn from(error: ImportError) -> Self {
        let advice = "Check that the URL leads to RabbitMQ's management API, and that no proxy \
                      changes its replies.";
        Self::new(ErrorKind::UnexpectedReply, error.to_string(), advice).caused_by(error)
    }
}

/// The innermost cause of a library's error. The outer ones say only that a request failed.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
