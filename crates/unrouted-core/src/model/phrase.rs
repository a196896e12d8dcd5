//! Small pieces of English for messages: counts, lists, and words that agree with a count.

use std::fmt::Display;

/// A list shows this many items, and counts the rest.
const MAX_LISTED: usize = 5;

/// A number and its noun: "1 binding", "100,000 bindings", "2 policies".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {}", with_commas(number), noun_for(number, noun))
}

/// The word that agrees with `number`: `agree(n, "is", "are")`, `agree(n, "it", "them")`.
pub fn agree<'a>(number: usize, one: &'a str, many: &'a str) -> &'a str {
    if number == 1 { one } else { many }
}

/// "a", "a and b", "a, b, c, d, e and 7 more".
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, "and")
}

/// "a", "a or b", "a, b, c, d, e or 7 more".
pub fn list_or<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, "or")
}

/// A noun and the names that it stands for: `queue "a"`, `queues "a" and "b"`.
pub fn named<T: Display>(noun: &str, names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<T> = names.into_iter().collect();
    format!("{} {}", noun_for(names.len(), noun), list(&names))
}

/// Makes a sentence of one of our own clauses, with a capital and a full stop.
pub(crate) fn sentence(clause: &str) -> String {
    let mut sentence = format!("{clause}.");
    if let Some(first_letter) = sentence.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    sentence
}

/// The start of a text that came from elsewhere, on one line and safe for a terminal.
pub fn excerpt(text: &str, max_characters: usize) -> String {
    let mut characters = text.trim().chars();
    let mut shown = String::new();
    for character in characters.by_ref().take(max_characters) {
        if character.is_control() {
            shown.push(' ');
        } else {
            shown.push(character);
        }
    }
    if characters.next().is_some() {
        shown.push('…');
    }
    shown
}

/// A number with its thousands separated: "100,000".
pub fn with_commas(number: usize) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A time in the units that people use: "250 ms", "15 s", "1 h 30 min", "7 d".
pub(crate) fn milliseconds(total: u64) -> String {
    const UNITS: [(u64, &str); 5] = [
        (86_400_000, "d"),
        (3_600_000, "h"),
        (60_000, "min"),
        (1000, "s"),
        (1, "ms"),
    ];
    if total == 0 {
        return "0 ms".into();
    }
    let mut parts = Vec::new();
    let mut rest = total;
    for (length, unit) in UNITS {
        if rest >= length {
            parts.push(format!("{} {unit}", rest / length));
            rest %= length;
        }
    }
    parts.join(" ")
}

/// The singular or the plural of `noun`, by the spelling rules of English.
fn noun_for(number: usize, noun: &str) -> String {
    if number == 1 {
        return noun.to_owned();
    }
    if let Some(stem) = noun.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        return format!("{stem}ies");
    }
    if noun.ends_with(['s', 'x']) || noun.ends_with("ch") || noun.ends_with("sh") {
        return format!("{noun}es");
    }
    format!("{noun}s")
}

fn join<T: Display>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    let mut items = items.into_iter();
    let mut shown = Vec::new();
    for item in items.by_ref().take(MAX_LISTED) {
        shown.push(item.to_string());
    }
    let left_out = items.count();
    if left_out > 0 {
        shown.push(format!("{left_out} more"));
    }
    match shown.as_slice() {
        [] => String::new(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_noun_agrees_with_its_count() {
        assert_eq!(count(0, "node"), "0 nodes");
        assert_eq!(count(1, "policy"), "1 policy");
        assert_eq!(count(2, "operator policy"), "2 operator policies");
        assert_eq!(count(2, "key"), "2 keys");
        assert_eq!(count(2, "match"), "2 matches");
        assert_eq!(count(1_234_567, "binding"), "1,234,567 bindings");
    }

    #[test]
    fn a_noun_agrees_with_its_names() {
        assert_eq!(named("queue", ["a"]), "queue a");
        assert_eq!(named("queue", ["a", "b"]), "queues a and b");
    }

    #[test]
    fn a_long_list_counts_what_it_leaves_out() {
        assert_eq!(list(1..2), "1");
        assert_eq!(list_or(1..4), "1, 2 or 3");
        assert_eq!(list(1..9), "1, 2, 3, 4, 5 and 3 more");
    }

    #[test]
    fn a_time_has_only_the_units_that_it_needs() {
        assert_eq!(milliseconds(0), "0 ms");
        assert_eq!(milliseconds(15_000), "15 s");
        assert_eq!(milliseconds(5_400_250), "1 h 30 min 250 ms");
    }

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt(" a\nb ", 3), "a b");
        assert_eq!(excerpt("a\nbc", 3), "a b…");
    }
}
