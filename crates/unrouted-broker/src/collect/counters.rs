//! Reads the message counters, through the cheapest way that ties drops to exchanges.

use serde_json::Value;
use unrouted_core::Name;
use unrouted_core::live::Counting;
use unrouted_core::traffic::{Counters, Drops, Measure};

use crate::node::Job;
use crate::{Api, Broker, Error, NodeAccess};

const FAMILIES: &str = "family=channel_exchange_metrics&family=channel_queue_exchange_metrics&family=exchange_metrics&family=queue_exchange_metrics";

/// One read of every node that answered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Poll {
    pub nodes: Vec<Counters>,
    /// What the counts lack, and why.
    pub notes: Vec<String>,
}

impl Broker {
    /// Whether reading the counters starts rabbitmqctl, which costs a broker's machine about a second.
    pub fn counts_through_ctl(&self) -> bool {
        matches!(self.node, Some(NodeAccess::Ctl(_))) && self.prometheus.is_empty()
    }

    pub async fn counters(&self) -> Result<Poll, Error> {
        let mut poll = match (&self.node, &self.api) {
            (Some(node), _)
                if matches!(node, NodeAccess::Dist(_)) || self.prometheus.is_empty() =>
            {
                let mut counting = Counting::default();
                node.run(Job::Count, self.timeout, &mut |page| counting.accept(page))
                    .await?;
                Poll {
                    nodes: counting.finish()?,
                    notes: Vec::new(),
                }
            }
            (_, Some(api)) if self.prometheus.is_empty() => {
                let mut cluster = self.cluster_totals(api).await?;
                self.add_exchange_stats(api, &mut cluster).await?;
                let note = "the management API does not tie drops to exchanges; add --prometheus, --dist or --ctl";
                Poll {
                    nodes: vec![cluster],
                    notes: vec![note.into()],
                }
            }
            _ => self.scrape_all().await?,
        };
        if poll
            .nodes
            .iter()
            .all(|node| node.totals.is_none() && !node.node.is_empty())
        {
            let totals = async { self.cluster_totals(self.api.as_ref()?).await.ok() }.await;
            let note = "before 3.9 only the management API has lasting totals, so drops on short-lived channels are missed; add --api";
            poll.notes.extend(totals.is_none().then(|| note.into()));
            poll.nodes.extend(totals);
        }
        poll.notes.extend(
            poll.nodes
                .iter()
                .flat_map(|node| node.notes.iter().cloned()),
        );
        Ok(poll)
    }

    /// It is an error only if no node answers.
    pub(super) async fn scrape_all(&self) -> Result<Poll, Error> {
        let (mut poll, mut failure) = (Poll::default(), None);
        for plugin in &self.prometheus {
            match self.scrape(plugin).await {
                Ok(counters) if poll.nodes.iter().any(|known| known.node == counters.node) => {
                    poll.notes.push(format!(
                        "two --prometheus lead to {}; give each node's own address",
                        counters.node.bare()
                    ));
                }
                Ok(counters) => poll.nodes.push(counters),
                Err(error) => {
                    poll.notes
                        .push(format!("a node's drops are not counted: {error}"));
                    failure = Some(Error::new(
                        error.to_string(),
                        "Check --prometheus (port 15692 by default), and that rabbitmq_prometheus is enabled.",
                    ));
                }
            }
        }
        failure
            .filter(|_| poll.nodes.is_empty())
            .map_or(Ok(poll), Err)
    }

    async fn scrape(&self, plugin: &Api) -> Result<Counters, Error> {
        let session = plugin.session(self.timeout)?;
        let summary = session.get_text("metrics").await?;
        let detailed = match session
            .get_text(&format!("metrics/detailed?{FAMILIES}"))
            .await
        {
            Ok(text)
                if text.contains("rabbitmq_detailed_") || !text.contains("rabbitmq_channel") =>
            {
                text
            }
            // 3.8 has no detailed endpoint.
            _ => session.get_text("metrics/per-object").await?,
        };
        let wrong = |cause: String| Error::new(format!("{}: {cause}", plugin.shown()), "");
        let counters =
            Counters::from_scrape(&summary, &detailed).map_err(|error| wrong(error.to_string()))?;
        if counters.node.is_empty() {
            Err(wrong("these are not the metrics of a RabbitMQ node".into()))
        } else {
            Ok(counters)
        }
    }

    async fn cluster_totals(&self, api: &Api) -> Result<Counters, Error> {
        let overview: Value = api.session(self.timeout)?.get_json("overview").await?;
        let (mut cluster, stat) = (Counters::default(), |name: &str| {
            overview["message_stats"][name].as_u64().unwrap_or(0)
        });
        cluster.version = overview["rabbitmq_version"].as_str().map(String::from);
        if overview["disable_stats"] == true {
            cluster.notes.push(
                "the management plugin's metrics collector is off, so the API counts no drops"
                    .into(),
            );
        } else {
            cluster.totals = Some(Drops::new(
                stat("drop_unroutable"),
                stat("return_unroutable"),
            ));
        }
        Ok(cluster)
    }

    async fn add_exchange_stats(&self, api: &Api, cluster: &mut Counters) -> Result<(), Error> {
        let path =
            "exchanges?columns=vhost,name,message_stats.publish_in,message_stats.publish_out";
        for exchange in api
            .session(self.timeout)?
            .get_json::<Vec<Value>>(path)
            .await?
        {
            let [vhost, name] = ["vhost", "name"]
                .map(|field| Name::from(exchange[field].as_str().unwrap_or_default()));
            for (measure, stat) in [
                (Measure::Published, "publish_in"),
                (Measure::Routed(Name::default()), "publish_out"),
            ] {
                cluster.add(
                    &Name::default(),
                    &vhost,
                    &name,
                    measure,
                    exchange["message_stats"][stat].as_u64().unwrap_or(0),
                );
            }
        }
        Ok(())
    }
}
