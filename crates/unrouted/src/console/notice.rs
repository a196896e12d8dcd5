//! A coloured box with a title and a few sentences.

use maud::{Markup, Render, html};
use unrouted_core::Severity;

use crate::render::verdict::VerdictKind;

/// The colour of a notice or a badge.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Bad,
    Warning,
    Info,
    Neutral,
}

impl Tone {
    pub(super) fn css_class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warning => "warning",
            Self::Info => "info",
            Self::Neutral => "neutral",
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Bad,
            Severity::Warning => Self::Warning,
            _ => Self::Info,
        }
    }
}

impl From<VerdictKind> for Tone {
    fn from(kind: VerdictKind) -> Self {
        match kind {
            VerdictKind::Good => Self::Good,
            VerdictKind::Doubtful => Self::Warning,
            VerdictKind::Bad => Self::Bad,
        }
    }
}

pub(super) struct Notice {
    tone: Tone,
    pub(super) title: String,
    text: String,
}

impl Notice {
    pub(super) fn new(tone: Tone, title: &str, text: impl AsRef<str>) -> Self {
        Self {
            tone,
            title: title.into(),
            text: sentence(text.as_ref()),
        }
    }

    /// Adds a sentence. An empty one adds nothing.
    pub(super) fn and(mut self, more: &str) -> Self {
        if !more.is_empty() {
            self.text.push(' ');
            self.text.push_str(&sentence(more));
        }
        self
    }
}

impl Render for Notice {
    fn render(&self) -> Markup {
        let role = match self.tone {
            Tone::Bad => "alert",
            _ => "status",
        };
        html! {
            .notice.(self.tone.css_class()) role=(role) {
                strong { (self.title) }
                p { (self.text) }
            }
        }
    }
}

/// Adds a capital and a full stop where they are missing. The libraries write their messages
/// without them, to follow a label such as `error:`.
pub(super) fn sentence(text: &str) -> String {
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
