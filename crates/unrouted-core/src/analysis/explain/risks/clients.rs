//! Names a client in a sentence, and guesses which clients are replicas of one service.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::clients::{ClientConnection, Consumer};
use crate::model::name::Name;
use crate::model::phrase::list;

/// The characters of the random suffix that Kubernetes gives a pod's name.
const POD_SUFFIX_CHARACTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const POD_SUFFIX_LENGTH: usize = 5;

/// `connection "billing" (user "app", host 10.0.0.7)`, with as much of that as is known.
pub(super) fn describe_connection(connection: &ClientConnection) -> String {
    let mut facts = Vec::new();
    if let Some(user) = &connection.user {
        facts.push(format!("user {user}"));
    }
    if let Some(host) = &connection.host {
        facts.push(format!("host {}", host.bare()));
    }
    let name = match connection.given_name.as_ref().or(connection.name.as_ref()) {
        Some(name) => format!("connection {name}"),
        None => "an unnamed connection".to_owned(),
    };
    if facts.is_empty() {
        name
    } else {
        format!("{name} ({})", facts.join(", "))
    }
}

/// A list of connections, in which those that would read the same stand once.
pub(super) fn describe_connections<'c>(
    connections: impl IntoIterator<Item = &'c ClientConnection>,
) -> String {
    let descriptions: BTreeSet<String> = connections.into_iter().map(describe_connection).collect();
    list(descriptions)
}

/// The connections of these consumers, as a list.
pub(super) fn describe_consumers(consumers: &[&Consumer]) -> String {
    describe_connections(consumers.iter().map(|consumer| &consumer.connection))
}

/// One consumer of each service. Replicas run on different hosts, but have the same user, the same
/// client library, and connection names that differ only in a number or an id.
pub(super) fn one_of_each_service<'c>(consumers: &[&'c Consumer]) -> Vec<&'c Consumer> {
    let mut services = BTreeMap::new();
    for consumer in consumers {
        let connection = &consumer.connection;
        let service = (
            connection.given_name.as_ref().map(stem),
            connection.user.as_ref().map(stem),
            &connection.product,
        );
        services.entry(service).or_insert(*consumer);
    }
    services.into_values().collect()
}

/// The words of a name that its replicas share: those before its host, number or generated id.
fn stem(name: &Name) -> Vec<String> {
    let text = name.lossy().to_lowercase();
    let before_host = text.split('@').next().unwrap_or_default();
    let mut stem = Vec::new();
    for word in before_host.split(|character: char| !character.is_alphanumeric()) {
        if word.is_empty() {
            continue;
        }
        // An id at the start is skipped. Any later id ends the stem.
        if !is_instance_id(word) {
            stem.push(word.trim_end_matches(char::is_numeric).to_owned());
        } else if !stem.is_empty() {
            break;
        }
    }
    stem
}

/// Whether a word is a number, a hash or a pod's suffix. `worker2` and `s3` are not.
fn is_instance_id(word: &str) -> bool {
    let letters = word.trim_end_matches(char::is_numeric);
    let has_inner_digit = letters.contains(char::is_numeric);
    let is_hexadecimal = word.chars().all(|character| character.is_ascii_hexdigit());
    // `letters != word` means that the word ends in a digit, which rules out words like "feed".
    let is_hash = is_hexadecimal && word.len() >= 4 && letters != word;
    let is_pod_suffix = word.len() == POD_SUFFIX_LENGTH
        && word
            .chars()
            .all(|character| POD_SUFFIX_CHARACTERS.contains(character));
    letters.is_empty() || has_inner_digit || is_hash || is_pod_suffix
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_replicas(first: &str, second: &str) -> bool {
        stem(&first.into()) == stem(&second.into())
    }

    #[test]
    fn replicas_differ_only_in_a_number_a_host_or_a_generated_id() {
        for (first, second) in [
            ("worker-1", "worker-2"),
            ("worker1", "Worker12"),
            ("billing-7d9f8c6b5-xkqzp", "billing-5747586974-b2c4d"),
            ("agent-xkqzp", "agent-9fw2m"),
            ("celery@alpha", "celery@beta"),
            (
                "rabbitConnectionFactory#5a1c:0",
                "rabbitConnectionFactory#abc123:7",
            ),
            ("10.0.0.7/mailer", "10.0.0.8/mailer"),
        ] {
            assert!(are_replicas(first, second), "{first} and {second}");
        }
    }

    #[test]
    fn services_differ_in_a_word() {
        for (first, second) in [
            ("metering", "log-shipper"),
            ("shop-billing-1", "shop-mail-1"),
            ("service-a", "service-b"),
            ("s3-uploader", "s3-cleaner"),
            ("10.0.0.7/mailer", "10.0.0.7/indexer"),
        ] {
            assert!(!are_replicas(first, second), "{first} and {second}");
        }
    }
}
