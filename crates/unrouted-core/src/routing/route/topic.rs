//! The words of a topic key, and whether one pattern matches one key (`rabbit_db_topic_exchange`).

/// The words of a key. An empty word counts as a word, but the empty key has no words.
pub(crate) fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    // `split` gives one empty piece for the empty key.
    let pieces_to_skip = usize::from(key.is_empty());
    key.split(|byte| *byte == b'.').skip(pieces_to_skip)
}

/// The key up to the end of each of its words: `a`, `a.b` and `a.b.c` for `a.b.c`.
pub(crate) fn prefixes(key: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let ends_a_word = move |end: &usize| match key.get(*end) {
        Some(byte) => *byte == b'.',
        None => !key.is_empty(),
    };
    (0..=key.len()).filter(ends_a_word).map(|end| &key[..end])
}

pub(crate) fn is_wildcard(word: &[u8]) -> bool {
    word == b"*" || word == b"#"
}

/// Whether a pattern matches a key. `*` matches exactly one word, and `#` any number of words.
pub(crate) fn matches(pattern: &[u8], key: &[u8]) -> bool {
    let key: Vec<&[u8]> = words(key).collect();
    // `fits[count]` says whether the pattern so far matches the first `count` words of the key.
    let mut fits = vec![false; key.len() + 1];
    fits[0] = true;
    for word in words(pattern) {
        if word == b"#" {
            // A `#` extends each match so far by any number of words.
            for count in 1..fits.len() {
                fits[count] |= fits[count - 1];
            }
        } else {
            // Going backwards reads `fits[count - 1]` before this word of the pattern changes it.
            for count in (1..fits.len()).rev() {
                fits[count] = fits[count - 1] && (word == b"*" || word == key[count - 1]);
            }
            fits[0] = false;
        }
    }
    fits[key.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_empty_key_has_no_words() {
        assert!(matches(b"#", b""));
        assert!(!matches(b"*", b""));
        assert_eq!(prefixes(b"").count(), 0);
    }

    #[test]
    fn an_empty_word_counts_as_a_word() {
        // "." is two empty words, and "a." is `a` and an empty word.
        assert!(matches(b"*.*", b"."));
        assert!(matches(b"a.*", b"a."));
        let found: Vec<&[u8]> = prefixes(b".a.").collect();
        assert_eq!(found, [&b""[..], b".a", b".a."]);
    }
}
