//! What the target address of an AMQP 1.0 link means (`rabbit_amqp_session`, 4.0 to 4.3, and
//! `rabbit_amqp1_0_incoming_link`, 3.13).
//!
//! Version 2 of the addresses starts with `/exchanges/` or `/queues/`, and came with RabbitMQ 4.0.
//! Everything else is version 1. Before 4.0, a plugin speaks the protocol.
//!
//! A *link* here is AMQP 1.0's word for one sender, and not a shovel or a federation link. A
//! *surprise* is a hint that is shown only if the message misses.

use super::address::{Client, QueueUse, Translated, plugin_is_off, without};
use super::destination::{self, NAME_IS_MISSING, ParsedDestination};
use super::obstacle::Obstacle;
use crate::model::name::Name;
use crate::model::value::{Table, Value};
use crate::routing::route::Message;

pub(super) fn translate(client: &Client<'_>, headers: &Table) -> Result<Translated, Obstacle> {
    if client.settings.is_some_and(|settings| !settings.has_amqp10) {
        return Err(plugin_is_off("rabbitmq_amqp1_0"));
    }
    if client.address.is_empty() {
        return Err(Obstacle::Doubt(
            "The address is empty. A sender without an address needs RabbitMQ 4.0 or later, and \
             names the target in each message's `to` field. Ask again with the value of that \
             field as the address. It must start with /exchanges/ or /queues/."
                .into(),
        ));
    }
    let translated = if is_version_2(client.address) {
        version_2(client)
    } else {
        version_1(client)
    };
    let mut translated = translated.map_err(|why| client.invalid(&why))?;
    if uses_plugin(client) && translated.key.is_empty() && client.subject.is_none() {
        return Err(Obstacle::Doubt(
            "The address has no key, so the broker takes the message's subject as the key. Ask \
             again with that subject (--subject on the command line). Before RabbitMQ 4.0, a \
             message that has properties but no subject ends its session with an internal error."
                .into(),
        ));
    }
    if client.release.is_none() {
        let note = "The broker's version was not read, so RabbitMQ 4.2 is assumed. Other \
                    versions accept other addresses, so ask the running broker if its version \
                    differs.";
        translated.notes.push(note.into());
    }
    add_headers(client, headers, &mut translated);
    Ok(translated)
}

/// The address for a message, in the version that the client uses.
pub(super) fn address_for(client: &Client<'_>, message: &Message<'_>) -> Name {
    if is_version_2(client.address) {
        write_version_2(message)
    } else {
        destination::write(message, b"amq.topic")
    }
}

fn is_version_2(address: &[u8]) -> bool {
    address.starts_with(b"/exchanges/") || address.starts_with(b"/queues/")
}

/// Whether the broker is known to be older than 4.0.
fn uses_plugin(client: &Client<'_>) -> bool {
    client.release.is_some_and(|release| release < (4, 0, 0))
}

/// The error is one or more sentences that end with advice.
fn version_2(client: &Client<'_>) -> Result<Translated, String> {
    if uses_plugin(client) {
        return Err(
            "An address that starts with /exchanges/ or /queues/ needs RabbitMQ 4.0 or later. \
             Write /exchange/NAME/KEY or /amq/queue/NAME."
                .into(),
        );
    }
    let mut translated = Translated::default();
    let parts: Vec<&[u8]> = client.address.split(|byte| *byte == b'/').collect();
    // The address starts with a slash, so the first part is empty.
    match parts[1..] {
        [b"queues", b""] => return Err(NAME_IS_MISSING.into()),
        [b"queues", name] => {
            translated.key = decode(name)?;
            translated.queue_use = QueueUse::Requires;
        }
        [b"exchanges", b"" | b"amq.default", ..] => {
            return Err(
                "An /exchanges/ address cannot name the default exchange. Write \
                        /queues/NAME to publish to a queue."
                    .into(),
            );
        }
        [b"exchanges", name] => translated.exchange = decode(name)?,
        [b"exchanges", name, key] => {
            translated.exchange = decode(name)?;
            translated.key = decode(key)?;
        }
        _ => {
            return Err(
                "It has too many slashes. Write a slash inside a name or a key as %2F.".into(),
            );
        }
    }
    if translated.key.is_empty() && client.subject.is_some() {
        translated.surprise = Some(
            "The key is empty, because an /exchanges/ address never takes it from the subject. \
             Put the key into the address: /exchanges/NAME/KEY."
                .into(),
        );
    }
    Ok(translated)
}

fn version_1(client: &Client<'_>) -> Result<Translated, String> {
    let address = as_the_broker_reads_it(client)?;
    let mut translated = Translated::default();
    match destination::parse(&address) {
        Ok(parsed) => set_target(client, parsed, &mut translated)?,
        Err(why) if uses_plugin(client) => return Err(why),
        Err(why) => {
            return Err(format!(
                "{why} Or use the newer address format: /exchanges/NAME/KEY or /queues/NAME."
            ));
        }
    }
    translated.surprise = destination::undecoded_escape([&translated.exchange, &translated.key]);
    if translated.key.is_empty() {
        take_key_from_subject(client, &mut translated);
    } else if address != client.address {
        // The conversion to Latin-1 has changed the address.
        translated.surprise = Some(NOT_ASCII.into());
    }
    if let Some(reason) = why_version_1_is_denied(client) {
        let address = write_version_2(&translated.message());
        return Err(format!("{reason} Write {address}."));
    }
    Ok(translated)
}

const NOT_ASCII: &str = "Before RabbitMQ 4.0, the broker converts an address to Latin-1, so \
                         characters outside ASCII change or are refused. If the key has any, \
                         write /exchange/NAME without the key, and put the key into the \
                         message's subject.";

/// The address in Latin-1 before 4.0, and unchanged from then on.
fn as_the_broker_reads_it(client: &Client<'_>) -> Result<Vec<u8>, String> {
    if !uses_plugin(client) {
        return Ok(client.address.to_vec());
    }
    let text = String::from_utf8_lossy(client.address);
    let latin_1: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
    latin_1.map_err(|_| NOT_ASCII.into())
}

fn set_target(
    client: &Client<'_>,
    parsed: ParsedDestination,
    translated: &mut Translated,
) -> Result<(), String> {
    match parsed {
        ParsedDestination::Exchange { name, key } => {
            translated.exchange = name;
            translated.key = key;
        }
        ParsedDestination::Topic(key) => {
            translated.exchange = "amq.topic".into();
            translated.key = key;
        }
        // The exchange and key stay empty. The caller then takes the subject as the queue's name.
        ParsedDestination::UnnamedQueue => {}
        ParsedDestination::Queue(name) => {
            translated.key = name;
            translated.queue_use = if uses_plugin(client) {
                QueueUse::DeclaresPlain
            } else {
                QueueUse::DeclaresIfMissing
            };
        }
        ParsedDestination::ExistingQueue(name) => {
            translated.key = name;
            translated.queue_use = QueueUse::Requires;
        }
        ParsedDestination::ReplyQueue(name) if uses_plugin(client) => translated.key = name,
        ParsedDestination::ReplyQueue(_) => {
            return Err(
                "From RabbitMQ 4.0, only STOMP has /reply-queue/. Write /queues/NAME.".into(),
            );
        }
    }
    Ok(())
}

fn take_key_from_subject(client: &Client<'_>, translated: &mut Translated) {
    let rule = "The address has no key, so the broker takes the message's subject as the key.";
    if let Some(subject) = client.subject {
        translated.key = subject.into();
        translated.notes.push(rule.into());
    } else {
        translated.surprise = Some(format!(
            "{rule} No subject was given, so the key is empty. If the message has a subject, ask \
             again with it (--subject on the command line)."
        ));
        let note = "The address has no key, so the subject is the key. No subject was given, so \
                    the empty key is assumed.";
        translated.notes.push(note.into());
    }
}

/// `None` if the broker accepts version 1. Its setting decides if that was read, and otherwise the
/// default of its release.
fn why_version_1_is_denied(client: &Client<'_>) -> Option<&'static str> {
    if uses_plugin(client) {
        return None;
    }
    match client.settings {
        Some(settings) if settings.permits_amqp10_v1_addresses => None,
        Some(_) => Some(
            "The address has the old format (version 1), which this broker does not \
                         permit.",
        ),
        None if client.release >= Some((4, 3, 0)) => Some(
            "The address has the old format (version 1), which RabbitMQ refuses from 4.3 unless \
             deprecated_features.permit.amqp_address_v1 is set. That setting was not read.",
        ),
        None => None,
    }
}

/// The given headers stand for the message's application properties, and `x-cc` for the annotation.
fn add_headers(client: &Client<'_>, given: &Table, translated: &mut Translated) {
    if uses_plugin(client) {
        let converts = client
            .settings
            .is_some_and(|it| it.amqp10_converts_properties);
        if converts {
            translated.headers = without(given, &["x-cc"]);
        } else if !given.is_empty() {
            translated.notes.push(
                "Before RabbitMQ 4.0, bindings see application properties only if \
                 amqp1_0.convert_app_props_to_amqp091_headers is on. The answer assumes that it \
                 is off, and ignores the given headers. To route by them, make sure that it is \
                 on in rabbitmq.conf."
                    .into(),
            );
        }
        return;
    }
    translated.headers = without(given, &["CC", "BCC", "x-cc"]);
    // `BCC` adds keys as `x-cc` does, and no headers binding sees it. `x-cc` counts from 4.1, and
    // if the version is not known.
    if let Some(keys @ Value::Array(_)) = given.get("x-cc")
        && client.release.is_none_or(|release| release >= (4, 1, 0))
    {
        translated.headers = translated.headers.with("BCC", keys.clone());
    }
}

fn write_version_2(message: &Message<'_>) -> Name {
    let exchange = encode(message.exchange);
    let key = encode(message.routing_key);
    if exchange.is_empty() {
        format!("/queues/{key}").into()
    } else if key.is_empty() {
        format!("/exchanges/{exchange}").into()
    } else {
        format!("/exchanges/{exchange}/{key}").into()
    }
}

/// The characters that may stand unescaped in a segment of a URI's path.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!$&'()*+,-.:;=@_~".contains(&byte)
}

fn encode(name: &[u8]) -> String {
    let mut encoded = String::new();
    for &byte in name {
        if is_plain(byte) {
            encoded.push(byte.into());
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}

/// The broker is strict: it refuses a character that should have been escaped.
fn decode(segment: &[u8]) -> Result<Name, String> {
    let mut decoded = Vec::new();
    let mut rest = segment;
    while let Some((&byte, after)) = rest.split_first() {
        if is_plain(byte) {
            decoded.push(byte);
            rest = after;
        } else if byte == b'%'
            && let Some(escaped) = hex_byte(after)
        {
            decoded.push(escaped);
            rest = &after[2..];
        } else {
            return Err(format!(
                "Names and keys must be percent-encoded, and {} is not. Encoded, it is \"{}\".",
                Name::from(segment),
                encode(segment)
            ));
        }
    }
    Ok(decoded.into())
}

/// The byte that the first two characters spell in hexadecimal.
fn hex_byte(text: &[u8]) -> Option<u8> {
    let digit = |index: usize| char::from(*text.get(index)?).to_digit(16);
    u8::try_from(digit(0)? * 16 + digit(1)?).ok()
}
