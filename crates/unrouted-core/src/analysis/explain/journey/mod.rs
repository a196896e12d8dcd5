//! Follows a message on from its first queues, as far as it moves with no client acting.

mod clusters;
mod itinerary;
mod steps;

pub(super) use clusters::OtherCluster;
pub(crate) use itinerary::{CarriedMessage, Itinerary, LinkOnPath, Stay};
pub use steps::{
    Ending, Journey, JourneyEvent, JourneyOutcome, JourneyStep, Onward, UnreadBroker, Via,
};

use super::{Details, Explainer, Question};
use crate::routing::route::Overlay;

impl<'a> Explainer<'a> {
    /// Follows a message to its end, without hints or risks. `details.address` is not looked at.
    pub(crate) fn follow(
        &self,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Itinerary<'_, 'a> {
        self.follow_changed(question, details, &|overlay| overlay)
    }

    /// As [`Self::follow`], after a change to the bindings of the question's vhost on every node.
    pub(crate) fn follow_changed(
        &self,
        question: &Question<'_>,
        details: &Details<'_>,
        change: &dyn Fn(Overlay) -> Overlay,
    ) -> Itinerary<'_, 'a> {
        let mut itinerary = Itinerary::default();
        let Some(prepared) = self.prepared(question.vhost) else {
            return itinerary;
        };
        let overlay = change(prepared.overlays()[0].clone());
        for queue in prepared.router.publish(&question.message, &overlay).queues {
            itinerary.stays.push(Stay {
                connection: None,
                snapshot: self.snapshot,
                prepared,
                queue: queue.clone(),
                message: CarriedMessage::new(&question.message, details.expiration),
                via: None,
                is_certain: true,
                delay_ms: 0,
                was_dead_lettered: false,
                is_intended: question.intended == Some(&queue[..]),
                is_link_queue: false,
                ending: Some(Ending::Rests),
                leaves_by: Vec::new(),
                parent: None,
                arrived_by: None,
                taken_by: Vec::new(),
            });
        }
        itinerary
    }
}
