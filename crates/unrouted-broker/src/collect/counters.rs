//! Reads the broker's message counters, from the cheapest source that says which exchange dropped a
//! message.
//!
//! A *poll* is one read of all nodes' counters. To *scrape* is to read one node's Prometheus
//! plugin. A node's *totals* count its dropped and returned messages over all exchanges.

use serde_json::Value;
use unrouted_core::Name;
use unrouted_core::live::Counting;
use unrouted_core::traffic::{Counters, Drops, Measure};

use crate::broker::Broker;
use crate::error::{Error, ErrorKind};
use crate::http::Api;
use crate::node::{NodeAccess, NodeJob};

const DETAILED_METRICS: &str = "metrics/detailed?family=channel_exchange_metrics\
                                &family=channel_queue_exchange_metrics&family=exchange_metrics\
                                &family=queue_exchange_metrics";

/// One read of the counters of every node that answered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Poll {
    /// Figures for the whole cluster, which come from the management API, have an empty node name.
    pub nodes: Vec<Counters>,
    /// What the counts lack, and why.
    pub notes: Vec<String>,
}

impl Broker {
    /// Whether reading the counters starts rabbitmqctl, which costs the broker's machine about a
    /// second each time.
    pub fn counts_through_ctl(&self) -> bool {
        matches!(self.node, Some(NodeAccess::Ctl(_))) && self.prometheus.is_empty()
    }

    /// Reads the counters once. It prefers Erlang distribution, then Prometheus, then rabbitmqctl,
    /// then the management API.
    pub async fn counters(&self) -> Result<Poll, Error> {
        let mut poll = match (&self.node, &self.api) {
            (Some(node @ NodeAccess::Dist(_)), _) => self.count_on_nodes(node).await?,
            _ if !self.prometheus.is_empty() => self.scrape_all().await?,
            (Some(node), _) => self.count_on_nodes(node).await?,
            (None, Some(api)) => self.count_through_api(api).await?,
            (None, None) => Poll::default(),
        };
        // The API's totals are added if no node has totals of its own. Counters with an empty node
        // name came from the API already, so they never count as lacking.
        let lacks_totals =
            |counters: &Counters| counters.totals.is_none() && !counters.node.is_empty();
        if poll.nodes.iter().all(lacks_totals) {
            self.add_cluster_totals(&mut poll).await;
        }
        for counters in &poll.nodes {
            poll.notes.extend_from_slice(&counters.notes);
        }
        Ok(poll)
    }

    async fn count_on_nodes(&self, node: &NodeAccess) -> Result<Poll, Error> {
        let mut counting = Counting::default();
        node.run(NodeJob::Count, self.timeout, &mut |page| {
            counting.accept(page)
        })
        .await?;
        Ok(Poll {
            nodes: counting.finish()?,
            notes: Vec::new(),
        })
    }

    async fn count_through_api(&self, api: &Api) -> Result<Poll, Error> {
        let mut cluster = self.cluster_totals(api).await?;
        self.add_exchange_stats(api, &mut cluster).await?;
        let note = "the management API does not say which exchange dropped a message. To see \
                    that, add --prometheus, --dist or --ctl";
        Ok(Poll {
            nodes: vec![cluster],
            notes: vec![note.into()],
        })
    }

    /// Adds the API's totals for the cluster. Before 3.9 a node has no totals that outlast its
    /// channels, but the management API has.
    async fn add_cluster_totals(&self, poll: &mut Poll) {
        if let Some(api) = &self.api
            && let Ok(totals) = self.cluster_totals(api).await
        {
            poll.nodes.push(totals);
            return;
        }
        let note = "the count of dropped messages may be too low: it can miss channels that have \
                    closed, because no node gave a total (nodes before RabbitMQ 3.9 keep none). \
                    For a complete count, add --api, or check that its address answers";
        poll.notes.push(note.into());
    }

    /// Reads every Prometheus plugin. It fails only if none of them answers.
    pub(super) async fn scrape_all(&self) -> Result<Poll, Error> {
        let mut poll = Poll::default();
        let mut last_failure = None;
        for plugin in &self.prometheus {
            match self.scrape(plugin).await {
                Ok(counters) if poll.nodes.iter().any(|known| known.node == counters.node) => {
                    poll.notes.push(format!(
                        "two --prometheus addresses lead to node {}. Give each node's own address",
                        counters.node.bare()
                    ));
                }
                Ok(counters) => poll.nodes.push(counters),
                Err(error) => {
                    let note = format!(
                        "it is not known how many messages one of the nodes dropped: {error}. \
                         Check that node's --prometheus address, and its plugin \
                         rabbitmq_prometheus"
                    );
                    poll.notes.push(note);
                    last_failure = Some(error);
                }
            }
        }
        match last_failure {
            Some(error) if poll.nodes.is_empty() => {
                Err(scrape_failure(error.to_string()).caused_by(error))
            }
            _ => Ok(poll),
        }
    }

    async fn scrape(&self, plugin: &Api) -> Result<Counters, Error> {
        let session = plugin.session(self.timeout)?;
        let summary = session.get_text("metrics").await?;
        // 3.8 has no detailed endpoint. It refuses the path, or answers with its summary.
        let is_summary =
            |text: &str| text.contains("rabbitmq_channel") && !text.contains("rabbitmq_detailed_");
        let detailed = match session.get_text(DETAILED_METRICS).await {
            Ok(text) if !is_summary(&text) => text,
            _ => session.get_text("metrics/per-object").await?,
        };
        let address = plugin.base_url();
        let counters = Counters::from_scrape(&summary, &detailed)
            .map_err(|error| scrape_failure(format!("{address}: {error}")).caused_by(error))?;
        if counters.node.is_empty() {
            let message = format!("{address}: these are not the metrics of a RabbitMQ node");
            return Err(scrape_failure(message));
        }
        Ok(counters)
    }

    async fn cluster_totals(&self, api: &Api) -> Result<Counters, Error> {
        let overview: Value = api.session(self.timeout)?.get_json("overview").await?;
        let mut cluster = Counters::default();
        cluster.version = overview["rabbitmq_version"].as_str().map(String::from);
        if overview["disable_stats"] == true {
            let note = "the API cannot say how many messages were dropped, because the management \
                        plugin's metrics collector is off. To count them, add --prometheus, --dist \
                        or --ctl";
            cluster.notes.push(note.into());
        } else {
            let dropped = message_stat(&overview, "drop_unroutable");
            let returned = message_stat(&overview, "return_unroutable");
            cluster.totals = Some(Drops::new(dropped, returned));
        }
        Ok(cluster)
    }

    async fn add_exchange_stats(&self, api: &Api, cluster: &mut Counters) -> Result<(), Error> {
        let path =
            "exchanges?columns=vhost,name,message_stats.publish_in,message_stats.publish_out";
        let exchanges: Vec<Value> = api.session(self.timeout)?.get_json(path).await?;
        // The API's figures name neither the channel nor the queue.
        let unnamed = Name::default();
        for exchange in exchanges {
            let vhost = Name::from(exchange["vhost"].as_str().unwrap_or_default());
            let name = Name::from(exchange["name"].as_str().unwrap_or_default());
            let published = message_stat(&exchange, "publish_in");
            cluster.add(&unnamed, &vhost, &name, Measure::Published, published);
            let routed = message_stat(&exchange, "publish_out");
            let to_any_queue = Measure::Routed(unnamed.clone());
            cluster.add(&unnamed, &vhost, &name, to_any_queue, routed);
        }
        Ok(())
    }
}

/// One figure of an object's `message_stats`. The API leaves out a figure that is zero.
fn message_stat(object: &Value, name: &str) -> u64 {
    object["message_stats"][name].as_u64().unwrap_or(0)
}

pub(super) fn scrape_failure(message: String) -> Error {
    Error::new(
        ErrorKind::PrometheusUnreachable,
        message,
        "Check the host, the port (15692 by default), and that the plugin rabbitmq_prometheus is \
         enabled.",
    )
}
