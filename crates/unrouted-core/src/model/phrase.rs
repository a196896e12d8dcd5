//! Small pieces of English for messages.

use std::fmt::Display;

/// "1 binding", "100,000 bindings".
pub fn count(number: usize, noun: &str) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (place, digit) in digits.chars().enumerate() {
        if place > 0 && (digits.len() - place).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    format!("{text} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b, c, d, e and 7 more".
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 5;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items
        .by_ref()
        .take(MOST)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// One of our own clauses, with a capital and a full stop.
pub(crate) fn sentence(clause: &str) -> String {
    let mut characters = clause.chars();
    let capital = characters.next().map(|first| first.to_ascii_uppercase());
    capital.into_iter().chain(characters).chain(['.']).collect()
}

/// The start of text that came from elsewhere, on one line and safe for a terminal.
pub fn excerpt(text: &str, most: usize) -> String {
    let text = text.trim();
    let shown = text.chars().take(most).map(|character| {
        if character.is_control() {
            ' '
        } else {
            character
        }
    });
    shown.chain(text.chars().nth(most).map(|_| '…')).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_lists_read_as_english() {
        assert_eq!(
            [count(1, "node"), count(1_234_567, "binding")],
            ["1 node", "1,234,567 bindings"]
        );
        assert_eq!(
            [list(1..2), list(1..4), list(1..9)],
            ["1", "1, 2 and 3", "1, 2, 3, 4, 5 and 3 more"]
        );
    }
}
