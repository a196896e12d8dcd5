//! Publishes the copies of a replay, and acks each message when its copy is confirmed.
//!
//! The *window* limits how many messages have a copy on its way while the broker may lack their
//! ack. So it also limits the duplicates after a crash.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use unrouted_core::Name;
use unrouted_core::plan::replay::{Decision, Dispatch, ExactMessage, QueueLimits, Target, Wear};
use unrouted_publisher::Error as WireError;

use super::own_exchanges::OwnExchanges;
use super::room::{Fit, Rooms};
use super::run::{ReplayRun, Taken};
use crate::gate::outlet::{Answer, Outlet};

/// The broker's code for a fault of one message, such as its size.
const PRECONDITION_FAILED: u16 = 406;
/// After a delay, a replay with a rate catches up by at most this much.
const LONGEST_BURST: Duration = Duration::from_millis(10);

/// A message that is to be moved.
pub(super) struct Waiting {
    /// Its message is empty unless it may have to be renewed.
    pub(super) taken: Taken,
    copy: ExactMessage,
    /// The queue whose own exchange the copy must go through.
    only_to: Option<Name>,
    group: usize,
    target: Arc<Target>,
}

pub(super) enum InFlight {
    Move {
        taken: Taken,
        group: usize,
        target: Arc<Target>,
        size: usize,
    },
    Renewal(Taken),
}

/// What must happen before the next message of the backlog can be sent.
enum NextStep {
    Send,
    Leave(String),
    WaitForAnswers,
    WaitUntil(Instant),
    AskDepth(QueueLimits),
    DeclareExchange(Name),
}

pub(super) struct Sending {
    /// `None` if it has failed, or if a plan has no need for it.
    pub(super) outlet: Option<Outlet<InFlight>>,
    pub(super) own_exchanges: OwnExchanges,
    pub(super) window: u16,
    pub(super) run_id: String,
    sent: u64,
    rooms: Rooms,
    next_turn: Instant,
    last_sign_of_life: Instant,
    /// A refusal closes the channel, and leaves all copies in flight in doubt. So a copy goes alone
    /// if it is the first of its group, or larger than any that was stored.
    proven_groups: HashSet<usize>,
    largest_stored: usize,
    is_one_alone: bool,
    /// Later messages would fail too, or overtake the one that failed. Each has the reason.
    closed_groups: HashMap<usize, String>,
    closed_targets: HashMap<Arc<Target>, String>,
}

impl Sending {
    pub(super) fn new(
        outlet: Option<Outlet<InFlight>>,
        own_exchanges: OwnExchanges,
        window: u16,
        run_id: String,
    ) -> Self {
        Self {
            outlet,
            own_exchanges,
            window,
            run_id,
            sent: 0,
            rooms: Rooms::default(),
            next_turn: Instant::now(),
            last_sign_of_life: Instant::now(),
            proven_groups: HashSet::new(),
            largest_stored: 0,
            is_one_alone: false,
            closed_groups: HashMap::new(),
            closed_targets: HashMap::new(),
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.outlet.as_ref().map_or(0, Outlet::in_flight)
    }

    pub(super) fn silent_for(&self) -> Duration {
        self.last_sign_of_life.elapsed()
    }

    pub(super) async fn transfer(&mut self) -> Result<(), WireError> {
        match &mut self.outlet {
            Some(outlet) => outlet.transfer().await,
            None => std::future::pending().await,
        }
    }

    fn must_go_alone(&self, waiting: &Waiting) -> bool {
        !self.proven_groups.contains(&waiting.group)
            || waiting.copy.body.len() > self.largest_stored
    }

    fn next_step(&mut self, next: &Waiting) -> NextStep {
        let closed = self.closed_groups.get(&next.group);
        if let Some(why) = closed.or(self.closed_targets.get(&next.target)) {
            return NextStep::Leave(why.clone());
        }
        let step = match self.rooms.fit(&next.target, next.copy.body.len() as u64) {
            Fit::Full(limits) if limits.lost_after.is_some() => {
                return NextStep::Leave(format!(
                    "no consumer of queue {} takes its messages in time, so these would expire. \
                     Replay again when it is empty and has a consumer, or give it a dead-letter \
                     exchange that leads to a queue",
                    limits.queue
                ));
            }
            Fit::Full(QueueLimits { queue, .. }) => {
                return NextStep::Leave(format!(
                    "queue {queue} is full, or has a limit in bytes and is not empty. Let its \
                     consumers make room, and replay again"
                ));
            }
            Fit::TooLarge(queue) => {
                let why = format!("a message is larger than all that queue {queue} may hold");
                return NextStep::Leave(why);
            }
            Fit::NotBefore(time) => return NextStep::WaitUntil(time),
            Fit::Unknown(limits) => NextStep::AskDepth(limits.clone()),
            Fit::Fits => match &next.only_to {
                Some(queue) if self.own_exchanges.get(queue).is_none() => {
                    NextStep::DeclareExchange(queue.clone())
                }
                _ => NextStep::Send,
            },
        };
        let is_send = matches!(step, NextStep::Send);
        if self.in_flight() > 0 && (!is_send || self.must_go_alone(next)) {
            NextStep::WaitForAnswers
        } else if is_send && Instant::now() < self.next_turn {
            NextStep::WaitUntil(self.next_turn)
        } else {
            step
        }
    }

    fn publish(&mut self, copy: &ExactMessage, item: InFlight) {
        if self.in_flight() == 0 {
            self.last_sign_of_life = Instant::now();
        }
        if let Some(outlet) = &mut self.outlet {
            outlet.send(copy, item);
        }
    }
}

impl ReplayRun<'_> {
    pub(super) fn enqueue(&mut self, mut taken: Taken, decision: &Decision, target: Arc<Target>) {
        let message = match taken.wear {
            Wear::Harmless => std::mem::take(&mut taken.message),
            Wear::NearLimit | Wear::AtLimit => taken.message.clone(),
        };
        let (only_to, copy) = match self.plan.dispatch(message, decision) {
            Dispatch::AsAddressed(copy) => (None, copy),
            Dispatch::OnlyTo(queue, copy) => (Some(queue), copy),
        };
        self.backlog.push_back(Waiting {
            taken,
            copy,
            only_to,
            group: decision.group,
            target,
        });
    }

    /// Returns when to call it again, if it waits for a time and not for the broker.
    pub(super) async fn send_what_may_go(&mut self) -> Option<Instant> {
        loop {
            if self.is_halted() {
                for waiting in std::mem::take(&mut self.backlog) {
                    self.leave(waiting.taken);
                }
            }
            let in_flight = self.sending.in_flight();
            let is_window_full = in_flight + self.intake.unsure_acks >= self.sending.window.into();
            if is_window_full || (self.sending.is_one_alone && in_flight > 0) {
                return None;
            }
            self.sending.is_one_alone = false;
            // Until it is renewed, such a message would not survive a crash.
            if let Some(taken) = self.to_renew.pop_front() {
                self.renew(taken);
                continue;
            }
            match self.sending.next_step(self.backlog.front()?) {
                NextStep::Send => self.send_first(),
                NextStep::Leave(why) => self.leave_first(why),
                NextStep::WaitForAnswers => return None,
                NextStep::WaitUntil(time) => return Some(time),
                NextStep::AskDepth(limits) => {
                    let asked = self.ask_depth(&limits).await;
                    self.heed_failed_request(asked, "the depth of a queue could not be read");
                }
                NextStep::DeclareExchange(queue) => {
                    let declared = self.declare_exchange(&queue).await;
                    let what = "their key is the name of another queue, and the temporary exchange \
                                that avoids that queue could not be made";
                    self.heed_failed_request(declared, what);
                }
            }
        }
    }

    fn renew(&mut self, taken: Taken) {
        if self.sending.outlet.is_none() {
            self.intake.hold(taken.handle);
            return self.rescue(taken);
        }
        let copy = self.plan.source.renewal(taken.message.clone());
        self.sending.publish(&copy, InFlight::Renewal(taken));
    }

    fn send_first(&mut self) {
        let Some(waiting) = self.backlog.pop_front() else {
            return;
        };
        let sending = &mut self.sending;
        sending.is_one_alone = sending.must_go_alone(&waiting);
        let mut copy = waiting.copy;
        if let Some(exchange) = waiting
            .only_to
            .and_then(|it| sending.own_exchanges.get(&it))
        {
            copy.exchange = exchange.clone();
        }
        sending.sent += 1;
        copy.mark_replayed(&format!("{}-{}", sending.run_id, sending.sent));
        sending.rooms.take(&waiting.target, copy.body.len() as u64);
        if let Some(rate) = self.options.rate {
            let turn = sending.next_turn.max(Instant::now() - LONGEST_BURST);
            sending.next_turn = turn + Duration::from_secs(1) / rate.get();
        }
        let item = InFlight::Move {
            taken: waiting.taken,
            group: waiting.group,
            target: waiting.target,
            size: copy.body.len(),
        };
        sending.publish(&copy, item);
    }

    fn leave_first(&mut self, why: String) {
        if let Some(waiting) = self.backlog.pop_front() {
            self.plan.groups[waiting.group].failure.get_or_insert(why);
            self.leave(waiting.taken);
        }
    }

    async fn ask_depth(&mut self, limits: &QueueLimits) -> Result<(), WireError> {
        let sending = &mut self.sending;
        let outlet = sending.outlet.as_mut().ok_or(WireError::Closed)?;
        let asking = outlet.ask_about_queue(&limits.queue);
        let state = self.gate.with_timeout(asking).await?;
        let size = self.backlog.front().map_or(0, |next| next.copy.body.len());
        sending
            .rooms
            .learn(limits, state, size as u64, sending.window);
        Ok(())
    }

    async fn declare_exchange(&mut self, queue: &Name) -> Result<(), WireError> {
        let outlet = self.sending.outlet.as_mut().ok_or(WireError::Closed)?;
        let declaring = self.sending.own_exchanges.declare(outlet, queue);
        self.gate.with_timeout(declaring).await
    }

    /// A refused request was for the first message of the backlog.
    fn heed_failed_request(&mut self, result: Result<(), WireError>, what: &str) {
        match (result, self.backlog.front()) {
            (Ok(()), _) => {}
            (Err(error @ (WireError::Refused { .. } | WireError::Options(_))), Some(first)) => {
                let why = format!("{what}: {error}");
                self.sending.closed_groups.insert(first.group, why);
            }
            (Err(error), _) => self.lose_outlet(&error.to_string()),
        }
    }

    /// Returns whether there were any.
    pub(super) fn take_answers(&mut self) -> bool {
        let answers = match self.sending.outlet.as_mut().map(Outlet::take_answers) {
            Some(Ok(answers)) => answers,
            Some(Err(error)) => {
                self.lose_outlet(&error.to_string());
                return true;
            }
            None => return false,
        };
        let has_answers = !answers.is_empty();
        if has_answers {
            self.sending.last_sign_of_life = Instant::now();
        }
        for (item, answer) in answers {
            self.settle(item, &answer);
        }
        has_answers
    }

    pub(super) fn lose_outlet(&mut self, cause: &str) {
        let outlet = self.sending.outlet.take();
        let why = match outlet.as_ref().and_then(|it| it.blocked_because.as_ref()) {
            Some(alarm) => format!("{cause}, while the broker blocked publishers ({alarm})"),
            None => cause.to_owned(),
        };
        self.halt(why.clone());
        for (item, answer) in outlet.map_or(Vec::new(), |outlet| outlet.abandon(&why)) {
            self.settle(item, &answer);
        }
    }

    fn settle(&mut self, item: InFlight, answer: &Answer) {
        if let Answer::Unknown(why) = answer {
            self.report.in_doubt += 1;
            self.halt(why.clone());
        }
        match item {
            InFlight::Renewal(taken) if *answer == Answer::Stored => {
                self.intake.ack(taken.handle);
                self.report.renewed += 1;
            }
            InFlight::Renewal(taken) => {
                self.halt(format!(
                    "a message is near the queue's delivery limit, and its copy could not be put \
                     into the queue: {}",
                    answer.describe()
                ));
                self.intake.hold(taken.handle);
                self.rescue(taken);
            }
            InFlight::Move {
                taken, group, size, ..
            } if *answer == Answer::Stored => {
                self.intake.ack(taken.handle);
                self.report.replayed += 1;
                self.plan.groups[group].replayed += 1;
                self.sending.proven_groups.insert(group);
                self.sending.largest_stored = self.sending.largest_stored.max(size);
            }
            InFlight::Move {
                taken,
                group,
                target,
                ..
            } => {
                self.note_failure(group, target, answer);
                self.leave(taken);
            }
        }
    }

    fn note_failure(&mut self, group: usize, target: Arc<Target>, answer: &Answer) {
        let why = format!("a message stayed, because {}", answer.describe());
        self.plan.groups[group].failure.get_or_insert(why.clone());
        match answer {
            Answer::Nacked => {
                // The other queues keep their copies.
                self.report.in_doubt += u64::from(target.queues.len() > 1);
                self.sending.closed_targets.insert(target, why);
            }
            Answer::Refused(None | Some(PRECONDITION_FAILED), _) => {}
            _ => drop(self.sending.closed_groups.insert(group, why)),
        }
    }
}
