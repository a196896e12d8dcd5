//! Files in a folder that have nothing to do with a topology, and the one note that names them.

use std::sync::LazyLock;

use pcre2::bytes::Regex;

use super::terraform;
use crate::model::phrase::{count, list};

/// Only so many bytes at the start of a file are searched for signs.
const SEARCHED_BYTES: usize = 1 << 20;

/// What a damaged, cut or failed form of one of our inputs still has, one sign on each line.
const SIGNS_OF_AN_INPUT: &str = r#"(?x)
      \A \x1f \x8b
    | \A \W* (Error | %ArgumentError | badrpc | Timeout: | error" | name ["\s,;] | \z)
    | (exchanges | queues | bindings | policies | parameters | vhosts?) (" | ' | ”) \s* :
    | rabbit(mq)?_version (" | ' | ”) | definitions [\w.-]* \.json "? :
    | " (routing_key | durable | auto_delete | definition | unrouted-snapshot) "
    | rabbitmq\.com/v\d
    | \[\[ \s* route
    | Listing \s (exchanges | queues | bindings | policies)
    | source_name | \b exchange [\t",;] .* [\t",;] (queue | exchange) \b
    | (\t | ",") (direct | topic | fanout | headers | true | false) \b
    | \{resource, | \{ (topic_trie | route,)
    | │ \s name \s | \| \s+ (name | source) \s+ \|
"#;

static SIGNS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(SIGNS_OF_AN_INPUT).expect("the pattern is fixed and valid"));

/// Whether a file that cannot be read may be skipped. One that looks like a damaged input may not,
/// because the other files alone would give false findings.
pub(super) fn may_be_stray(bytes: &[u8]) -> bool {
    // Without its NUL bytes, UTF-16 shows the same signs.
    let start = bytes.iter().take(SEARCHED_BYTES);
    let text: Vec<u8> = start.copied().filter(|byte| *byte != 0).collect();
    let is_script = text.starts_with(b"#!");
    is_script || SIGNS.is_match(&text).is_ok_and(|has_sign| !has_sign)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SkippedFiles {
    /// Each file's name, and why it was skipped.
    files: Vec<(String, String)>,
    pub(super) has_terraform_code: bool,
}

impl SkippedFiles {
    pub(super) fn add(&mut self, name: &str, why: &str) {
        self.files.push((name.into(), why.into()));
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.has_terraform_code |= other.has_terraform_code;
    }

    pub(crate) fn note(&self) -> Option<String> {
        match &self.files[..] {
            [] => None,
            [(name, why)] => Some(format!("{name} was skipped: {why}")),
            several => {
                let mut note = format!(
                    "{} were skipped: {}. To learn why one is not read, name it alone",
                    count(several.len(), "file"),
                    list(several.iter().map(|(name, _)| name))
                );
                if self.has_terraform_code {
                    note += &format!(". {}", terraform::ADVICE);
                }
                Some(note)
            }
        }
    }
}
