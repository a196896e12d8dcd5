//! What a user can add to a question: who publishes, by which protocol, and with what expiration.

/// More about the message of a [`Question`](super::Question). The default adds nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Details<'q> {
    /// The user who publishes. Without one, permissions are not examined.
    pub user: Option<&'q [u8]>,
    /// The address as a client of another protocol writes it. It replaces the question's exchange
    /// and routing key.
    pub address: Option<(ClientProtocol, &'q [u8])>,
    /// The subject of an AMQP 1.0 message, which is the key if an address of version 1 has none.
    pub subject: Option<&'q [u8]>,
    /// The id of an MQTT client, for a topic permission with `{client_id}`.
    pub client_id: Option<&'q [u8]>,
    /// The message's own time to live, in milliseconds.
    pub expiration: Option<u64>,
    /// The vhost of the intended queue, if that is not the vhost of the question.
    pub queue_vhost: Option<&'q [u8]>,
}

/// A protocol whose addresses the broker translates into an exchange and a routing key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ClientProtocol {
    Mqtt,
    Stomp,
    Amqp10,
}
