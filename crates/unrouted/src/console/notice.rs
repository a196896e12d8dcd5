//! A coloured box with a title and a few sentences.

use maud::{Markup, Render, html};
use unrouted_core::Severity;

use super::prose::{as_sentence, prose};
use crate::render::verdict::{Verdict, VerdictKind};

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

#[derive(Clone)]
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
            text: as_sentence(text.as_ref()),
        }
    }

    /// Adds a sentence. An empty one adds nothing.
    pub(super) fn and(mut self, more: &str) -> Self {
        if !more.is_empty() {
            self.text.push(' ');
            self.text.push_str(&as_sentence(more));
        }
        self
    }
}

impl From<&Verdict> for Notice {
    fn from(verdict: &Verdict) -> Self {
        Self::new(verdict.kind().into(), verdict.word, &verdict.text)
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
                strong { (prose(&self.title)) }
                p { (prose(&self.text)) }
            }
        }
    }
}
