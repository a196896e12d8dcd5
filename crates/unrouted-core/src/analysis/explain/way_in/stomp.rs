//! What a STOMP frame SEND publishes (`rabbit_stomp_processor`, 3.13 to 4.3).

use super::address::{Client, QueueUse, Translated, as_strings, plugin_is_off, without};
use super::destination::{self, NAME_IS_MISSING, ParsedDestination};
use super::obstacle::Obstacle;
use crate::model::name::Name;
use crate::model::value::Table;
use crate::routing::route::Message;

/// These headers become properties of the message, so no binding sees them.
const PROPERTY_HEADERS: [&str; 13] = [
    "amqp-message-id",
    "app-id",
    "content-encoding",
    "content-type",
    "correlation-id",
    "destination",
    "expiration",
    "persistent",
    "priority",
    "reply-to",
    "timestamp",
    "type",
    "user-id",
];

/// Ten years (`check_expiry` in `rabbit_misc`).
const MAX_EXPIRATION_MS: u64 = 315_360_000_000;

pub(super) fn translate(client: &Client<'_>, given: &Table) -> Result<Translated, Obstacle> {
    if client.settings.is_some_and(|it| it.stomp.is_none()) {
        return Err(plugin_is_off("rabbitmq_stomp"));
    }
    let parsed = destination::parse(client.address).map_err(|why| client.invalid(&why))?;
    let mut translated = Translated::default();
    match parsed {
        ParsedDestination::Exchange { name, key } => {
            translated.exchange = name;
            translated.key = key;
        }
        ParsedDestination::Topic(key) => {
            translated.exchange = "amq.topic".into();
            translated.key = key;
        }
        ParsedDestination::Queue(name) if !name.is_empty() => {
            translated.key = name;
            translated.queue_use = QueueUse::DeclaresFromHeaders;
        }
        ParsedDestination::Queue(_) | ParsedDestination::UnnamedQueue => {
            return Err(client.invalid(NAME_IS_MISSING));
        }
        ParsedDestination::ExistingQueue(name) | ParsedDestination::ReplyQueue(name) => {
            translated.key = name;
        }
    }
    // The setting also redirects a destination that names `amq.topic` itself.
    if translated.exchange == *"amq.topic" {
        translated.exchange = topic_exchange(client);
        translated.notes.extend(topic_exchange_note(client));
    }
    translated.surprise = destination::undecoded_escape([&translated.exchange, &translated.key]);
    add_headers(given, &mut translated);
    Ok(translated)
}

pub(super) fn destination_for(client: &Client<'_>, message: &Message<'_>) -> Name {
    destination::write(message, &topic_exchange(client))
}

fn topic_exchange(client: &Client<'_>) -> Name {
    match client.settings.and_then(|settings| settings.stomp.as_ref()) {
        Some(stomp) => stomp.topic_exchange.clone(),
        None => "amq.topic".into(),
    }
}

fn topic_exchange_note(client: &Client<'_>) -> Option<String> {
    let setting = "The setting stomp.default_topic_exchange";
    if client.settings.is_none() {
        return Some(format!(
            "{setting} was not read, so its default is assumed. Node access reads it."
        ));
    }
    let exchange = topic_exchange(client);
    if exchange == *"amq.topic" {
        return None;
    }
    Some(format!(
        "{setting} sends this message to exchange {exchange} instead of \"amq.topic\"."
    ))
}

fn add_headers(given: &Table, translated: &mut Translated) {
    let strings = as_strings(given);
    if strings != *given {
        let note = "STOMP sends every header as a string, so a header never equals a number or a \
                    boolean in a binding. Use strings in headers bindings.";
        translated.notes.push(note.into());
    }
    read_numbers(&strings, translated);
    translated.headers = without(&strings, &PROPERTY_HEADERS);
    for name in PROPERTY_HEADERS {
        if strings.get(name).is_some() {
            translated.notes.push(format!(
                "The STOMP header {name} becomes a property of the message, which no binding \
                 sees. To route by its value, also send it in a header with another name."
            ));
        }
    }
    translated.frame_headers = strings;
}

/// Reads the headers that must be numbers. The broker answers any other value with ERROR.
fn read_numbers(headers: &Table, translated: &mut Translated) {
    let value_of = |name: &str| headers.get(name)?.as_text();
    let mut refuse = |name: &str, value: &Name, wanted: &str| {
        translated.invalid_headers.push(format!(
            "The STOMP header {name} is {value}, but the broker accepts only {wanted}. Correct the \
             value, or leave the header out."
        ));
    };
    for name in ["priority", "timestamp"] {
        if let Some(value) = value_of(name)
            && !is_integer(value.lossy().trim_matches(' '))
        {
            refuse(name, value, "a whole number");
        }
    }
    let Some(value) = value_of("expiration") else {
        return;
    };
    let number = value.lossy().parse::<i64>().ok();
    match number.and_then(|number| u64::try_from(number).ok()) {
        Some(ms) if ms <= MAX_EXPIRATION_MS => translated.expiration = Some(ms),
        _ => {
            let wanted = "a whole number of milliseconds, from 0 to ten years";
            refuse("expiration", value, wanted);
        }
    }
}

/// Erlang's integers have no largest value, so this does not parse the text.
fn is_integer(text: &str) -> bool {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}
