//! Small pieces that many pages use.

use maud::{Markup, Render, html};
use unrouted_core::diff::{Direction, Effects};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Binding, Destination, ExchangeType, Name, Severity};

use super::visit::{View, Visit};
use crate::render::verdict::Mood;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Bad,
    Doubtful,
    Notable,
    Plain,
}

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Doubtful => "doubtful",
            Self::Notable => "notable",
            Self::Plain => "plain",
        }
    }

    pub(super) fn of(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Bad,
            Severity::Warning => Self::Doubtful,
            _ => Self::Notable,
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

    pub(super) fn and(self, more: &str) -> Self {
        Self {
            text: format!("{} {}", self.text, sentence(more)),
            ..self
        }
    }
}

impl Render for Notice {
    fn render(&self) -> Markup {
        html! {
            .notice.(self.tone.class()) role=(if self.tone == Tone::Bad { "alert" } else { "status" }) {
                strong { (self.title) } p { (self.text) }
            }
        }
    }
}

/// The analyses word things to follow a label, in lower case and without a full stop.
pub(super) fn sentence(text: &str) -> String {
    let text = text.trim();
    let starts_with_a_word = text
        .split([' ', ':'])
        .next()
        .is_some_and(|word| word.chars().all(|letter| letter.is_ascii_lowercase()));
    let (first, rest) = text.split_at(usize::from(starts_with_a_word && !text.is_empty()));
    format!(
        "{}{rest}{}",
        first.to_uppercase(),
        if text.ends_with('.') || text.is_empty() {
            ""
        } else {
            "."
        }
    )
}

/// Our own advice, in which backticks mark commands.
pub(super) fn advice(text: &str) -> Markup {
    html! { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub(super) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span .badge.(tone.class()) { (text) } }
}

/// With invisible characters spelt out.
pub(super) fn plain(name: &Name) -> String {
    name.bare().replace("\\\"", "\"")
}

pub(super) fn name(name: &Name) -> Markup {
    html! { bdi .name { (plain(name)) } }
}

pub(super) fn exchange_title(name: &Name) -> String {
    if name.is_empty() {
        "(default)".into()
    } else {
        plain(name)
    }
}

pub(super) fn object(visit: &Visit<'_>, object: &Destination) -> Markup {
    html! { a .name href=(visit.link_to(object)) { bdi { (exchange_title(&object.name)) } } }
}

pub(super) fn exchange(visit: &Visit<'_>, name: &Name) -> Markup {
    object(visit, &Destination::exchange(name.clone()))
}

pub(super) fn queue(visit: &Visit<'_>, name: &Name) -> Markup {
    object(visit, &Destination::queue(name.clone()))
}

pub(super) fn nodes(nodes: &[Name]) -> String {
    list(nodes.iter().map(Name::bare))
}

/// What a binding matches on, as its exchange's type reads it.
pub(super) fn criterion(kind: Option<ExchangeType>, binding: &Binding) -> Markup {
    html! {
        @match kind {
            Some(ExchangeType::Headers) => { span .muted { "matched on headers " } code { (binding.arguments) } }
            _ if binding.key.is_empty() => span .muted { "(no routing key)" },
            Some(ExchangeType::Fanout) => { code { (name(&binding.key)) } span .muted { " ignored by a fanout" } }
            _ => code { (name(&binding.key)) },
        }
        @if kind != Some(ExchangeType::Headers) && !binding.arguments.is_empty() { span .muted { " with " } code { (binding.arguments) } }
    }
}

/// Whether the nodes route a binding. Where their tables were not read, it claims nothing.
pub(super) fn health(view: &View<'_, '_>, exchange: &Name, binding: &Binding) -> Markup {
    let dead_on = view.outline.dead_on(exchange, binding);
    html! {
        @if !dead_on.is_empty() {
            a href=(view.link("/findings")) { (badge(Tone::Bad, format!("dead on {}", nodes(&dead_on)))) }
        } @else if !view.outline.has(&binding.destination) {
            (badge(Tone::Bad, "the destination does not exist"))
        } @else {
            span .muted { "listed" }
        }
    }
}

pub(super) fn number(value: Option<u64>) -> String {
    value.map_or("–".into(), |value| {
        count(value as usize, "")
            .trim_end_matches([' ', 's'])
            .to_owned()
    })
}

pub(super) fn rate(per_second: f64) -> String {
    if per_second < 100.0 {
        format!("{per_second:.1}/s")
    } else {
        number(Some(per_second as u64)) + "/s"
    }
}

/// From RFC 3339.
pub(super) fn time(written: &str) -> Markup {
    html! { time datetime=(written) { (written.replace('T', " ").trim_end_matches('Z')) } }
}

pub(super) fn heading(title: impl Render, about: impl Render, actions: Markup) -> Markup {
    html! { .heading { div { h1 { (title) } p .muted { (about) } } .actions { (actions) } } }
}

pub(super) fn empty(title: &str, text: impl Render) -> Markup {
    html! { .empty { strong { (title) } p { (text) } } }
}

pub(super) fn effects(effects: &Effects) -> Markup {
    const SHOWN: usize = 20;
    html! {
        ul .effects {
            @for effect in effects.effects.iter().take(SHOWN) {
                li .(if effect.effect == Direction::Lost { "lost" } else { "gained" }) { (sentence(&effect.to_string())) }
            }
            @if effects.effects.len() > SHOWN { li { "And " (effects.effects.len() - SHOWN) " more." } }
            @for doubt in &effects.undecided { li { (sentence(doubt)) } }
            @if effects.effects.is_empty() && effects.undecided.is_empty() { li { "No queue gains or loses any key." } }
        }
    }
}

impl From<Mood> for Tone {
    fn from(mood: Mood) -> Self {
        match mood {
            Mood::Good => Self::Good,
            Mood::Doubtful => Self::Doubtful,
            Mood::Bad => Self::Bad,
        }
    }
}
