//! The state of a publisher's connection.

/// The state of the connection. [`Publisher::status`](crate::Publisher::status) reports it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// Messages are being sent.
    Connected,
    /// The broker has stopped reading from the connection, and new messages wait. The text is the
    /// broker's reason, such as "low on memory".
    Blocked(String),
    /// The publisher is trying to connect again, and new messages wait. The text says why the
    /// connection was lost, or why the last attempt failed.
    Reconnecting(String),
    /// Every message has its outcome, and the connection is closed.
    Closed,
}
