//! Tells what a line of a pasted terminal session is, from how it looks.
//!
//! A listing is the text or CSV that `rabbitmqctl list_*` prints. Its text form has tabs between
//! the cells, so a line with a tab is taken for a row. A banner is the line above a listing, such
//! as `Listing queues for vhost / ...`.

use super::command::parse_command;
use super::context::Banner;

const PROMPT_SIGNS: [char; 5] = ['$', '#', '>', '%', '❯'];

/// How the lines start with which rabbitmqctl, Erlang and kubectl report a failure.
const FAILURE_PREFIXES: &[&str] = &[
    "Error:",
    "Error (",
    "%ArgumentError",
    "** (",
    "Stack trace",
    "{:badrpc",
    "{badrpc",
    "command terminated with exit code",
];

/// The kind of bracketed value that a text starts with.
#[derive(Clone, Copy)]
pub(super) enum Opening {
    Json,
    ErlangTerms,
    /// `[]`, which is valid in both.
    EmptyList,
}

impl Opening {
    /// Judges by the first three characters that are not white space. `None` for any other text.
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut characters = text.chars().filter(|character| !character.is_whitespace());
        let first = characters.next()?;
        let second = characters.next();
        let third = characters.next();
        match (first, second, third) {
            ('[', Some(']'), _) => Some(Self::EmptyList),
            // An Erlang row starts with an atom or a tuple. A JSON object starts with a quoted key.
            ('[', Some('{'), Some('a'..='z' | '{')) => Some(Self::ErlangTerms),
            // A lone bracket counts as JSON that is cut short, here and in the next arm.
            ('[', Some('{' | '"') | None, _) => Some(Self::Json),
            // `/` starts a comment. That is not JSON, but the JSON reader gives the best error for
            // it.
            ('{', Some('"' | '}' | '/') | None, _) => Some(Self::Json),
            _ => None,
        }
    }
}

/// Whether a line cannot be a row of a listing, and so ends the listing above it.
pub(super) fn ends_listing(line: &str) -> bool {
    Banner::parse(line).is_some()
        || is_timeout_notice(line)
        || is_prompt(line)
        || is_failure(line)
        || parse_command(line).is_some()
        || (!line.contains('\t') && Opening::of(line).is_some())
}

/// Whether a line is the time limit that `list_queues` states before its banner. That is not a
/// failure.
pub(super) fn is_timeout_notice(line: &str) -> bool {
    line.starts_with("Timeout: ")
}

/// Whether a line reports that a command failed.
pub(super) fn is_failure(line: &str) -> bool {
    !line.contains('\t')
        && FAILURE_PREFIXES
            .iter()
            .any(|prefix| line.starts_with(prefix))
}

/// Whether a line looks like a shell's prompt, alone or with a command.
pub(super) fn is_prompt(line: &str) -> bool {
    if line.contains('\t') {
        return false;
    }
    let first_word = line.split(' ').next().unwrap_or_default();
    let is_powershell = line.starts_with("PS ");
    // Such as `[root@mq-0 ~]# ls` or `(venv) mq-0 $ ls`.
    let starts_in_brackets = first_word.starts_with(['[', '('])
        && (line.contains("]$") || line.contains("]#") || line.contains("$ "));
    // Such as `root@mq-0:~#` or `mq-0 $ `. A last sign alone would match too much other text.
    let is_prompt_alone = line.trim_end().ends_with(PROMPT_SIGNS)
        && (line.contains(['@', ':', '~']) || line.ends_with(' '));
    first_word.ends_with(PROMPT_SIGNS) || is_powershell || starts_in_brackets || is_prompt_alone
}
