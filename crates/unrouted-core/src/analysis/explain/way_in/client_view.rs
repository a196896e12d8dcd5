//! How a refused or unroutable message looks to the client that published it.

use crate::analysis::explain::hints::HintCause;
use crate::analysis::explain::{ClientProtocol, Explanation};
use crate::routing::route::Outcome;

/// `protocol` is `None` for AMQP 0-9-1.
pub(super) fn describe(
    protocol: Option<ClientProtocol>,
    explanation: &Explanation,
) -> Option<String> {
    let sentence = match explanation.outcome {
        Outcome::Refused => refusal(protocol, explanation.hints.first()?.kind()?)?,
        Outcome::Unroutable => unroutable(protocol?),
        _ => return None,
    };
    Some(sentence.into())
}

fn refusal(protocol: Option<ClientProtocol>, cause: HintCause) -> Option<&'static str> {
    use ClientProtocol::{Amqp10, Mqtt, Stomp};
    use HintCause::{
        NoVhostPermission, ProtocolOff, TopicPermission, UnknownUser, WritePermission,
    };

    let sentence = match (protocol, cause) {
        (_, ProtocolOff) => "The client cannot connect.",
        (None, UnknownUser) => "The client's login fails with 403 ACCESS_REFUSED.",
        (None, NoVhostPermission) => "The broker closes the connection with 530 NOT_ALLOWED.",
        (None, WritePermission | TopicPermission) => {
            "The broker closes the channel with 403 ACCESS_REFUSED. A publisher that does not \
             wait for confirms notices that only later."
        }
        // The hints for the other refusals of AMQP 0-9-1 name their reply codes themselves.
        (None, _) => return None,
        (Some(Mqtt), UnknownUser | NoVhostPermission) => {
            "The client gets a CONNACK that refuses the connection."
        }
        (Some(Mqtt), _) => {
            "By default, the broker closes the connection. A publish with QoS 0 still looks like \
             a success to the client."
        }
        (Some(Stomp), UnknownUser | NoVhostPermission) => {
            "The client gets an ERROR frame in answer to CONNECT."
        }
        (Some(Stomp), _) => "The client gets an ERROR frame, and no RECEIPT.",
        (Some(Amqp10), UnknownUser | NoVhostPermission) => {
            "The client cannot open a connection with a session."
        }
        (Some(Amqp10), _) => "The broker ends the client's link, session or connection.",
    };
    Some(sentence)
}

fn unroutable(protocol: ClientProtocol) -> &'static str {
    match protocol {
        ClientProtocol::Mqtt => {
            "The broker drops the message, and the client sees a success. Only an MQTT 5 client \
             that publishes with QoS 1 is told, by the reason code \"no matching subscribers\"."
        }
        ClientProtocol::Stomp => {
            "The broker drops the message without an error, and sends a RECEIPT if one is asked \
             for."
        }
        ClientProtocol::Amqp10 => {
            "The broker settles the message as released. A client that sends it pre-settled, and \
             so asks for no outcome, is not told."
        }
    }
}
