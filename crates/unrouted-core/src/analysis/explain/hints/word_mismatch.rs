//! The mistakes in whole words that keep a key from matching a binding.
//!
//! The *key* is the message's routing key, and the *pattern* is the binding's. An *edit* is one
//! word that must be replaced, added or dropped. A *slip* is a typing mistake.
//!
//! `is_typo` and `is_near` say that two words look alike, which is enough for a hint. The stricter
//! `is_slip` says that they also mean the same, which a corrected key needs to be a fix.

use super::alignment::{Wildcards, WordStep};
use super::cause::HintCause;
use super::hint::HintRank;
use super::key_mismatch::{KeyComparison, KeyMismatch, Proposal};
use super::patterns::wider_patterns;
use crate::model::name::Name;
use crate::model::phrase::count;
use crate::model::spelling::{is_near, is_slip, is_typo};
use crate::routing::route::topic;

/// A key with more words to add or drop than this distance allows shares a word only by chance.
const MAX_WORD_COUNT_DISTANCE: u32 = 75;
/// The right words in a wrong order are about as likely as one typing mistake.
const WORD_ORDER_DISTANCE: u32 = 15;

impl KeyComparison<'_> {
    /// A mismatch that is as likely as the key and the pattern are alike.
    fn word_mismatch(&self, cause: HintCause, reason: &str) -> KeyMismatch {
        KeyMismatch {
            distance: self.alignment.distance(),
            keys_to_publish: vec![self.alignment.corrected_key()],
            keys_to_bind: vec![self.key.to_vec()],
            ..self.mismatch(cause, reason)
        }
    }

    /// The key matches if exactly one of its words is replaced.
    pub(super) fn one_word_off(&self) -> Option<KeyMismatch> {
        let [WordStep::Replace { given, wanted }] = self.alignment.edits()[..] else {
            return None;
        };
        // Any key is one word off `audit.#`, so without a shared word only a similar one counts.
        if !self.alignment.shares_a_word() && !is_near(given, wanted) && !is_typo(given, wanted) {
            return None;
        }
        let reason = format!(
            "The key is one word off: {} has {} where the binding has {}.",
            Name::from(self.alignment.marked_key()),
            Name::from(given),
            Name::from(wanted)
        );
        let mut mismatch = self.word_mismatch(HintCause::OneWordOff, &reason);
        if !is_slip(given, wanted) {
            mismatch.rank = HintRank::NearMiss;
            mismatch.proposal = Proposal::OtherMeaning;
        }
        Some(mismatch)
    }

    /// The key matches if slips in several of its words are corrected.
    pub(super) fn several_typos(&self) -> Option<KeyMismatch> {
        let edits = self.alignment.edits();
        let are_all = |is_alike: fn(&[u8], &[u8]) -> bool| {
            edits.iter().all(|edit| match *edit {
                WordStep::Replace { given, wanted } => is_alike(given, wanted),
                _ => false,
            })
        };
        if edits.len() < 2 || !are_all(is_near) {
            return None;
        }
        let reason = format!(
            "The key spells {} differently, as the brackets in {} show.",
            count(edits.len(), "word"),
            Name::from(self.alignment.marked_key())
        );
        let mut mismatch = self.word_mismatch(HintCause::SimilarKey, &reason);
        if !are_all(is_slip) {
            mismatch.rank = HintRank::NearMiss;
            mismatch.proposal = Proposal::OtherMeaning;
        }
        Some(mismatch)
    }

    /// The key has the words of a pattern without wildcards, in another order.
    pub(super) fn words_out_of_order(&self) -> Option<KeyMismatch> {
        if self.key == self.pattern || sorted_words(self.key) != sorted_words(self.pattern) {
            return None;
        }
        let reason = "The key has the binding's words in another order.";
        let mut mismatch = self.word_mismatch(HintCause::SimilarKey, reason);
        mismatch.distance = WORD_ORDER_DISTANCE;
        mismatch.keys_to_publish = vec![self.pattern.to_vec()];
        // The order of numbers is their meaning, as in a version or a delay.
        if self.key.iter().any(u8::is_ascii_digit) {
            mismatch.rank = HintRank::NearMiss;
            mismatch.proposal = Proposal::OtherMeaning;
        }
        Some(mismatch)
    }

    /// The key matches if words are only dropped from it, or only added to it.
    pub(super) fn wrong_number_of_words(&self) -> Option<KeyMismatch> {
        let edits = self.alignment.edits();
        // A pattern such as `*.*` has no word to share, so for it only the number of words counts.
        let is_alike =
            self.alignment.shares_a_word() && self.alignment.distance() <= MAX_WORD_COUNT_DISTANCE;
        let has_only_wildcards =
            !self.pattern.is_empty() && topic::words(self.pattern).all(topic::is_wildcard);
        if edits.is_empty() || !(is_alike || has_only_wildcards) {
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
            "The key has {} {too_many_or_few}, as the brackets in {} show.",
            count(edits.len(), "word"),
            Name::from(self.alignment.marked_key())
        );
        let is_topic = self.wildcards == Wildcards::Active;
        if is_topic && topic::words(self.pattern).any(|word| word == b"*") {
            reason += " `*` stands for exactly one word, and `#` for any number.";
        }
        let mut mismatch = self.word_mismatch(cause, &reason);
        if is_topic {
            mismatch.keys_to_bind = wider_patterns(self.pattern);
            mismatch.keys_to_bind.push(self.key.to_vec());
        }
        // A corrected key that gains or loses a real word may mean something else. One that only
        // fills a `*` has the word `x` there, and so is an example.
        if self.changes_content(&edits) {
            mismatch.proposal = Proposal::OtherMeaning;
            mismatch.advice = Some(self.advice_for_other_words(cause));
        } else if edits.contains(&WordStep::Add(b"*")) {
            mismatch.proposal = Proposal::Example;
        }
        // Only two cases keep the rank of a small mistake: a stray dot, which is an empty word, and
        // one `*` that was expected to match no word, as `#` can.
        if !matches!(edits[..], [WordStep::Add(b"*") | WordStep::Drop(b"")]) {
            mismatch.rank = HintRank::NearMiss;
        }
        // A stray dot is for the publisher to remove, so no binding is proposed for it.
        if edits == [WordStep::Drop(b"")] {
            mismatch.keys_to_bind.clear();
        }
        Some(mismatch)
    }

    /// Whether the edits drop or invent a word that says something, such as `not` or `all`.
    fn changes_content(&self, edits: &[WordStep<'_>]) -> bool {
        let only_fills_places = edits
            .iter()
            .all(|edit| matches!(edit, WordStep::Add(b"*" | b"")));
        !only_fills_places && content(self.key) != content(&self.alignment.corrected_key())
    }

    /// Only the user knows whether the key means the same with other words, so this is no fix.
    fn advice_for_other_words(&self, cause: HintCause) -> String {
        let change = if cause == HintCause::TooManyWords {
            "Shorten the key"
        } else {
            "Add to the key"
        };
        let mut advice = format!(
            "{change} only if it then means the same, because the consumers will treat it like \
             the other messages of that binding. Otherwise the queue that should get it needs a \
             binding for this key."
        );
        let mut wider = wider_patterns(self.pattern).into_iter();
        if cause == HintCause::TooManyWords
            && self.wildcards == Wildcards::Active
            && let Some(pattern) = wider.find(|pattern| topic::matches(pattern, self.key))
        {
            advice += &format!(
                " If `*` stands for a value that can contain dots, bind with key {}.",
                Name::from(pattern)
            );
        }
        advice
    }
}

/// A key's words, without the empty and the doubled ones. A number can stand twice on purpose.
fn content(key: &[u8]) -> Vec<&[u8]> {
    let mut words: Vec<&[u8]> = topic::words(key).filter(|word| !word.is_empty()).collect();
    words.dedup_by(|next, word| next == word && !word.iter().any(u8::is_ascii_digit));
    words
}

fn sorted_words(key: &[u8]) -> Vec<&[u8]> {
    let mut words: Vec<&[u8]> = topic::words(key).collect();
    words.sort_unstable();
    words
}
