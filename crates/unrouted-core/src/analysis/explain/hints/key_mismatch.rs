//! Names the mistake that keeps one key from matching one binding, and keys that may fix it.
//!
//! The *key* is the message's routing key, and the *pattern* is the binding's, even in a direct
//! exchange. Their *alignment* is the cheapest list of changes to the key's words that makes it
//! match. `keys.rs` tests the proposed keys, and makes the hints.

use super::alignment::{Alignment, Wildcards, WordStep};
use super::cause::HintCause;
use super::hint::HintRank;
use crate::analysis::audit::witness::fill;
use crate::model::name::Name;
use crate::model::phrase::count;
use crate::model::spelling::{is_typo, lowercase, without_blanks};
use crate::model::topology::Binding;
use crate::routing::route::topic;

/// The characters that people use between words in place of a dot.
pub(super) const SEPARATORS: &[u8] = b"/:_-, |\\";

/// What is wrong between a key and a binding. The keys that it proposes are not tested yet.
pub(super) struct KeyMismatch {
    pub(super) rank: HintRank,
    pub(super) cause: HintCause,
    pub(super) problem: String,
    /// How much the key differs from the binding.
    pub(super) distance: u32,
    /// Keys to publish with, the best first.
    pub(super) keys_to_publish: Vec<Vec<u8>>,
    /// Keys to bind with, the best first.
    pub(super) keys_to_bind: Vec<Vec<u8>>,
}

/// A message's key beside a binding that it does not match.
pub(super) struct KeyComparison<'k> {
    exchange: &'k Name,
    binding: &'k Binding,
    /// The binding's key.
    pattern: &'k [u8],
    /// The message's key.
    key: &'k [u8],
    wildcards: Wildcards,
    alignment: Alignment<'k>,
}

impl<'k> KeyComparison<'k> {
    pub(super) fn new(
        exchange: &'k Name,
        binding: &'k Binding,
        key: &'k [u8],
        wildcards: Wildcards,
    ) -> Self {
        Self {
            exchange,
            binding,
            pattern: &binding.key,
            key,
            wildcards,
            alignment: Alignment::of(&binding.key, key, wildcards),
        }
    }

    /// The first mistake in this order that explains the miss. `None` if the key and the pattern
    /// are too different for any of them.
    pub(super) fn diagnose(&self) -> Option<KeyMismatch> {
        self.wildcard_on_direct()
            .or_else(|| self.wildcard_inside_word())
            .or_else(|| self.wildcard_in_key())
            .or_else(|| self.case_or_white_space())
            .or_else(|| self.wrong_separator())
            .or_else(|| self.one_word_off())
            .or_else(|| self.wrong_number_of_words())
    }

    /// A small mistake that proposes no keys yet. `reason` is one or more sentences.
    fn mismatch(&self, cause: HintCause, reason: &str) -> KeyMismatch {
        let problem = format!(
            "Key {} does not match the binding {} -> {} of exchange {}. {reason}",
            Name::from(self.key),
            self.binding.key,
            self.binding.destination,
            self.exchange
        );
        KeyMismatch {
            rank: HintRank::SmallMistake,
            cause,
            problem,
            distance: self.alignment.cost,
            keys_to_publish: Vec::new(),
            keys_to_bind: Vec::new(),
        }
    }

    /// Whether a pattern matches a key, by the rules of this exchange's type.
    fn matches(&self, pattern: &[u8], key: &[u8]) -> bool {
        match self.wildcards {
            Wildcards::Active => topic::matches(pattern, key),
            Wildcards::Literal => pattern == key,
        }
    }

    /// A direct exchange has a binding such as `order.*`, which would match if it were a pattern.
    fn wildcard_on_direct(&self) -> Option<KeyMismatch> {
        if self.wildcards == Wildcards::Active || !was_meant_to_match(self.pattern, self.key) {
            return None;
        }
        let reason = "The exchange is direct, so `*` and `#` are ordinary characters there. They \
                      are wildcards only in a topic exchange.";
        Some(KeyMismatch {
            keys_to_bind: vec![self.key.to_vec()],
            ..self.mismatch(HintCause::WildcardOnDirect, reason)
        })
    }

    /// The pattern has a word such as `order*`, and would match if that worked as in a shell.
    fn wildcard_inside_word(&self) -> Option<KeyMismatch> {
        // A word with a slash is an MQTT topic, which `wrong_separator` explains better.
        let word = topic::words(self.pattern)
            .find(|word| has_wildcard_inside(word) && !word.contains(&b'/'))?;
        if !matches_like_a_shell(self.pattern, self.key) {
            return None;
        }
        let reason = format!(
            "The binding has a wildcard inside the word {}, but `*` and `#` are wildcards only as \
             complete words.",
            Name::from(word)
        );
        // Two patterns may have been meant. For `order*`, they are `order.#` and `*`.
        let with_hash_as_next_word = replace_words_with_wildcard_inside(self.pattern, |word| {
            let stem = word.strip_suffix(b"*").or(word.strip_suffix(b"#"));
            [stem.unwrap_or(word), b".#"].concat()
        });
        let with_star_for_the_word =
            replace_words_with_wildcard_inside(self.pattern, |_| b"*".into());
        Some(KeyMismatch {
            keys_to_bind: vec![
                with_hash_as_next_word,
                with_star_for_the_word,
                self.key.to_vec(),
            ],
            ..self.mismatch(HintCause::WildcardInsideWord, &reason)
        })
    }

    /// The publisher wrote a pattern as the key. So the roles are swapped here: the key is matched,
    /// as a pattern, against an example of what the binding accepts.
    fn wildcard_in_key(&self) -> Option<KeyMismatch> {
        let matching_key = match self.wildcards {
            // `fill` puts one word, `x`, in place of each wildcard.
            Wildcards::Active => fill(&self.binding.key, b"x", 1).to_vec(),
            Wildcards::Literal => self.pattern.to_vec(),
        };
        if !was_meant_to_match(self.key, &matching_key) {
            return None;
        }
        let reason = "The message's key has a wildcard, but only a binding's key is a pattern. In \
                      a message's key, `*` and `#` are ordinary characters.";
        Some(KeyMismatch {
            keys_to_publish: vec![matching_key],
            ..self.mismatch(HintCause::WildcardInKey, reason)
        })
    }

    fn case_or_white_space(&self) -> Option<KeyMismatch> {
        let trimmed_pattern = without_blanks(self.pattern);
        let trimmed_key = without_blanks(self.key);
        let differ_only_in = |cause, what: &str| {
            let reason =
                format!("The only mismatch is in {what}, but keys are compared byte for byte.");
            self.mismatch(cause, &reason)
        };
        let mut mismatch = if self.matches(&lowercase(self.pattern), &lowercase(self.key)) {
            differ_only_in(HintCause::Case, "upper and lower case")
        } else if self.matches(&trimmed_pattern, &trimmed_key) {
            differ_only_in(HintCause::WhiteSpace, "white space")
        } else if self.matches(&lowercase(&trimmed_pattern), &lowercase(&trimmed_key)) {
            differ_only_in(HintCause::Case, "white space and in upper and lower case")
        } else {
            return None;
        };
        // If only the binding has white space, it is the binding that should change.
        if trimmed_pattern != self.pattern && trimmed_key == self.key {
            mismatch.keys_to_bind = vec![trimmed_pattern, trimmed_key];
        } else {
            mismatch.keys_to_publish = vec![self.alignment.corrected_key()];
        }
        Some(mismatch)
    }

    fn wrong_separator(&self) -> Option<KeyMismatch> {
        let separators = self.separators_that_explain_the_miss()?;
        let mut reason = "The keys use different separators, but only `.` separates \
                          words."
            .to_owned();
        if separators == b"/" {
            reason += " MQTT's `/` and `+` are `.` and `*` in AMQP.";
        }
        let mut mismatch = self.mismatch(HintCause::Separator, &reason);
        let dotted_key = with_dots(self.key, separators);
        match self.wildcards {
            // The key has only dots already, so it is the binding that should change.
            Wildcards::Active if dotted_key == self.key => {
                mismatch.keys_to_bind = vec![as_amqp_pattern(self.pattern, separators)];
            }
            Wildcards::Active => {
                mismatch.keys_to_publish = vec![dotted_key, self.alignment.corrected_key()];
            }
            Wildcards::Literal => {
                mismatch.keys_to_publish = vec![dotted_key, self.pattern.to_vec()]
            }
        }
        Some(mismatch)
    }

    /// The separators that, if they were dots in both key and pattern, would make the two match.
    /// Each separator is tried alone, and then all of them together.
    fn separators_that_explain_the_miss(&self) -> Option<&'static [u8]> {
        let is_used =
            |separator: &u8| self.key.contains(separator) || self.pattern.contains(separator);
        let each_alone = SEPARATORS.chunks(1).filter(|one| is_used(&one[0]));
        each_alone.chain([SEPARATORS]).find(|separators| {
            let pattern = as_amqp_pattern(self.pattern, separators);
            self.matches(&pattern, &with_dots(self.key, separators))
        })
    }

    /// Whether the binding has enough in common with the key to be worth a hint about its words.
    fn is_related(&self) -> bool {
        self.alignment.shares_a_word() || topic::words(self.pattern).all(topic::is_wildcard)
    }

    /// The key matches if exactly one of its words is replaced.
    fn one_word_off(&self) -> Option<KeyMismatch> {
        let [WordStep::Replace { given, wanted }] = self.alignment.edits()[..] else {
            return None;
        };
        let is_typing_mistake = is_typo(given, wanted);
        let has_other_words = topic::words(self.pattern).count() > 1;
        // Any one-word key is one word off any one-word pattern, so there only a typo counts.
        if !self.is_related() && !is_typing_mistake && !has_other_words {
            return None;
        }
        let reason = format!(
            "The key is one word off: {} has {} where the binding has {}.",
            Name::from(self.alignment.marked_key()),
            Name::from(given),
            Name::from(wanted)
        );
        let rank = if is_typing_mistake {
            HintRank::SmallMistake
        } else {
            HintRank::NearMiss
        };
        Some(KeyMismatch {
            rank,
            keys_to_publish: vec![self.alignment.corrected_key()],
            keys_to_bind: vec![self.key.to_vec()],
            ..self.mismatch(HintCause::OneWordOff, &reason)
        })
    }

    /// The key matches if words are only dropped from it, or only added to it.
    fn wrong_number_of_words(&self) -> Option<KeyMismatch> {
        let edits = self.alignment.edits();
        if edits.is_empty() || !self.is_related() {
            return None;
        }
        let is_drop = |edit: &WordStep<'_>| matches!(edit, WordStep::Drop(_));
        let is_add = |edit: &WordStep<'_>| matches!(edit, WordStep::Add(_));
        let (cause, too_many_or_few) = if edits.iter().all(is_drop) {
            (HintCause::TooManyWords, "too many")
        } else if edits.iter().all(is_add) {
            (HintCause::TooFewWords, "too few")
        } else {
            return None;
        };
        let mut reason = format!(
            "The key has {} {too_many_or_few}, as marked in {}.",
            count(edits.len(), "word"),
            Name::from(self.alignment.marked_key())
        );
        let mut keys_to_bind = Vec::new();
        if self.wildcards == Wildcards::Active {
            if topic::words(self.pattern).any(|word| word == b"*") {
                reason += " `*` stands for exactly one word, and `#` for any number.";
            }
            keys_to_bind = wider_patterns(self.pattern);
        }
        keys_to_bind.push(self.key.to_vec());
        Some(KeyMismatch {
            rank: HintRank::NearMiss,
            keys_to_publish: vec![self.alignment.corrected_key()],
            keys_to_bind,
            ..self.mismatch(cause, &reason)
        })
    }
}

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
fn as_amqp_pattern(pattern: &[u8], separators: &[u8]) -> Vec<u8> {
    let dotted = with_dots(pattern, separators);
    let words: Vec<&[u8]> = topic::words(&dotted)
        .map(|word| if word == b"+" { b"*" } else { word })
        .collect();
    words.join(&b'.')
}

/// Patterns that match more keys: one for each `*` changed to `#`, from the last `*` to the first,
/// and then the pattern with `.#` added. So `*.*` gives `*.#`, `#.*` and `*.*.#`.
fn wider_patterns(pattern: &[u8]) -> Vec<Vec<u8>> {
    let words: Vec<&[u8]> = topic::words(pattern).collect();
    let mut patterns = Vec::new();
    for (index, word) in words.iter().enumerate().rev() {
        if *word == b"*" {
            let mut wider = words.clone();
            wider[index] = b"#";
            patterns.push(wider.join(&b'.'));
        }
    }
    patterns.push([pattern, b".#"].concat());
    patterns
}

fn is_wildcard_character(byte: &u8) -> bool {
    matches!(byte, b'*' | b'#')
}

fn has_wildcard_inside(word: &[u8]) -> bool {
    word.iter().any(is_wildcard_character) && !topic::is_wildcard(word)
}

fn replace_words_with_wildcard_inside(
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
fn was_meant_to_match(pattern: &[u8], key: &[u8]) -> bool {
    pattern.iter().any(is_wildcard_character)
        && (topic::matches(pattern, key) || matches_like_a_shell(pattern, key))
}

/// Lets `*` and `#` match any characters, which is what the author of `order*` expects.
///
/// Each byte is written as a word of its own, so that the topic matcher can do the work. The word
/// is the byte's decimal number, so a dot in the text does not separate words.
fn matches_like_a_shell(pattern: &[u8], key: &[u8]) -> bool {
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
