//! A gate to the fake broker, with a journal in memory. It uses the real planner.
//!
//! A *job* repairs one exchange. One that succeeds gives the broker its healthy snapshot.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use unrouted_core::plan::{Filter, Job, Repair};
use unrouted_core::{Name, Snapshot};

use super::fake_broker::{FakeBroker, NODES, healthy};
use super::simulation::START;
use crate::watch::repairs::gate::{Attempt, RepairGate, Setback};
use crate::watch::repairs::limits::PastRepair;

/// The snapshot as it is read from nodes that have no alarm, and are not partitioned.
pub(super) fn calm(snapshot: Snapshot) -> Snapshot {
    with_status(snapshot, json!({"mem_alarm": false}))
}

/// Adds what the management API would say of the first node.
pub(super) fn with_status(mut snapshot: Snapshot, mut status: Value) -> Snapshot {
    status["name"] = NODES[0].into();
    snapshot.add_node_statuses(vec![serde_json::from_value(status).unwrap()]);
    snapshot
}

pub(super) struct JournalledJob {
    /// When it began, in seconds since the start of the test.
    pub(super) second: u64,
    has_succeeded: bool,
    details: Value,
}

#[derive(Default)]
pub(super) struct GateState {
    pub(super) jobs: Vec<JournalledJob>,
    /// What the journal says was left.
    pub(super) refusals: Vec<String>,
    pub(super) freeze: Option<String>,
    pub(super) stopped_members: Vec<Name>,
    /// Every job fails at its first step.
    pub(super) fails_jobs: bool,
    /// Every round fails before it has a plan.
    pub(super) is_unreachable: bool,
    pub(super) job_time: Duration,
    /// How often the gate was asked for a round.
    pub(super) rounds: usize,
}

/// Clones share their state, as processes share a journal.
#[derive(Clone)]
pub(super) struct FakeGate {
    broker: FakeBroker,
    state: Rc<RefCell<GateState>>,
}

impl FakeGate {
    /// A round reads for 3 seconds, and its job takes 2.
    pub(super) fn new(broker: &FakeBroker) -> Self {
        let state = GateState {
            job_time: Duration::from_secs(2),
            ..GateState::default()
        };
        Self {
            broker: broker.clone(),
            state: Rc::new(RefCell::new(state)),
        }
    }

    pub(super) fn state(&self) -> RefMut<'_, GateState> {
        self.state.borrow_mut()
    }

    /// When each job began, in seconds since the start of the test.
    pub(super) fn job_times(&self) -> Vec<u64> {
        self.state().jobs.iter().map(|job| job.second).collect()
    }

    async fn run_job(&self, job: Job) -> Attempt {
        self.state().jobs.push(JournalledJob {
            second: self.broker.started.elapsed().as_secs(),
            has_succeeded: false,
            details: json!(job),
        });
        let job_time = self.state().job_time;
        sleep(job_time).await;
        if self.state().fails_jobs {
            let failure = Some("add the bridge (the node timed out)".into());
            return Attempt { job, failure };
        }
        self.state().jobs.last_mut().unwrap().has_succeeded = true;
        self.broker.state().snapshot = calm(healthy());
        Attempt { job, failure: None }
    }
}

impl RepairGate for FakeGate {
    fn past_repairs(&mut self, _: &Snapshot, since: i64) -> Result<Vec<PastRepair>, String> {
        let mut past = Vec::new();
        for job in &self.state().jobs {
            let time = START + job.second as i64;
            if time >= since {
                past.push(PastRepair::new(
                    time,
                    job.has_succeeded,
                    job.details.clone(),
                ));
            }
        }
        Ok(past)
    }

    fn refusal(&self) -> Result<Option<String>, String> {
        Ok(self.state().freeze.clone())
    }

    fn record_left(&self, _: &Name, _: &Name, why: &str) {
        self.state().refusals.push(why.into());
    }

    async fn plan(&self, snapshot: &Snapshot, mut filter: Filter) -> Result<Repair, String> {
        filter.set_stopped_members(self.state().stopped_members.clone());
        let run_id = self.state().jobs.len().to_string();
        Ok(Repair::plan(snapshot, &filter, &run_id))
    }

    async fn repair(
        &mut self,
        _: Option<&Name>,
        filter: Filter,
        mut may_run: impl FnMut(&Job) -> bool,
    ) -> Result<Vec<Attempt>, Setback> {
        self.state().rounds += 1;
        if self.state().is_unreachable {
            return Err(Setback::Failed("the API does not answer".into()));
        }
        sleep(Duration::from_secs(3)).await;
        let snapshot = self.broker.state().snapshot.clone();
        let plan = self.plan(&snapshot, filter).await.unwrap();
        let mut attempts = Vec::new();
        for job in plan.jobs {
            if may_run(&job) {
                attempts.push(self.run_job(job).await);
            }
        }
        Ok(attempts)
    }
}
