//! The state of a publisher's connection.

/// The state of the connection. [`Publisher::status`](crate::Publisher::status) reports it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// Messages are being sent.
    Connected,
    /// The broker has stopped reading, for this reason, such as "low on memory". New messages wait.
    Blocked(String),
    /// The connection was lost or cannot be made, for this reason. New messages wait.
    Reconnecting(String),
    /// Every message has its outcome, and the connection is closed.
    Closed,
}
