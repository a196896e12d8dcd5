//! How a message gets to its first exchange: the address as the client wrote it, and permissions.
//!
//! An *obstacle* stops the message before it is routed, or may do so. The message is explained as
//! if there were none, and the answer is corrected afterwards. So a user who is refused also learns
//! whether the message would then arrive.

mod account;
mod address;
mod amqp10;
mod client_view;
mod destination;
mod fixes;
mod mqtt;
mod named_queue;
mod obstacle;
mod pattern;
mod permissions;
mod report;
mod stomp;
mod subscriptions;
mod topic_permission;

pub use report::{MqttSubscription, PermissionCheck, Translation, WayIn};

use super::hints::{Hint, HintCause};
use super::{Details, Explainer, Explanation, Question};
use crate::model::coverage::OmissionKind;
use crate::routing::route::Outcome;
use address::{Client, Translated};
use obstacle::Obstacle;

/// Explains the message that the client's address means, as far as the user's permissions let it in.
pub(super) fn explain(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
) -> Explanation {
    let Some(client) = Client::of(explainer.snapshot, details) else {
        return explain_translated(explainer, question, details, None);
    };
    let translated = match client.translate(question.message.headers) {
        Ok(translated) => translated,
        Err(obstacle) => return explain_bad_address(explainer, question, &client, obstacle),
    };
    let question = Question {
        message: translated.message(),
        ..*question
    };
    let mut details = *details;
    details.expiration = details.expiration.or(translated.expiration);
    explain_translated(explainer, &question, &details, Some((&client, &translated)))
}

/// Explains a message whose exchange and key are known. `address` is `None` for AMQP 0-9-1. It
/// collects the obstacles from the permissions and from the queue that the address names, and
/// routes the message as if that queue were declared. Then it puts the fixes into the client's
/// terms, adds the MQTT subscriptions, applies the obstacles, and says what the client sees.
fn explain_translated(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
    address: Option<(&Client<'_>, &Translated)>,
) -> Explanation {
    let mut way_in = WayIn::default();
    let mut obstacles = Vec::new();
    let translated = address.map(|(_, translated)| translated);
    let declared_queue = translated.and_then(Translated::declared_queue);
    if let Some(checked) = permissions::check(explainer, question, details, declared_queue) {
        way_in.permissions = checked.checks;
        obstacles = checked.obstacles;
    }

    let mut with_new_queue = None;
    if let Some((client, translated)) = address {
        way_in.address = Some(client.report(Some(translated)));
        way_in.notes.clone_from(&translated.notes);
        way_in.notes.extend(client.vhost_note(explainer, question));
        let queue = named_queue::examine(explainer, question, translated);
        way_in.notes.extend(queue.note);
        obstacles.extend(queue.obstacle);
        for message in &translated.invalid_headers {
            obstacles.push(Obstacle::Refusal(HintCause::InvalidHeader, message.clone()));
        }
        with_new_queue = queue.snapshot_after;
    }
    let mut explanation = match &with_new_queue {
        Some(snapshot) => {
            let is_visible = |vhost: &[u8]| explainer.vhosts.contains_key(vhost);
            let mut changed = Explainer::new(snapshot).restricted(is_visible);
            changed.addresses.clone_from(&explainer.addresses);
            changed.explain_published(question, details)
        }
        None => explainer.explain_published(question, details),
    };

    fixes::adapt(explainer, question, details, &mut explanation.hints);
    let misses =
        explanation.outcome == Outcome::Unroutable || explanation.reaches_intended == Some(false);
    if misses && let Some(surprise) = translated.and_then(|it| it.surprise.clone()) {
        let hint = Hint::of(HintCause::AddressTranslation, surprise);
        explanation.hints.insert(0, hint);
    }
    way_in.subscriptions = subscriptions::near(explainer, question, &explanation.trace, misses);
    let checks = &way_in.permissions;
    // Every permission was decided, so permissions no longer count as not examined.
    if !checks.is_empty() && checks.iter().all(|check| check.allowed.is_some()) {
        let omissions = &mut explanation.trace.not_examined;
        omissions.retain(|omission| !omission.is(OmissionKind::Permissions));
    }
    obstacle::apply(obstacles, &mut explanation, &mut way_in);
    // Without an address or a user, the way in is shown only if it has subscriptions.
    if details.address.is_some() || details.user.is_some() {
        let protocol = details.address.map(|(protocol, _)| protocol);
        way_in.client_sees = client_view::describe(protocol, &explanation);
    } else if way_in.subscriptions.is_empty() {
        return explanation;
    }
    explanation.way_in = Some(way_in);
    explanation
}

/// The answer for an address that means no exchange and key.
fn explain_bad_address(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    client: &Client<'_>,
    obstacle: Obstacle,
) -> Explanation {
    let mut explanation = explainer.explain_unknown_vhost(question);
    // Only the empty frame of that answer is wanted.
    explanation.hints.clear();
    let mut way_in = WayIn {
        address: Some(client.report(None)),
        ..WayIn::default()
    };
    obstacle::apply(vec![obstacle], &mut explanation, &mut way_in);
    way_in.client_sees = client_view::describe(Some(client.protocol), &explanation);
    explanation.way_in = Some(way_in);
    explanation
}
