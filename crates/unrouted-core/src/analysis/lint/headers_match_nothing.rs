//! A headers binding that no message can satisfy.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::routing::route::headers::{Mode, conditions, skipped};

pub(super) const RULE: Rule = Rule {
    id: "headers-match-nothing",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let finding = |(source, binding): (_, &crate::model::topology::Binding)| {
        let (why, advice) = why_nothing(&binding.arguments)?;
        Some(
            subject
                .warning(
                    &RULE,
                    format!("binding {binding} matches no message: {why}"),
                    advice,
                )
                .at_binding(source, binding),
        )
    };
    subject
        .bindings_of(&[ExchangeType::Headers])
        .filter_map(finding)
        .collect()
}

fn why_nothing(arguments: &Table) -> Option<(String, &'static str)> {
    let (all, blind_copies) = (
        conditions(arguments).count(),
        conditions(arguments)
            .filter(|(name, _)| name == "BCC")
            .count(),
    );
    match (Mode::of(arguments).any, skipped(arguments).next()) {
        (true, Some((name, _))) if all == 0 => Some((
            format!("{name} starts with `x-` and is skipped"),
            "Use `x-match: any-with-x`, or rename the header.",
        )),
        (true, None) if all == 0 => Some((
            "`x-match: any` needs a condition".into(),
            "Add one, or use `x-match: all` to take everything.",
        )),
        (any, _) if blind_copies > 0 && (!any || blind_copies == all) => Some((
            "the broker removes BCC before a binding sees it".into(),
            "Match on another header.",
        )),
        _ => None,
    }
}
