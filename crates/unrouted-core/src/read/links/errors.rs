//! Says in plain words why a shovel or a federation link has stopped.
//!
//! The broker's error is an Erlang term, which can hold a URI with its password. So it is only
//! searched for known causes. Nothing is taken from it but the names of a queue, an exchange, a
//! vhost or an argument.

use crate::model::links::LinkStatus;
use crate::model::name::Name;

/// Words of the broker's error, with what they mean. The first that occurs counts.
const CAUSES: &[(&[&str], &str)] = &[
    (
        &["auth_failure", "auth_failure_likely", "sasl_auth_failure"],
        "the broker refused its user name or password",
    ),
    (
        &["not_allowed", "NOT_ALLOWED"],
        "its vhost does not exist, or its user has no permission for that vhost",
    ),
    (
        &["access_refused", "ACCESS_REFUSED"],
        "the broker refused its user",
    ),
    (&["econnrefused"], "the connection was refused"),
    (&["nxdomain"], "its host name was not found"),
    (
        &["ehostunreach", "enetunreach"],
        "its host cannot be reached",
    ),
    (&["tls_alert"], "the TLS handshake failed"),
    (
        &["RESOURCE_LOCKED"],
        "its queue is exclusive to another connection",
    ),
    (
        &["not_found", "NOT_FOUND"],
        "its queue or exchange does not exist, or is down",
    ),
    (
        &["basic_cancel"],
        "the queue that it consumed was deleted, or went down",
    ),
    (
        &["CONNECTION_FORCED"],
        "the broker closed its connection, on shutdown or at an operator's request",
    ),
    (&["heartbeat_timeout"], NO_HEARTBEAT),
    (&["etimedout", "timeout"], "the connection timed out"),
    (
        &["socket_closed_unexpectedly", "econnreset", "closed"],
        "the other side closed the connection",
    ),
];

const NO_HEARTBEAT: &str = "the other side stopped sending heartbeats";

/// What a shovel says in words of its own, with what it means.
const SHOVEL_PHRASES: &[(&str, &str)] = &[
    ("connect to source", "it cannot connect to its source"),
    (
        "connect to destination",
        "it cannot connect to its destination",
    ),
    ("source connection", "it lost the connection to its source"),
    (
        "destination connection",
        "it lost the connection to its destination",
    ),
    ("heartbeat timeout", NO_HEARTBEAT),
    (
        "needed a restart",
        "it stopped on an error that only the broker's log shows, such as a missing exchange or \
         permission",
    ),
];

/// The status of a link, from the broker's word for its `state`. A shovel that is held back by its
/// destination is in the state `flow` or `blocked`, and still runs. Any state that is not named
/// here counts as down.
pub(crate) fn status(state: &[u8], error: &str) -> LinkStatus {
    match state {
        b"running" | b"flow" | b"blocked" => LinkStatus::Running,
        b"starting" => LinkStatus::Starting,
        _ => LinkStatus::Down {
            error: in_words(error),
        },
    }
}

/// The cause of an error, in our words. The most exact description is tried first: one that names a
/// queue or an exchange, then a known word, and then a phrase of the shovel plugin.
fn in_words(error: &str) -> String {
    if let Some(about_object) = about_an_object(error) {
        return about_object;
    }
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let words: Vec<&str> = error.split(is_separator).collect();
    for (marks, cause) in CAUSES {
        if marks.iter().any(|mark| words.contains(mark)) {
            return (*cause).into();
        }
    }
    for (phrase, cause) in SHOVEL_PHRASES {
        if error.contains(phrase) {
            return (*cause).into();
        }
    }
    "it has stopped, and only the broker's log says why".into()
}

/// The cause, if the error is about a queue or an exchange that is missing, forbidden, or declared
/// differently. The broker's replies name an object as `queue 'q' in vhost 'v'`.
fn about_an_object(error: &str) -> Option<String> {
    for kind in ["queue", "exchange"] {
        let object_after = |start: &str| {
            let (_, rest) = error.split_once(&format!("{start} {kind} '"))?;
            let (name, rest) = rest.split_once("' in vhost '")?;
            let (vhost, _) = rest.split_once('\'')?;
            Some(format!(
                "{kind} {} in vhost {}",
                Name::from(name),
                Name::from(vhost)
            ))
        };
        if let Some(object) = object_after("no") {
            return Some(format!("there is no {object}"));
        }
        if let Some(object) = object_after("access to")
            && error.contains("ACCESS_REFUSED")
        {
            return Some(format!("its user has no permission for {object}"));
        }
        // This matches `inequivalent arg 'durable' for queue 'q' in vhost 'v'`.
        if let Some(object) = object_after("' for")
            && let Some((_, rest)) = error.split_once("inequivalent arg '")
            && let Some((argument, _)) = rest.split_once('\'')
        {
            let argument = Name::from(argument);
            return Some(format!(
                "it declares {object}, which exists with another value of {argument}"
            ));
        }
    }
    None
}

/// Replaces `known` with `reported` if that is better: running, then down, then any other status.
/// Several nodes can report one link, because a node that no longer runs it can keep an old report,
/// and a static shovel runs on every node.
pub(crate) fn best_of(known: &mut LinkStatus, reported: LinkStatus) {
    let rank = |status: &LinkStatus| match status {
        LinkStatus::Running => 2,
        LinkStatus::Down { .. } => 1,
        _ => 0,
    };
    if rank(&reported) > rank(known) {
        *known = reported;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_named_by_its_cause_and_never_quoted() {
        for (error, expected) in [
            (
                r#"{server_initiated_close,404,<<"NOT_FOUND - no exchange 'x' in vhost '/'">>}"#,
                r#"there is no exchange "x" in vhost "/""#,
            ),
            (
                "ACCESS_REFUSED - read access to queue 'q' in vhost 'v' refused for user 'hunter2'",
                r#"its user has no permission for queue "q" in vhost "v""#,
            ),
            (
                "PRECONDITION_FAILED - inequivalent arg 'durable' for queue 'q' in vhost 'v': x",
                r#"it declares queue "q" in vhost "v", which exists with another value of "durable""#,
            ),
            (
                r#"{econnrefused,"amqp://u:hunter2@host",{connection_timeout,5}}"#,
                "the connection was refused",
            ),
            (
                r#""failed to connect to destination""#,
                "it cannot connect to its destination",
            ),
            (
                r#"{unable_to_parse_uri,"amqp://u:hunter2@"}"#,
                "it has stopped, and only the broker's log says why",
            ),
        ] {
            assert_eq!(in_words(error), expected);
        }
    }
}
