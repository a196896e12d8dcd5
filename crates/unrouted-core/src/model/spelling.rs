//! Whether one name looks like a slip for another.

use crate::model::name::Name;
use crate::model::value::{Table, Value};

/// From 0, for nothing in common, to 1.
pub(crate) fn likeness(left: &[u8], right: &[u8]) -> f64 {
    let (left, right) = (left.to_ascii_lowercase(), right.to_ascii_lowercase());
    1.0 - strsim::generic_damerau_levenshtein(&left, &right) as f64
        / left.len().max(right.len()).max(1) as f64
}

/// Near enough for a typing mistake, or for singular against plural.
pub(crate) fn is_slip(left: &[u8], right: &[u8]) -> bool {
    let letters = |name: &[u8]| {
        name.iter()
            .filter(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric())
            .copied()
            .collect::<Vec<_>>()
    };
    left.len().abs_diff(right.len()) <= 4 && likeness(&letters(left), &letters(right)) >= 0.7
}

pub(crate) fn lowercase(name: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(name).to_lowercase().into_bytes()
}

pub(crate) fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
}

pub(crate) fn without_blanks(name: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(name)
        .replace(is_blank, "")
        .into_bytes()
}

pub(crate) const EXCHANGE_ARGUMENTS: [&str; 4] = [
    "alternate-exchange",
    "x-delayed-type",
    "hash-header",
    "hash-property",
];
pub(crate) const QUEUE_ARGUMENTS: [&str; 10] = [
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-message-ttl",
    "x-max-length",
    "x-max-length-bytes",
    "x-overflow",
    "x-expires",
    "x-delivery-limit",
    "x-queue-type",
    "x-single-active-consumer",
];

/// The arguments that the broker stores without giving them a meaning, each with its value and the name that was meant.
pub(crate) fn misspelt<'a>(
    arguments: &'a Table,
    known: &[&'static str],
) -> Vec<(&'a Name, &'a Value, &'static str)> {
    let core = |name: &[u8]| {
        let letters: Vec<u8> = lowercase(name)
            .into_iter()
            .filter(u8::is_ascii_alphanumeric)
            .collect();
        letters
            .strip_prefix(b"x")
            .map_or(letters.clone(), Vec::from)
    };
    let meant = |name: &Name| {
        let near = |known: &&str| {
            let (given, known) = (core(name), core(known.as_bytes()));
            strsim::generic_damerau_levenshtein(&given, &known) <= known.len() / 8
                || (given == b"alternativeexchange" && known == b"alternateexchange")
        };
        // Where the right name is there too, the slip does no harm.
        known.iter().copied().find(near).filter(|meant| {
            arguments.get(meant).is_none() && !known.iter().any(|known| name == *known)
        })
    };
    arguments
        .iter()
        .filter_map(|(name, value)| Some((name, value, meant(name)?)))
        .collect()
}
