//! Rules out most policies for a name without running their patterns.

use aho_corasick::AhoCorasick;

/// Up to this many patterns are quicker to run than to index.
const FEW_PATTERNS: usize = 16;

/// Looks in one pass over a name for the plain text that each pattern starts with.
pub(super) struct Prefilter {
    texts: Option<AhoCorasick>,
    /// For each of `texts`, the position of its pattern.
    owners: Vec<usize>,
    always_tried: Vec<usize>,
}

impl Prefilter {
    /// A pattern that cannot be evaluated is `None`, and is never ruled out.
    pub(super) fn new(patterns: &[Option<&[u8]>]) -> Self {
        let text_of = |position: usize| patterns[position].map(required_text).unwrap_or_default();
        let (owners, always_tried): (Vec<usize>, Vec<usize>) = (0..patterns.len())
            .partition(|position| patterns.len() > FEW_PATTERNS && !text_of(*position).is_empty());
        let texts = owners.iter().map(|position| text_of(*position));
        match (!owners.is_empty()).then(|| AhoCorasick::new(texts)) {
            Some(Ok(texts)) => Self {
                texts: Some(texts),
                owners,
                always_tried,
            },
            _ => Self {
                texts: None,
                owners: Vec::new(),
                always_tried: (0..patterns.len()).collect(),
            },
        }
    }

    /// The sorted positions of all patterns that match the name, and of some that do not.
    pub(super) fn candidates(&self, name: &[u8]) -> Vec<usize> {
        let found = self
            .texts
            .iter()
            .flat_map(|texts| texts.find_overlapping_iter(name));
        let mut positions = self.always_tried.clone();
        positions.extend(found.map(|text| self.owners[text.pattern().as_usize()]));
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

/// Text that every name holds which the regular expression matches. It may be empty.
fn required_text(pattern: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    if pattern.contains(&b'|') {
        return text;
    }
    let mut rest = pattern.strip_prefix(b"^").unwrap_or(pattern);
    loop {
        let (byte, after) = match rest {
            [] | [b'$'] => return text,
            [b'\\', byte, after @ ..] if byte.is_ascii_punctuation() => (byte, after),
            [byte, after @ ..] if !br"\^$.[]()?*+{}".contains(byte) => (byte, after),
            _ => break,
        };
        text.push(*byte);
        rest = after;
    }
    // What follows can make the last byte optional.
    text.pop();
    text
}

#[cfg(test)]
mod tests {
    use pcre2::bytes::Regex;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_finds_its_own_policy_among_many() {
        let patterns: Vec<String> = (0..500).map(|n| format!(r"^shop-{n}\..*")).collect();
        let patterns: Vec<_> = patterns.iter().map(|text| Some(text.as_bytes())).collect();
        assert_eq!(
            Prefilter::new(&patterns).candidates(b"shop-471.orders"),
            [4, 47, 471]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]
        #[test]
        fn a_matching_name_holds_the_required_text(
            pattern in r"\^?([ab.|?*$]|\\[.dE]|\{0\}|\(\?i\)|\(\?#\)|\[ab\]){0,5}",
            name in "[abA.1]{0,4}",
        ) {
            if Regex::new(&pattern).is_ok_and(|regex| regex.is_match(name.as_bytes()).unwrap()) {
                let text = String::from_utf8(required_text(pattern.as_bytes())).unwrap();
                prop_assert!(name.contains(&text));
            }
        }
    }
}
