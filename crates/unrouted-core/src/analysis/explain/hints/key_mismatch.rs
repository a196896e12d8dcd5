//! Names the mistake that keeps one key from matching one binding, and keys that may fix it.
//!
//! The *key* is the message's routing key, and the *pattern* is the binding's, even in a direct
//! exchange. Their *alignment* is the cheapest list of changes to the key's words that makes it
//! match. `word_mismatch.rs` has the mistakes in whole words. `keys.rs` tests the proposed keys,
//! and makes the hints.

use super::alignment::{Alignment, Wildcards};
use super::cause::HintCause;
use super::hint::HintRank;
use super::patterns::{
    SEPARATORS, as_amqp_pattern, has_wildcard_inside, matches_like_a_shell,
    replace_words_with_wildcard_inside, was_meant_to_match, with_dots,
};
use crate::analysis::audit::witness::fill;
use crate::model::name::Name;
use crate::model::spelling::{lowercase, without_blanks, without_punctuation};
use crate::model::topology::Binding;
use crate::routing::route::topic;

/// What is wrong between a key and a binding. The keys that it proposes are not tested yet.
pub(super) struct KeyMismatch {
    pub(super) rank: HintRank,
    pub(super) cause: HintCause,
    pub(super) problem: String,
    /// How much the key differs from the binding, from 0 to 100.
    pub(super) distance: u32,
    pub(super) proposal: Proposal,
    /// Keys to publish with, the best first.
    pub(super) keys_to_publish: Vec<Vec<u8>>,
    /// Keys to bind with, the best first.
    pub(super) keys_to_bind: Vec<Vec<u8>>,
    /// What to do if there is no fix, where the usual advice says too little.
    pub(super) advice: Option<String>,
}

/// How the keys to publish with relate to what the publisher meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proposal {
    /// They are what the publisher meant.
    Correction,
    /// They have the word `x` for one that only the publisher knows.
    Example,
    /// They say something else than the key does, as `order.created` does for `order.deleted`.
    OtherMeaning,
}

/// A message's key beside a binding that it does not match.
pub(super) struct KeyComparison<'k> {
    exchange: &'k Name,
    binding: &'k Binding,
    /// The binding's key.
    pub(super) pattern: &'k [u8],
    /// The message's key.
    pub(super) key: &'k [u8],
    pub(super) wildcards: Wildcards,
    pub(super) alignment: Alignment<'k>,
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
            .or_else(|| self.case_and_separators())
            .or_else(|| self.one_word_off())
            .or_else(|| self.several_typos())
            .or_else(|| self.words_out_of_order())
            .or_else(|| self.wrong_number_of_words())
    }

    /// A small mistake that explains all of the difference, and proposes no keys yet. `reason` is
    /// one or more sentences.
    pub(super) fn mismatch(&self, cause: HintCause, reason: &str) -> KeyMismatch {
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
            distance: 0,
            proposal: Proposal::Correction,
            keys_to_publish: Vec::new(),
            keys_to_bind: Vec::new(),
            advice: None,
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
        let mut proposal = Proposal::Correction;
        // They differ only if a wildcard was filled with `x`.
        if matching_key != self.pattern {
            proposal = Proposal::Example;
        }
        Some(KeyMismatch {
            proposal,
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

    /// The key and the pattern would match if another separator in them, such as `/`, were a dot.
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
                let pattern = as_amqp_pattern(self.pattern, separators);
                mismatch.keys_to_bind = vec![pattern, dotted_key];
            }
            Wildcards::Active => {
                mismatch.keys_to_publish = vec![dotted_key];
                // The alignment knows only dots, so it can lose a word behind another separator.
                let corrected_key = self.alignment.corrected_key();
                if without_punctuation(&corrected_key) == without_punctuation(self.key) {
                    mismatch.keys_to_publish.push(corrected_key);
                } else {
                    mismatch.keys_to_bind = vec![self.key.to_vec()];
                }
            }
            // A direct exchange needs the exact key, so the binding's own key is proposed too.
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

    /// The key follows another convention, as `ORDER_CREATED` and `orderCreated` do.
    fn case_and_separators(&self) -> Option<KeyMismatch> {
        // An extra dot makes an empty word, which `wrong_number_of_words` explains better.
        if topic::words(self.key).any(<[u8]>::is_empty) {
            return None;
        }
        let letters = |text: &[u8]| without_punctuation(&lowercase(text));
        let tidied_key = with_dots(&lowercase(self.key), SEPARATORS);
        let has_wildcard = topic::words(self.pattern).any(topic::is_wildcard);
        let has_same_letters = letters(self.key) == letters(self.pattern);
        // Lower case and dots repair `ORDER_CREATED`. `orderCreated` has no separator to replace,
        // so only its letters can be compared, and the binding's own key is proposed.
        let meant = if self.matches(self.pattern, &tidied_key) {
            tidied_key
        } else if has_same_letters && !has_wildcard && !letters(self.key).is_empty() {
            self.pattern.to_vec()
        } else {
            return None;
        };
        let reason = "The keys have the same letters, but keys are compared byte for byte, with \
                      their separators and their upper and lower case.";
        Some(KeyMismatch {
            keys_to_publish: vec![meant],
            ..self.mismatch(HintCause::Separator, reason)
        })
    }
}
