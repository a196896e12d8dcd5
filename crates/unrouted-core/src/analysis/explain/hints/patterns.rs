//! Rewrites keys and patterns in the ways that their authors may have meant them.

use crate::routing::route::topic;

/// The characters that people use between words in place of a dot.
pub(super) const SEPARATORS: &[u8] = b"/:_-, |\\";

/// The key with a dot in place of each of these separators.
pub(super) fn with_dots(key: &[u8], separators: &[u8]) -> Vec<u8> {
    let mut dotted = key.to_vec();
    for byte in &mut dotted {
        if separators.contains(byte) {
            *byte = b'.';
        }
    }
    dotted
}

/// The pattern with dots for these separators, and `*` for MQTT's `+`.
pub(super) fn as_amqp_pattern(pattern: &[u8], separators: &[u8]) -> Vec<u8> {
    let dotted = with_dots(pattern, separators);
    let words: Vec<&[u8]> = topic::words(&dotted)
        .map(|word| if word == b"+" { b"*" } else { word })
        .collect();
    words.join(&b'.')
}

/// Patterns that match more keys: one for each `*` changed to `#`, from the last `*` to the first.
/// So `*.*` gives `*.#` and `#.*`.
pub(super) fn wider_patterns(pattern: &[u8]) -> Vec<Vec<u8>> {
    let words: Vec<&[u8]> = topic::words(pattern).collect();
    let mut patterns = Vec::new();
    for (index, word) in words.iter().enumerate().rev() {
        if *word == b"*" {
            let mut wider = words.clone();
            wider[index] = b"#";
            patterns.push(wider.join(&b'.'));
        }
    }
    patterns
}

fn is_wildcard_character(byte: &u8) -> bool {
    matches!(byte, b'*' | b'#')
}

pub(super) fn has_wildcard_inside(word: &[u8]) -> bool {
    word.iter().any(is_wildcard_character) && !topic::is_wildcard(word)
}

pub(super) fn replace_words_with_wildcard_inside(
    pattern: &[u8],
    replacement: impl Fn(&[u8]) -> Vec<u8>,
) -> Vec<u8> {
    let mut words = Vec::new();
    for word in topic::words(pattern) {
        if has_wildcard_inside(word) {
            words.push(replacement(word));
        } else {
            words.push(word.to_vec());
        }
    }
    words.join(&b'.')
}

/// Whether `pattern` has wildcards, and would match `key` in a topic exchange or in a shell.
pub(super) fn was_meant_to_match(pattern: &[u8], key: &[u8]) -> bool {
    pattern.iter().any(is_wildcard_character)
        && (topic::matches(pattern, key) || matches_like_a_shell(pattern, key))
}

/// Lets `*` and `#` match any characters, which is what the author of `order*` expects.
///
/// Each byte is written as a word of its own, so that the topic matcher can do the work. The word
/// is the byte's decimal number, so a dot in the text does not separate words.
pub(super) fn matches_like_a_shell(pattern: &[u8], key: &[u8]) -> bool {
    let mut pattern_words = Vec::new();
    for byte in pattern {
        if is_wildcard_character(byte) {
            pattern_words.push("#".to_owned());
        } else {
            pattern_words.push(byte.to_string());
        }
    }
    let key_words: Vec<String> = key.iter().map(u8::to_string).collect();
    topic::matches(
        pattern_words.join(".").as_bytes(),
        key_words.join(".").as_bytes(),
    )
}
