//! Puts the fixes of hints into the client's own terms, and tests them against its permissions.

use super::address::Client;
use super::permissions;
use crate::analysis::explain::hints::{Fix, Hint, HintCause};
use crate::analysis::explain::{ClientProtocol, Details, Explainer, Question};
use crate::model::value::Table;
use crate::routing::route::Message;

/// Rebuilds each hint that has fixes. A fix that the client's protocol cannot send is removed. One
/// that the user may not publish stays, and says so.
pub(super) fn adapt(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
    hints: &mut [Hint],
) {
    if details.address.is_none() && details.user.is_none() {
        return;
    }
    let is_stomp = matches!(details.address, Some((ClientProtocol::Stomp, _)));
    for hint in hints {
        let Some(cause) = hint.kind() else {
            continue;
        };
        if cause == HintCause::CopyHeader && is_stomp {
            hint.advise_instead(
                "STOMP cannot send an array, so remove the header. To reach more keys, send the \
                 message once for each.",
            );
        } else if !hint.fixes.is_empty() {
            let fixes = hint.fixes.iter();
            let adapted = fixes.map(|fix| adapt_fix(explainer, question, details, fix.clone()));
            *hint = Hint::new(hint.rank, cause, hint.culprit().to_owned(), adapted)
                .with_distance(hint.distance)
                .or_advice(advice_without_fix(cause));
        }
    }
}

/// What to do if the client's protocol can send none of a hint's fixes.
fn advice_without_fix(cause: HintCause) -> &'static str {
    match cause {
        HintCause::CopyHeader => {
            "The client's protocol cannot send that array, so remove the header."
        }
        HintCause::AmqDefault | HintCause::InternalExchange | HintCause::SimilarExchange => {
            "The client's protocol cannot name the other exchange, so check which exchange the \
             settings of its plugin give."
        }
        _ => {
            "The client's protocol cannot send a message that would match, so add a binding that \
             matches the message as it is."
        }
    }
}

/// `None` if the client's protocol cannot send the changed message.
fn adapt_fix(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
    mut fix: Fix,
) -> Option<Fix> {
    let changes_address = fix.exchange.is_some() || fix.routing_key.is_some();
    // A fix that changes nothing about the publish is the same for every client.
    if !changes_address && fix.headers.is_none() && fix.vhost.is_none() {
        return Some(fix);
    }
    let original = question.message;
    let headers = match fix.headers.as_ref().and_then(|json| json.as_object()) {
        Some(fields) => Table::from_json(fields),
        None => original.headers.clone(),
    };
    let changed = Question {
        vhost: fix.vhost.as_deref().unwrap_or(question.vhost),
        message: Message {
            exchange: fix.exchange.as_deref().unwrap_or(original.exchange),
            routing_key: fix.routing_key.as_deref().unwrap_or(original.routing_key),
            headers: &headers,
        },
        intended: question.intended,
    };
    let mut summary = fix.summary.clone();
    if let Some(client) = Client::of(explainer.snapshot, details) {
        // Headers that the fix leaves alone have been translated already.
        let no_headers = Table::default();
        let mut message = changed.message;
        if fix.headers.is_none() {
            message.headers = &no_headers;
        }
        let address = client.address_for(&message)?;
        if changes_address {
            summary = format!("{summary}, which is {}", client.describe(&address));
        }
    }
    if let Some(checked) = permissions::check(explainer, &changed, details, None)
        && checked.is_refused()
    {
        summary = format!(
            "{summary} (user {} is not yet allowed to publish that, and needs the permission)",
            checked.user
        );
    }
    fix.summary = summary;
    Some(fix)
}
