//! Tells whether one name looks like a typing mistake for another.

use crate::model::name::Name;
use crate::model::value::{Table, Value};

/// The exchange arguments that change where a message goes.
pub(crate) const EXCHANGE_ARGUMENTS: [&str; 4] = [
    "alternate-exchange",
    "x-delayed-type",
    "hash-header",
    "hash-property",
];

/// The queue arguments that change what happens to a message.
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

/// An argument that the broker stores but ignores, because its name has a typing mistake.
pub(crate) struct ArgumentTypo<'a> {
    pub(crate) given: &'a Name,
    pub(crate) value: &'a Value,
    pub(crate) meant: &'static str,
}

/// How similar two names are, from 0 for nothing in common to 1 for equal. ASCII case is ignored.
pub(crate) fn similarity(left: &[u8], right: &[u8]) -> f64 {
    let left = left.to_ascii_lowercase();
    let right = right.to_ascii_lowercase();
    let edits = strsim::generic_damerau_levenshtein(&left, &right);
    let length = left.len().max(right.len()).max(1);
    1.0 - edits as f64 / length as f64
}

/// Whether two names are close enough for a typing mistake, or for a singular and its plural.
pub(crate) fn is_typo(left: &[u8], right: &[u8]) -> bool {
    const MAX_LENGTH_DIFFERENCE: usize = 4;
    const MIN_SIMILARITY: f64 = 0.7;
    left.len().abs_diff(right.len()) <= MAX_LENGTH_DIFFERENCE
        && similarity(&without_punctuation(left), &without_punctuation(right)) >= MIN_SIMILARITY
}

/// A stricter [`is_typo`], for a name that is worth pointing out. It rejects names with different
/// numbers (`host1`, `host2`) and opposites (`locked`, `unlocked`). It also accepts two swapped
/// letters in a word of three.
pub(crate) fn is_near(left: &[u8], right: &[u8]) -> bool {
    (is_typo(left, right) || has_two_letters_swapped(left, right))
        && !has_other_number(left, right)
        && !is_opposite(left, right)
}

/// A stricter [`is_near`], for where one name replaces the other, so both must mean the same.
///
/// A *part* is what stands between punctuation. A long name does not make a difference in one part
/// small, so `acme-a` is no slip for `acme-b`, nor for `acme`.
pub(crate) fn is_slip(left: &[u8], right: &[u8]) -> bool {
    const MAX_SHORT_PART: usize = 2;
    if !is_near(left, right) || digits(left) != digits(right) {
        return false;
    }
    let left = parts(left);
    let right = parts(right);
    // The names differ only in punctuation, white space or case.
    if left.concat() == right.concat() {
        return true;
    }
    // With the same number of parts, each part must be close to its counterpart.
    if left.len() == right.len() {
        return left.iter().zip(&right).all(|(left, right)| {
            left == right
                || (is_near(left.as_bytes(), right.as_bytes()) && start_alike(left, right))
        });
    }
    // The parts cannot be paired. A short part that only one name has, such as the `a` in `acme-a`,
    // is taken to be meant.
    let has_own_short_part = |own: &[String], other: &[String]| {
        own.iter()
            .any(|part| part.len() <= MAX_SHORT_PART && !other.contains(part))
    };
    start_alike(&left.concat(), &right.concat())
        && !has_own_short_part(&left, &right)
        && !has_own_short_part(&right, &left)
}

/// What stands between a name's punctuation, in lower case and without white space.
fn parts(name: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(name).to_lowercase();
    text.split(|character: char| character.is_ascii_punctuation() || is_blank(character))
        .filter(|part| !part.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Whether two words have the same first letter, or their first two are swapped. People seldom
/// mistype a first letter, and another one often makes another word: `hired`, `fired`.
fn start_alike(left: &str, right: &str) -> bool {
    let left: Vec<char> = left.chars().take(2).collect();
    let right: Vec<char> = right.chars().take(2).collect();
    left.first() == right.first() || left.iter().eq(right.iter().rev())
}

fn digits(name: &[u8]) -> Vec<u8> {
    name.iter().copied().filter(u8::is_ascii_digit).collect()
}

/// Whether both names have digits, and those differ.
pub(crate) fn has_other_number(left: &[u8], right: &[u8]) -> bool {
    let left = digits(left);
    let right = digits(right);
    !left.is_empty() && !right.is_empty() && left != right
}

/// In a word of three letters, such a swap is too large a share for `is_typo`.
fn has_two_letters_swapped(left: &[u8], right: &[u8]) -> bool {
    match *left {
        [first, second, third] if left != right => {
            *right == [second, first, third] || *right == [first, third, second]
        }
        _ => false,
    }
}

/// Whether two names differ only in a prefix that changes the meaning, such as `un`.
fn is_opposite(left: &[u8], right: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 8] = [b"", b"un", b"de", b"dis", b"en", b"in", b"re", b"non"];
    let left = lowercase(left);
    let right = lowercase(right);
    // The prefix can stand inside a name, after the words that both have.
    let shared = left.iter().zip(&right).take_while(|(l, r)| l == r).count();
    let last_separator = left[..shared].iter().rposition(u8::is_ascii_punctuation);
    let start = last_separator.map_or(0, |position| position + 1);
    // A stem is what remains of `left` without one of the prefixes, which may be the empty one. The
    // names are opposites if `right` is the same stem with another prefix.
    let mut left_stems = PREFIXES
        .iter()
        .filter_map(|prefix| left[start..].strip_prefix(*prefix));
    left != right
        && left_stems.any(|stem| {
            let prefix = right[start..].strip_suffix(stem);
            prefix.is_some_and(|prefix| PREFIXES.contains(&prefix))
        })
}

pub(crate) fn lowercase(name: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(name).to_lowercase().into_bytes()
}

/// Whether a character is white space, a zero-width space or a byte order mark.
pub(crate) fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
}

pub(crate) fn without_blanks(name: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(name)
        .replace(is_blank, "")
        .into_bytes()
}

/// The arguments whose names look like typing mistakes for one of the `correct_names`.
pub(crate) fn argument_typos<'a>(
    arguments: &'a Table,
    correct_names: &[&'static str],
) -> Vec<ArgumentTypo<'a>> {
    let mut typos = Vec::new();
    for (given, value) in arguments.iter() {
        if correct_names.iter().any(|name| given == *name) {
            continue;
        }
        let Some(&meant) = correct_names
            .iter()
            .find(|name| is_argument_typo(given, name))
        else {
            continue;
        };
        // The mistake does no harm if the argument is also given under its correct name.
        if arguments.get(meant).is_none() {
            typos.push(ArgumentTypo {
                given,
                value,
                meant,
            });
        }
    }
    typos
}

/// Whether `given` looks like a mistake for `correct`. One edit is allowed for every eight letters,
/// and so is "alternative" for "alternate".
fn is_argument_typo(given: &[u8], correct: &str) -> bool {
    let given = argument_letters(given);
    let correct = argument_letters(correct.as_bytes());
    strsim::generic_damerau_levenshtein(&given, &correct) <= correct.len() / 8
        || (given == b"alternativeexchange" && correct == b"alternateexchange")
}

/// An argument's letters and digits in lower case, without the `x` that most names start with.
fn argument_letters(name: &[u8]) -> Vec<u8> {
    let mut letters = lowercase(name);
    letters.retain(u8::is_ascii_alphanumeric);
    if letters.starts_with(b"x") {
        letters.remove(0);
    }
    letters
}

/// Removes every ASCII character that is neither a letter nor a digit.
pub(crate) fn without_punctuation(name: &[u8]) -> Vec<u8> {
    let mut letters = name.to_vec();
    letters.retain(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric());
    letters
}
