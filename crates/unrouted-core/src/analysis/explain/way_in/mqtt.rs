//! MQTT topics and filters as routing keys, and back (`rabbit_mqtt_util`, 3.10 to 4.3).

use super::address::{Client, Translated, as_strings, plugin_is_off, replace, without};
use super::obstacle::Obstacle;
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::protocols::ProtocolSettings;
use crate::model::value::Table;

/// What stands for the dot in a Sparkplug version, such as `spBv1.0`, so that it is one word.
const SPARKPLUG_DOT: &[u8] = b"___";

pub(super) fn translate(client: &Client<'_>, headers: &Table) -> Result<Translated, Obstacle> {
    let mut notes = Vec::new();
    // The outer `None` means that the settings were not read, and the inner that the plugin is off.
    let exchange = match client.settings.map(|settings| &settings.mqtt) {
        Some(Some(mqtt)) => mqtt.exchange.clone(),
        Some(None) => return Err(plugin_is_off("rabbitmq_mqtt")),
        None => {
            notes.push(
                "The setting mqtt.exchange was not read, so its default is assumed. Node access \
                 reads it."
                    .to_owned(),
            );
            "amq.topic".into()
        }
    };
    let mut topic = client.address.to_vec();
    if uses_sparkplug(client.settings) {
        topic = respell_sparkplug_version(&topic, b".", SPARKPLUG_DOT);
    }
    if topic.contains(&b'.') {
        notes.push("A dot in the topic separates words, just as a slash does.".into());
    }
    if topic.len() > MAX_NAME_BYTES {
        notes.push(format!(
            "The key is longer than the {MAX_NAME_BYTES} bytes of AMQP 0-9-1. The broker routes \
             it, but closes the connection of an AMQP 0-9-1 consumer that gets the message. If \
             there are such consumers, use a shorter topic."
        ));
    }
    let mut surprise = None;
    if topic.contains(&b'+') || topic.contains(&b'#') {
        surprise = Some(
            "The topic has `+` or `#`, which are wildcards only in a subscription. Most clients \
             refuse to publish to such a topic, and the broker takes them as plain text. Publish \
             to one complete topic."
                .to_owned(),
        );
    }
    Ok(Translated {
        exchange,
        key: replace(&replace(&topic, b"/", b"."), b"+", b"*").into(),
        // The user properties of MQTT 5 are matched as headers, but give no further keys.
        headers: as_strings(&without(headers, &["CC", "BCC"])),
        notes,
        surprise,
        ..Translated::default()
    })
}

/// A routing key or a binding key in MQTT's notation.
pub(super) fn to_topic(settings: Option<&ProtocolSettings>, key: &[u8]) -> Name {
    let topic = replace(&replace(key, b".", b"/"), b"*", b"+");
    if uses_sparkplug(settings) {
        return respell_sparkplug_version(&topic, SPARKPLUG_DOT, b".").into();
    }
    topic.into()
}

fn uses_sparkplug(settings: Option<&ProtocolSettings>) -> bool {
    let mqtt = settings.and_then(|settings| settings.mqtt.as_ref());
    mqtt.is_some_and(|mqtt| mqtt.sparkplug)
}

/// Replaces `from` in a first level such as `spBv1.0`, if another level follows it.
fn respell_sparkplug_version(topic: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let Some(end) = topic.iter().position(|byte| *byte == b'/') else {
        return topic.to_vec();
    };
    let (level, rest) = topic.split_at(end);
    let version = level.strip_prefix(b"spAv").or(level.strip_prefix(b"spBv"));
    let is_version = version.is_some_and(|version| {
        let major = version.iter().take_while(|byte| byte.is_ascii_digit());
        let (major, after) = version.split_at(major.count());
        let minor = after.strip_prefix(from).unwrap_or_default();
        !major.is_empty() && !minor.is_empty() && minor.iter().all(u8::is_ascii_digit)
    });
    if is_version {
        [&replace(level, from, to)[..], rest].concat()
    } else {
        topic.to_vec()
    }
}
