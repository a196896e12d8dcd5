//! Reads the counters of all queues from the best source that was given, once or for a survey.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use unrouted_core::live::LiveError;
use unrouted_core::losses::{CloserLook, LossSurvey, Losses, QueueCounters, QueueCounting};
use unrouted_core::{Gap, GapKind, Name, Snapshot};

use super::counters::scrape_failure;
use super::{ReadDepth, nothing_to_read_with};
use crate::broker::Broker;
use crate::error::{Error, ErrorKind};
use crate::http::Api;
use crate::node::{NodeAccess, NodeJob};
use crate::progress::{Observer, Progress, Stage};

/// The plugin reads the families in this order, which makes a shortfall too low and not too high.
const QUEUE_METRICS: &str = "metrics/detailed?family=queue_exchange_metrics\
                             &family=queue_coarse_metrics&family=queue_delivery_metrics";
const API_QUEUES: &str = "queues?columns=vhost,name,type,state,consumers,reductions,messages,\
                          messages_unacknowledged,messages_details,message_stats";
const API_EXCHANGES: &str =
    "exchanges?columns=vhost,name,message_stats.publish_in,message_stats.publish_out";

impl Broker {
    /// Where messages have gone missing, by all that the broker's counters hold.
    ///
    /// It reads several times. With node access that takes about two seconds. The API and the
    /// Prometheus plugin give old depths, so with them it can take 16 seconds.
    pub async fn losses(
        &self,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Losses, Error> {
        let snapshot = self.settings_for_losses(vhost, observer).await?;
        let poll = self.counters().await?;
        let mut survey = LossSurvey::thorough(snapshot.as_ref());
        self.run_survey(&mut survey, observer).await?;
        let mut losses = survey.finish(&poll.nodes, vhost);
        losses.cluster = snapshot.as_ref().and_then(|read| read.cluster.clone());
        if let (Some(snapshot), None) = (snapshot, &self.node) {
            // The API leaves out the queues of a vhost in which the account has no permission.
            for unread in snapshot.gaps.iter().filter_map(|gap| gap.vhost.as_ref()) {
                let lack = format!(
                    "vhost {unread} was not read completely, so its losses can be missing. Run \
                     `unrouted check` to see why"
                );
                if !losses.lacks.contains(&lack) {
                    losses.lacks.push(lack);
                    losses.complete = false;
                }
            }
        }
        Ok(losses)
    }

    /// `None` if there is only the Prometheus plugin.
    async fn settings_for_losses(
        &self,
        vhost: Option<&Name>,
        observer: Observer<'_>,
    ) -> Result<Option<Snapshot>, Error> {
        if self.node.is_none() && self.api.is_none() && !self.prometheus.is_empty() {
            return Ok(None);
        }
        // A node counts for all vhosts together, so it takes all of them to place its counts.
        let to_read = if self.node.is_some() { None } else { vhost };
        let depth = ReadDepth::WithoutClients;
        let snapshot = self.read_and_verify(to_read, depth, observer).await?;
        if let (Some(vhost), None) = (vhost, to_read) {
            snapshot.vhost(vhost).map_err(Error::no_such_vhost)?;
        }
        Ok(Some(snapshot))
    }

    /// Adds the counters of the queues to a snapshot, so that a check can find their losses. It
    /// waits only if a queue seems to have lost messages. If a node can no longer be reached, that
    /// is a gap. Any other failure becomes a note, and the report lists losses as not examined.
    pub async fn add_queue_counters(&self, snapshot: &mut Snapshot) {
        let mut survey = LossSurvey::quick(snapshot);
        match self.run_survey(&mut survey, &|_| {}).await {
            Ok(()) => survey.store_in(snapshot),
            Err(error) if self.node.is_some() && is_out_of_reach(&error) => {
                let message = format!(
                    "the queues' losses were not counted, because a node could no longer be \
                     reached: {error}. Check again"
                );
                snapshot.gaps.push(Gap::new(GapKind::UnreadNode, message));
            }
            Err(error) => snapshot.notes.push(format!(
                "it is not known whether queues have lost messages: {error}. Run `unrouted losses`"
            )),
        }
    }

    async fn run_survey(
        &self,
        survey: &mut LossSurvey,
        observer: Observer<'_>,
    ) -> Result<(), Error> {
        // The survey counts on its pauses. So its clock stands still during a read, in which it is
        // not known when each figure was taken.
        let mut paused = Duration::ZERO;
        while let Some((pause, look)) = survey.next_read() {
            observer(Progress::new(Stage::CountingLosses, 0, 1));
            let paused_at = Instant::now();
            tokio::time::sleep(pause).await;
            paused += paused_at.elapsed();
            survey.record(paused.as_secs_f64(), self.queue_counters(&look).await?);
        }
        Ok(())
    }

    /// Reads the counters of all queues once. It prefers node access. Otherwise it joins what the
    /// API and the Prometheus plugins give.
    pub async fn queue_counters(&self, look: &CloserLook) -> Result<QueueCounters, Error> {
        if let Some(node) = &self.node {
            return self.count_queues_on_nodes(node, look).await;
        }
        let of_api = match &self.api {
            Some(api) => Some(self.count_queues_through_api(api, look).await?),
            None if self.prometheus.is_empty() => return Err(nothing_to_read_with()),
            None => None,
        };
        // The nodes' counters come last, so that they include every death that the queues show.
        match (of_api, self.scrape_queues().await) {
            (Some(of_api), Ok(scraped)) if !self.prometheus.is_empty() => {
                Ok(QueueCounters::joined(of_api, scraped))
            }
            (Some(of_api), _) => Ok(of_api),
            (None, scraped) => scraped,
        }
    }

    async fn count_queues_on_nodes(
        &self,
        node: &NodeAccess,
        look: &CloserLook,
    ) -> Result<QueueCounters, Error> {
        let request = look.request(node.largest_request());
        let mut counting = QueueCounting::default();
        node.run(NodeJob::CountQueues(&request), self.timeout, &mut |page| {
            counting.accept(page)
        })
        .await?;
        Ok(counting.finish()?)
    }

    async fn count_queues_through_api(
        &self,
        api: &Api,
        look: &CloserLook,
    ) -> Result<QueueCounters, Error> {
        let session = api.session(self.timeout)?;
        let queues: Vec<Value> = session.get_json(API_QUEUES).await?;
        let overview: Value = session.get_json("overview").await?;
        // An account without the tag `monitoring` may not list the nodes.
        let nodes = session.get_json("nodes?columns=name,running,uptime").await;
        let nodes: Vec<Value> = nodes.unwrap_or_default();
        let mut counters = QueueCounters::from_api(&overview, &nodes, &queues);
        if look.wants_exchanges() {
            let exchanges: Vec<Value> = session.get_json(API_EXCHANGES).await?;
            let vhosts: Vec<Value> = session.get_json("vhosts").await?;
            counters.add_exchanges_of_api(&exchanges, &vhosts);
        }
        Ok(counters)
    }

    /// Reads every Prometheus plugin. It fails only if none of them answers.
    async fn scrape_queues(&self) -> Result<QueueCounters, Error> {
        let mut scrapes = Vec::new();
        let mut last_failure = None;
        for plugin in &self.prometheus {
            let scrape = async {
                let session = plugin.session(self.timeout)?;
                // 3.8 has no detailed endpoint.
                let detailed = session.get_text(QUEUE_METRICS).await;
                let summary = session.get_text("metrics").await?;
                let is_old = !summary.contains("rabbitmq_global_");
                let detailed = if is_old { String::new() } else { detailed? };
                Ok::<_, Error>((summary, detailed))
            };
            match scrape.await {
                Ok(scrape) => scrapes.push(scrape),
                Err(error) => last_failure = Some(error),
            }
        }
        if let Some(error) = last_failure
            && scrapes.is_empty()
        {
            return Err(scrape_failure(error.to_string()).caused_by(error));
        }
        QueueCounters::from_scrapes(&scrapes)
            .map_err(|error| scrape_failure(error.to_string()).caused_by(error))
    }
}

/// An answer that cannot be understood is not among these. A newer RabbitMQ may keep its counters
/// elsewhere, and that must not fail every check of its routing tables.
fn is_out_of_reach(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref());
    matches!(cause, Some(LiveError::Unfinished))
        || matches!(
            error.kind(),
            ErrorKind::TimedOut
                | ErrorKind::ConnectionLost
                | ErrorKind::DistUnreachable
                | ErrorKind::CtlFailed
        )
}
