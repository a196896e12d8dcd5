//! Whether a user may publish with a key (`rabbit_auth_backend_internal:check_topic_access`).
//!
//! The broker checks only the exchange that the client publishes to. A user without a topic
//! permission for that exchange may use every key.
//!
//! A *topic permission* is a regular expression for the routing keys of one user on one exchange.
//! It can hold the *variables* `{username}`, `{vhost}` and `{client_id}`, which the broker fills in
//! before it matches.

use super::address::replace;
use super::pattern::{self, also_allowing, quoted};
use super::permissions::{CHECK_BY_HAND, CheckedPermissions};
use crate::analysis::explain::hints::HintCause;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::analysis::explain::{ClientProtocol, Details, Question};
use crate::model::name::Name;
use crate::model::permissions::TopicPermission;
use crate::model::snapshot::Snapshot;
use crate::model::topology::ExchangeType;
use crate::model::version::{Release, release};

const CLIENT_ID: &[u8] = b"{client_id}";
/// From this release, the value of a variable is matched literally.
const ESCAPES_VARIABLES: Release = (4, 2, 4);
/// From this release, the keys in `CC` and `BCC` are checked too.
const CHECKS_EVERY_KEY: Release = (4, 0, 3);

/// What the variables in a pattern stand for.
struct Variables<'v> {
    user: &'v [u8],
    vhost: &'v [u8],
    is_mqtt: bool,
    client_id: Option<&'v [u8]>,
    release: Option<Release>,
}

#[derive(Clone, Copy, PartialEq)]
enum KeyAccess {
    Allowed,
    Refused,
    DependsOnClientId,
    DependsOnVersion,
    CannotEvaluate,
}

/// Adds the topic permission to `checked`, as allowed, refused or in doubt. Adds nothing if the
/// broker does not check keys on this exchange.
pub(super) fn check(
    snapshot: &Snapshot,
    prepared: &PreparedVhost<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
    checked: &mut CheckedPermissions,
) {
    let exchange = Name::from(question.message.exchange);
    let vhost = prepared.topology();
    let is_mqtt = matches!(details.address, Some((ClientProtocol::Mqtt, _)));
    // The key is checked only on a topic exchange, but for MQTT on every type. `kind` is `None` if
    // the type was not read.
    let kind = vhost
        .exchange(&exchange)
        .and_then(|declared| declared.kind());
    let is_other_type = kind.is_some_and(|kind| kind != ExchangeType::Topic);
    if (is_other_type && !is_mqtt) || !prepared.router.may_have_exchange(&exchange) {
        return;
    }
    let Some(permissions) = &vhost.permissions.topics else {
        let advice = "Read the broker with node access or as an administrator, or use a \
                      definitions export that has them.";
        let reason = "the topic permissions were not read".into();
        return checked.doubt("topic", None, reason, advice);
    };
    let user = checked.user.clone();
    let mut permissions = permissions.iter();
    let Some(permission) = permissions.find(|it| it.user == user && it.exchange == exchange) else {
        let summary = format!("no topic permission limits the user's keys on exchange {exchange}");
        return checked.record("topic", Some(true), None, summary);
    };
    let variables = Variables {
        user: &user,
        vhost: question.vhost,
        is_mqtt,
        client_id: details.client_id,
        release: snapshot.rabbitmq_version.as_deref().and_then(release),
    };
    let (key, access) = variables.deciding_key(&permission.write, question);
    if access == KeyAccess::Refused && kind.is_none() && !is_mqtt {
        let reason = format!(
            "the key is refused if {exchange} is a topic exchange, and its type was not read"
        );
        let advice = "Ask the running broker, or use a definitions export that has the exchange.";
        return checked.doubt("topic", Some(&permission.write), reason, advice);
    }
    record(checked, permission, &variables, &key, access);
}

fn record(
    checked: &mut CheckedPermissions,
    permission: &TopicPermission,
    variables: &Variables<'_>,
    key: &Name,
    access: KeyAccess,
) {
    let pattern = Some(&permission.write);
    let shown = format!("the topic pattern {}", variables.show(&permission.write));
    match access {
        KeyAccess::Allowed => {
            let summary = format!("key {key} matches {shown}");
            checked.record("topic", Some(true), pattern, summary);
        }
        KeyAccess::Refused => {
            let summary = format!("key {key} does not match {shown}");
            checked.record("topic", Some(false), pattern, summary);
            let message = format!(
                "User {} may write only {} on exchange {}, and key {key} does not match it. {}",
                checked.user,
                variables.show(&permission.write),
                permission.exchange,
                advice(permission, variables, key)
            );
            checked.refuse(HintCause::TopicPermission, message);
        }
        KeyAccess::DependsOnClientId => {
            let reason = format!("{shown} depends on the MQTT client's id");
            checked.doubt(
                "topic",
                pattern,
                reason,
                "Ask again with that id (--client-id on the \
                command line).",
            );
        }
        KeyAccess::DependsOnVersion => {
            let reason =
                format!("it depends on the broker's version whether {shown} refuses key {key}");
            checked.doubt(
                "topic",
                pattern,
                reason,
                "Ask the running broker, or use a definitions export that names the version.",
            );
        }
        KeyAccess::CannotEvaluate => {
            let reason = format!("unrouted cannot evaluate {shown}");
            checked.doubt("topic", pattern, reason, CHECK_BY_HAND);
        }
    }
}

/// Corrects a pattern that was written for MQTT's slashes. Otherwise it adds only this one key.
fn advice(permission: &TopicPermission, variables: &Variables<'_>, key: &Name) -> String {
    let pattern = &permission.write;
    let dotted = pattern::with_dots(pattern);
    let with_dots = variables.access(&dotted, key);
    if matches!(with_dots, KeyAccess::Allowed | KeyAccess::DependsOnClientId) {
        let mut advice = format!(
            "The pattern is matched against the routing key, which has dots where an MQTT topic \
             has slashes. Change the write pattern to {}.",
            quoted(&dotted)
        );
        if permission.read.contains(&b'/') {
            advice += " The read pattern has a slash too, and may need the same change.";
        }
        return advice;
    }
    let mut advice = String::new();
    if !variables.is_mqtt && has_client_id(pattern) {
        advice += "Only an MQTT client has a {client_id}. ";
    } else if pattern.contains(&b'#') {
        advice += "The pattern is a regular expression, in which `#` is not a wildcard. ";
    }
    format!(
        "{advice}Check the key. If the user should publish with it, change the write pattern to {}.",
        quoted(&also_allowing(pattern, key))
    )
}

impl Variables<'_> {
    /// The first key that is refused, or else one that is in doubt, or else the routing key.
    fn deciding_key(&self, pattern: &[u8], question: &Question<'_>) -> (Name, KeyAccess) {
        let routing_key = question.message.routing_key;
        let mut deciding = (routing_key, self.access(pattern, routing_key));
        // `None` if the version was not read. The keys after the first are those of `CC` and `BCC`.
        let checks_every_key = self.release.map(|release| release >= CHECKS_EVERY_KEY);
        for key in question.message.keys().skip(1) {
            if checks_every_key == Some(false) || deciding.1 == KeyAccess::Refused {
                break;
            }
            match self.access(pattern, key) {
                KeyAccess::Allowed => {}
                KeyAccess::Refused if checks_every_key.is_none() => {
                    deciding = (key, KeyAccess::DependsOnVersion);
                }
                access => deciding = (key, access),
            }
        }
        (deciding.0.into(), deciding.1)
    }

    /// If the version was not read, an old and a new release must give the same answer.
    fn access(&self, pattern: &[u8], key: &[u8]) -> KeyAccess {
        let Some(release) = self.release else {
            let old = self.access_on(pattern, key, (3, 13, 0));
            if old == self.access_on(pattern, key, ESCAPES_VARIABLES) {
                return old;
            }
            return KeyAccess::DependsOnVersion;
        };
        self.access_on(pattern, key, release)
    }

    fn access_on(&self, pattern: &[u8], key: &[u8], release: Release) -> KeyAccess {
        let expanded = self.expand(pattern, release);
        let lacks_client_id = self.is_mqtt && self.client_id.is_none() && has_client_id(pattern);
        // Without the client's id, match with a wildcard in its place. A match then holds only for
        // some ids. No match holds for all ids, except in a negative look-around, which a `!` in
        // the pattern may be.
        let widest = if lacks_client_id {
            replace(&expanded, CLIENT_ID, b"(?s:.*)")
        } else {
            expanded
        };
        match pattern::matches(&widest, key) {
            None => KeyAccess::CannotEvaluate,
            Some(true) if lacks_client_id => KeyAccess::DependsOnClientId,
            Some(false) if lacks_client_id && pattern.contains(&b'!') => {
                KeyAccess::DependsOnClientId
            }
            Some(true) => KeyAccess::Allowed,
            Some(false) => KeyAccess::Refused,
        }
    }

    /// The pattern with its variables filled in. `{client_id}` stays unless an MQTT id is known.
    fn expand(&self, pattern: &[u8], release: Release) -> Vec<u8> {
        let mut values: Vec<(&[u8], &[u8])> =
            vec![(b"{username}", self.user), (b"{vhost}", self.vhost)];
        if self.is_mqtt
            && let Some(client_id) = self.client_id
        {
            values.insert(0, (CLIENT_ID, client_id));
        }
        let mut expanded = pattern.to_vec();
        for (variable, value) in values {
            expanded = if release >= ESCAPES_VARIABLES {
                replace(&expanded, variable, &pattern::literal(value))
            } else {
                replace(&expanded, variable, value)
            };
        }
        expanded
    }

    /// The pattern in quotes, and what its variables make of it.
    fn show(&self, pattern: &[u8]) -> String {
        let expanded = self.expand(pattern, self.release.unwrap_or(ESCAPES_VARIABLES));
        if expanded == pattern {
            return quoted(pattern);
        }
        format!("{} (here {})", quoted(pattern), quoted(&expanded))
    }
}

fn has_client_id(pattern: &[u8]) -> bool {
    let mut windows = pattern.windows(CLIENT_ID.len());
    windows.any(|window| window == CLIENT_ID)
}
