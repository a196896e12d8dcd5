//! The grammar that STOMP destinations and AMQP 1.0 addresses of version 1 share
//! (`rabbit_routing_parser`, and `rabbit_routing_util` before 4.0).

use super::address::replace;
use crate::model::name::Name;
use crate::routing::route::Message;

pub(super) enum ParsedDestination {
    /// `/exchange/NAME/KEY`. The key is empty if it is left out.
    Exchange { name: Name, key: Name },
    /// `/topic/KEY`
    Topic(Name),
    /// `/queue/NAME`, or a name without any slash.
    Queue(Name),
    /// `/queue`
    UnnamedQueue,
    /// `/amq/queue/NAME`
    ExistingQueue(Name),
    /// `/reply-queue/NAME`
    ReplyQueue(Name),
}

/// The error is one or more sentences that end with advice.
pub(super) fn parse(text: &[u8]) -> Result<ParsedDestination, String> {
    let parts: Vec<&[u8]> = text.split(|byte| *byte == b'/').collect();
    let parsed = match parts[..] {
        [name] => ParsedDestination::Queue(unescape(name)),
        [b"", b"exchange"] | [b"", b"exchange", b"", ..] => {
            return Err(
                "The exchange's name is missing. Write /exchange/NAME/KEY, or \
                        /amq/queue/NAME for the default exchange."
                    .into(),
            );
        }
        [b"", b"exchange", name] => exchange(name, b""),
        [b"", b"exchange", name, key] => exchange(name, key),
        [b"", b"queue"] => ParsedDestination::UnnamedQueue,
        [b"", b"topic"]
        | [b"", b"amq", b"queue"]
        | [b"", b"topic" | b"queue", b""]
        | [b"", b"amq", b"queue", b""] => return Err(NAME_IS_MISSING.into()),
        [b"", b"topic", key] => ParsedDestination::Topic(unescape(key)),
        [b"", b"queue", name] => ParsedDestination::Queue(unescape(name)),
        [b"", b"amq", b"queue", name] => ParsedDestination::ExistingQueue(unescape(name)),
        [b"", b"reply-queue", b""] => return Err(NAME_IS_MISSING.into()),
        // Only here may a name have plain slashes.
        [b"", b"reply-queue", _, ..] => {
            ParsedDestination::ReplyQueue(unescape(&parts[2..].join(&b'/')))
        }
        [b"", b"exchange" | b"topic" | b"queue", ..] | [b"", b"amq", b"queue", ..] => {
            return Err(
                "It has too many slashes. Separate the words of a key with dots, and \
                        write a slash inside a name or a key as %2F."
                    .into(),
            );
        }
        [b"", b"temp-queue", ..] => {
            return Err(
                "A /temp-queue/ name is valid only in the reply-to header of STOMP. Send \
                        a reply to the /reply-queue/ destination that came with the request."
                    .into(),
            );
        }
        _ => {
            return Err(
                "It has a slash, but no known prefix. Write /exchange/NAME/KEY, \
                        /topic/KEY, /queue/NAME or /amq/queue/NAME."
                    .into(),
            );
        }
    };
    Ok(parsed)
}

pub(super) const NAME_IS_MISSING: &str = "The queue's name or the key is missing. Add it.";

/// The destination for a message. `topic_exchange` is the exchange that `/topic/` stands for.
pub(super) fn write(message: &Message<'_>, topic_exchange: &[u8]) -> Name {
    let key = replace(message.routing_key, b"/", b"%2F");
    let exchange = replace(message.exchange, b"/", b"%2F");
    let text = if exchange.is_empty() {
        [b"/amq/queue/", &key[..]].concat()
    } else if key.is_empty() {
        [b"/exchange/", &exchange[..]].concat()
    } else if message.exchange == topic_exchange {
        [b"/topic/", &key[..]].concat()
    } else {
        [b"/exchange/", &exchange[..], b"/", &key[..]].concat()
    };
    text.into()
}

/// A warning, if a name still looks escaped after [`parse`].
pub(super) fn undecoded_escape(names: [&Name; 2]) -> Option<String> {
    let is_escape = |bytes: &[u8]| bytes[0] == b'%' && bytes[1..].iter().all(u8::is_ascii_hexdigit);
    let name = names
        .into_iter()
        .find(|name| name.windows(3).any(is_escape))?;
    Some(format!(
        "The broker takes {name} as it stands, because in this kind of address it decodes only \
         %2F, with a capital F. Write all other characters without an escape."
    ))
}

fn exchange(name: &[u8], key: &[u8]) -> ParsedDestination {
    ParsedDestination::Exchange {
        name: unescape(name),
        key: unescape(key),
    }
}

fn unescape(text: &[u8]) -> Name {
    replace(text, b"%2F", b"/").into()
}
