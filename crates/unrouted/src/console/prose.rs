//! Shows the libraries' sentences to someone who is at a web page, and not at a terminal.
//!
//! Those sentences name commands and options, which are stable names. Here each becomes the page or
//! the field that does the same. Whatever stands in double quotes is a user's name or text, and is
//! never replaced.

use std::fmt;
use std::ops::RangeInclusive;

use maud::{Markup, Render, html};

/// The commands that the console has a page for.
const PAGES: [(&str, &str); 8] = [
    ("check", "the Findings page"),
    ("explain", "the key tester"),
    ("repair", "the Repair page"),
    ("bind", "the form New binding"),
    ("unbind", "the link Remove on the exchange's page"),
    ("replay", "Replay on the queue's page"),
    ("catch", "Catch in the exchange's menu"),
    ("thaw", "the Thaw button"),
];

/// A list of options stands before the options that it holds.
const OPTIONS: [(&str, &str); 15] = [
    (
        "--api, --dist or --ctl",
        "the management API or node access",
    ),
    (
        "--prometheus, --dist or --ctl",
        "the Prometheus plugin or node access",
    ),
    ("--dist or --ctl", "node access"),
    ("--dist", "node access"),
    ("--ctl", "node access"),
    ("--api", "the management API"),
    ("--prometheus", "the Prometheus plugin"),
    ("--vhost", "the limit to one vhost"),
    ("--expect", "file of expectations"),
    ("--from", "the other files"),
    ("--routing-key", "a routing key"),
    ("--queue", "the queue under \"Meant for queue\""),
    ("--max-replays", "\"Most replays of one message\""),
    ("--undo", "\"Remove the safety net\""),
    ("--formatter json", "its JSON formatter"),
];

/// Words that are true only at a terminal.
const PHRASES: [(&str, &str); 8] = [
    (" for a plan, and then again with --apply", ""),
    (
        "add --ignore",
        "ask the person who runs this console to ignore",
    ),
    (
        "add --declared-only",
        "ask the person who runs this console to set \"declared_only\"",
    ),
    ("run the command again", "try again"),
    ("the command stopped", "it stopped"),
    (
        "replay them with `unrouted replay`",
        "use Replay on the queue's page",
    ),
    ("the filters select", "your choice matches"),
    ("the filters passed over", "the replay passed over"),
];

/// From Hebrew to Khmer. These scripts write vowels or tones as marks on a letter.
const SCRIPTS_WITH_MARKS: RangeInclusive<char> = '\u{591}'..='\u{17ff}';

enum Piece {
    Text(String),
    Code(String),
}

/// Text that is ready for a page. It displays as what the page shows.
pub(super) struct Prose(Vec<Piece>);

/// For a complete sentence, or for a clause that is not to be changed into one.
pub(super) fn prose(text: &str) -> Prose {
    let mut prose = Prose(Vec::new());
    let mut rest = text;
    while !rest.is_empty() {
        rest = prose.take_from(rest);
    }
    prose
}

/// Adds a capital and a full stop where they are missing. The libraries write their messages
/// without them, to follow a label such as `error:`.
pub(super) fn sentence(text: &str) -> Prose {
    prose(&as_sentence(text))
}

pub(super) fn as_sentence(text: &str) -> String {
    let mut sentence = text.trim().to_owned();
    if sentence.is_empty() {
        return sentence;
    }
    // A name such as `rabbit@host` or `x-match` must keep its case.
    let first_word = sentence.split([' ', ':']).next().unwrap_or_default();
    if first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        sentence[..1].make_ascii_uppercase();
    }
    if !sentence.ends_with('.') {
        sentence.push('.');
    }
    sentence
}

impl Prose {
    /// Adds the first piece of `text`, and returns the rest.
    fn take_from<'t>(&mut self, text: &'t str) -> &'t str {
        if text.starts_with('"') {
            let (quoted, rest) = text.split_at(quoted_length(text));
            self.add_text(&with_marks(quoted));
            return rest;
        }
        if let Some((code, rest)) = text.strip_prefix('`').and_then(|it| it.split_once('`')) {
            self.add_code(code);
            return rest;
        }
        for (phrase, words) in PHRASES {
            if let Some((start, rest)) = text.split_at_checked(phrase.len())
                && start.eq_ignore_ascii_case(phrase)
            {
                self.add_words(words);
                return rest;
            }
        }
        // An option in brackets only says how to get what the sentence has named already.
        if let Some((_, rest)) = text.strip_prefix(" (--").and_then(|it| it.split_once(')')) {
            return rest;
        }
        if let Some(rest) = self.take_option(text) {
            return rest;
        }
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        self.add_text(first);
        rest
    }

    fn take_option<'t>(&mut self, text: &'t str) -> Option<&'t str> {
        let is_in_name = |character: char| character.is_ascii_lowercase() || character == '-';
        let after_dashes = text.strip_prefix("--")?;
        let starts_word = self.last_text().is_empty() || self.last_text().ends_with(' ');
        if !starts_word || !after_dashes.starts_with(|first: char| first.is_ascii_lowercase()) {
            return None;
        }
        for (option, words) in OPTIONS {
            if let Some(rest) = text.strip_prefix(option)
                && !rest.starts_with(is_in_name)
            {
                self.add_words(words);
                return Some(rest);
            }
        }
        let rest = after_dashes.trim_start_matches(is_in_name);
        let name = &after_dashes[..after_dashes.len() - rest.len()];
        self.add_words(&format!("the command line's option \"{name}\""));
        Some(rest)
    }

    fn add_code(&mut self, code: &str) {
        let command = code.strip_suffix(" --apply").unwrap_or(code);
        let name = command.strip_prefix("unrouted ");
        if let Some((_, page)) = PAGES.iter().find(|(command, _)| name == Some(command)) {
            self.replace_last_word("Run ", "Use ");
            self.replace_last_word("run ", "use ");
            self.add_words(page);
            return;
        }
        if name.is_some() {
            self.replace_last_word("Run ", "In a terminal, run ");
        }
        if let Some((command, option)) = code.split_once("--") {
            if !command.is_empty() {
                self.0.push(Piece::Code(command.trim_end().into()));
                self.add_text(" with ");
            }
            self.add_text(&format!("the option \"{option}\""));
        } else {
            self.0.push(Piece::Code(code.into()));
        }
    }

    fn replace_last_word(&mut self, word: &str, other: &str) {
        if let Some(Piece::Text(text)) = self.0.last_mut()
            && let Some(before) = text.strip_suffix(word)
        {
            *text = format!("{before}{other}");
        }
    }

    /// Gives the words a capital if they start a sentence.
    fn add_words(&mut self, words: &str) {
        let mut words = words.to_owned();
        if (self.0.is_empty() || self.last_text().ends_with(". "))
            && let Some(first) = words.get_mut(..1)
        {
            first.make_ascii_uppercase();
        }
        self.add_text(&words);
    }

    fn add_text(&mut self, more: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(text)) => text.push_str(more),
            _ => self.0.push(Piece::Text(more.into())),
        }
    }

    fn last_text(&self) -> &str {
        match self.0.last() {
            Some(Piece::Text(text)) => text,
            _ => "",
        }
    }
}

/// The bytes up to the quote that closes the first one, or else all.
fn quoted_length(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => return index + 1,
            b'\\' => drop(bytes.next()),
            _ => {}
        }
    }
    text.len()
}

/// Takes a name that is escaped for a terminal, and writes the marks of scripts such as Hindi and
/// Thai as themselves. A mark on a Latin letter stays an escape, because that name can look like
/// another.
pub(super) fn with_marks(escaped: &str) -> String {
    let mut pieces = escaped.split("\\u{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match escaped_mark(piece) {
            Some((mark, rest)) if text.ends_with(|last| SCRIPTS_WITH_MARKS.contains(&last)) => {
                text.push(mark);
                text.push_str(rest);
            }
            _ => text.extend(["\\u{", piece]),
        }
    }
    text
}

/// The visible mark whose code starts the text, and the text after its closing brace.
fn escaped_mark(text: &str) -> Option<(char, &str)> {
    let (code, rest) = text.split_once('}')?;
    let mark = char::from_u32(u32::from_str_radix(code, 16).ok()?)?;
    // After a letter, a string escapes only what cannot be seen.
    let is_visible = format!("a{mark}").escape_debug().count() == 2;
    (SCRIPTS_WITH_MARKS.contains(&mark) && is_visible).then_some((mark, rest))
}

impl Render for Prose {
    fn render(&self) -> Markup {
        html! {
            @for piece in &self.0 {
                @match piece {
                    Piece::Text(text) => { (text) }
                    Piece::Code(code) => { code { (code) } }
                }
            }
        }
    }
}

impl fmt::Display for Prose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Piece::Text(text) | Piece::Code(text) in &self.0 {
            f.write_str(text)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use unrouted_core::Name;

    use super::*;

    #[test]
    fn commands_and_options_become_pages_and_words() {
        for (for_terminal, for_page) in [
            (
                "If no repair is running, run `unrouted repair --apply`, which removes it.",
                "If no repair is running, use the Repair page, which removes it.",
            ),
            (
                "Run `unrouted check` with --dist or --ctl. `unrouted explain` shows more.",
                "Use the Findings page with node access. The key tester shows more.",
            ),
            (
                "Only node access (--dist or --ctl) shows `x-match`.",
                "Only node access shows <code>x-match</code>.",
            ),
            (
                "Run `unrouted probe --restore` without --deliver.",
                "In a terminal, run <code>unrouted probe</code> with the option &quot;restore&quot; \
                 without the command line's option &quot;deliver&quot;.",
            ),
            (
                "Run `unrouted repair` for a plan, and then again with --apply. Run the command \
                 again.",
                "Use the Repair page. Try again.",
            ),
        ] {
            assert_eq!(prose(for_terminal).render().into_string(), for_page);
        }
    }

    #[test]
    fn a_name_stays_as_it_is_whatever_it_looks_like() {
        for name in ["`unrouted check`", "a --dist", "a\" (--ctl) `", "\\"] {
            let name = Name::from(name);
            let shown = prose(&format!("queue {name} needs --api")).to_string();
            assert_eq!(shown, format!("queue {name} needs the management API"));
        }
    }

    #[test]
    fn hindi_and_thai_are_text_and_what_cannot_be_seen_is_an_escape() {
        for text in ["नमस्ते दुनिया", "สวัสดีที่นี่"]
        {
            assert_eq!(with_marks(&Name::from(text).bare()), text);
        }
        for text in ["cafe\u{301}", "न\u{200c}म", "a\u{94d}", r"न\u{94d}"] {
            let escaped = Name::from(text).bare();
            assert_eq!(with_marks(&escaped), escaped);
        }
    }
}
