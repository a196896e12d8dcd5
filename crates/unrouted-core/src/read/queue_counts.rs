//! Reads the counters of all queues from the Prometheus plugin and from the management API.

use std::collections::BTreeMap;

use serde_json::Value;

use super::scrape::{MetricLine, ScrapeError, parse_metrics};
use crate::model::name::Name;
use crate::model::traffic::{
    Contents, CountOrigin, CountedType, Counters, Moved, NodeDeaths, Place, QueueCounters,
    QueueCounts, signed,
};
use crate::model::version;

impl QueueCounters {
    /// Reads two replies from each node's Prometheus plugin: `/metrics`, and `/metrics/detailed`
    /// with the families `queue_exchange_metrics`, `queue_coarse_metrics` and
    /// `queue_delivery_metrics`.
    pub fn from_scrapes(scrapes: &[(String, String)]) -> Result<Self, ScrapeError> {
        let mut counters = Self::default();
        let mut queues = BTreeMap::new();
        let mut peers = Vec::new();
        for (summary, detailed) in scrapes {
            let identity = Counters::from_scrape(summary, "")?;
            if identity.node.is_empty() || counters.has_node(&identity.node) {
                continue;
            }
            counters.version = identity.version;
            let node = NodeDeaths {
                node: identity.node,
                seconds: identity.uptime,
                restart_signs: identity.restart_signs,
                deaths: None,
            };
            counters.add_summary(node, &parse_metrics(summary)?, &mut peers);
            for metric in parse_metrics(detailed)? {
                counters.add_queue_metric(&metric, &mut queues);
            }
        }
        peers.sort();
        peers.dedup();
        peers.retain(|peer| !counters.has_node(peer));
        counters.unread = peers;
        if counters.origin == CountOrigin::Prometheus {
            for (place, mut queue) in queues {
                queue.place = place;
                queue.is_deleted = queue.contents.is_none();
                counters.queues.push(queue);
            }
        }
        counters.judge_restarts_by_uptime();
        Ok(counters)
    }

    fn has_node(&self, name: &Name) -> bool {
        self.nodes.iter().any(|node| node.node == *name)
    }

    fn add_summary(&mut self, mut node: NodeDeaths, metrics: &[MetricLine], peers: &mut Vec<Name>) {
        let mut deleted_queues = 0;
        for metric in metrics {
            if let Some(name) = metric.name.strip_prefix("rabbitmq_global_") {
                let label = |key: &str| metric.label(key).map(str::as_bytes);
                self.add_global(&mut node, name, label, metric.value);
            } else if metric.name == "rabbitmq_queues_deleted_total" {
                deleted_queues = metric.value;
            } else if metric.name == "erlang_vm_dist_node_state"
                && let Some(peer) = metric.label("peer")
                && !is_tool(peer)
            {
                peers.push(peer.into());
            }
        }
        if let Some(totals) = &mut self.totals {
            totals.deleted_queues = totals.deleted_queues.saturating_add(deleted_queues);
        }
        // Before 4.0 the plugin counts by channel, and forgets a channel that closes.
        let series = self.version.as_deref().and_then(version::series);
        if series.is_some_and(|series| series >= (4, 0)) {
            self.origin = CountOrigin::Prometheus;
        }
        self.nodes.push(node);
    }

    fn add_queue_metric(&self, metric: &MetricLine, queues: &mut BTreeMap<Place, QueueCounts>) {
        let Some(name) = metric.name.strip_prefix("rabbitmq_detailed_queue_") else {
            return;
        };
        let vhost = metric.label("vhost").or(metric.label("queue_vhost"));
        let (Some(vhost), Some(queue)) = (vhost, metric.label("queue")) else {
            return;
        };
        let queue = queues.entry((vhost.into(), queue.into())).or_default();
        let moved = &mut queue.moved;
        let sum = match name {
            "exchange_messages_published_total" => &mut moved.published,
            "get_ack_total" | "messages_delivered_ack_total" => &mut moved.delivered,
            "get_total" | "messages_delivered_total" => &mut moved.auto_acked,
            "messages_redelivered_total" => &mut moved.redelivered,
            "messages_acked_total" => &mut moved.acked,
            "messages" => &mut queue.contents.get_or_insert_default().messages,
            "messages_unacked" => &mut queue.contents.get_or_insert_default().unacknowledged,
            "process_reductions_total" => &mut queue.contents.get_or_insert_default().stamp,
            _ => return,
        };
        *sum = sum.saturating_add(metric.value);
    }

    /// Reads the management API's overview, and its lists of nodes and queues.
    pub fn from_api(overview: &Value, nodes: &[Value], queues: &[Value]) -> Self {
        let mut counters = Self {
            version: overview["rabbitmq_version"].as_str().map(String::from),
            ..Self::default()
        };
        for node in nodes {
            let name = text(&node["name"]);
            if node["running"] == false {
                counters.unread.push(name);
                continue;
            }
            counters.nodes.push(NodeDeaths {
                node: name,
                seconds: node["uptime"].as_u64().map(|uptime| uptime.div_ceil(1000)),
                ..NodeDeaths::default()
            });
        }
        if overview["disable_stats"] != true && overview["rates_mode"] != "none" {
            counters.origin = CountOrigin::Api;
            counters.totals.get_or_insert_default().consumed = moved_of(overview).consumed();
            counters.queues = queues.iter().map(queue_of_api).collect();
        }
        counters.judge_restarts_by_uptime();
        counters
    }

    /// Adds the management API's lists of exchanges and vhosts, which help to place unroutable
    /// messages.
    pub fn add_exchanges_of_api(&mut self, exchanges: &[Value], vhosts: &[Value]) {
        let lasting = &mut self.lasting;
        for exchange in exchanges {
            let place = (text(&exchange["vhost"]), text(&exchange["name"]));
            let published = signed(stat(exchange, &["publish_in"]));
            lasting.published.insert(place.clone(), published);
            let routed = signed(stat(exchange, &["publish_out"]));
            lasting.routed.insert(place, routed);
        }
        for vhost in vhosts {
            let drops = signed(stat(vhost, &["drop_unroutable", "return_unroutable"]));
            lasting.drops.insert(text(&vhost["name"]), drops);
            let deliveries = signed(stat(vhost, &["deliver_get"]));
            lasting.deliveries.insert(text(&vhost["name"]), deliveries);
        }
    }

    /// Joins what the API and the Prometheus plugins gave, taking the better part of each.
    pub fn joined(api: Self, mut scraped: Self) -> Self {
        let members = api.nodes.iter().map(|node| &node.node).chain(&api.unread);
        let unread: Vec<Name> = members
            .filter(|member| !scraped.has_node(member))
            .cloned()
            .collect();
        // A part of the nodes' deaths would make their queues' dead letters look lost.
        if unread.len() > api.unread.len() && api.origin == CountOrigin::Api {
            return api;
        }
        if !api.nodes.is_empty() {
            scraped.unread = unread;
        }
        scraped.lasting = api.lasting;
        if scraped.origin == CountOrigin::Nowhere {
            scraped.origin = api.origin;
            scraped.queues = api.queues;
            if let (Some(totals), Some(of_api)) = (&mut scraped.totals, api.totals) {
                totals.consumed = of_api.consumed;
            }
        }
        scraped
    }
}

/// Whether an Erlang node is that of rabbitmqctl or our own. Those are peers, but no members.
fn is_tool(node: &str) -> bool {
    node.starts_with("rabbitmqcli") || node.ends_with("@unrouted")
}

fn queue_of_api(queue: &Value) -> QueueCounts {
    let number = |field: &str| queue[field].as_u64();
    let is_down = matches!(
        queue["state"].as_str(),
        Some("down" | "crashed" | "stopped")
    );
    let contents = match number("messages") {
        Some(messages) if !is_down => Some(Contents {
            messages,
            unacknowledged: number("messages_unacknowledged").unwrap_or(0),
            stamp: number("reductions").unwrap_or(0),
            ..Contents::default()
        }),
        _ => None,
    };
    let stats = &queue["message_stats"];
    let rates = [
        &queue["messages_details"],
        &stats["publish_details"],
        &stats["deliver_get_details"],
        &stats["ack_details"],
    ];
    QueueCounts {
        place: (text(&queue["vhost"]), text(&queue["name"])),
        kind: CountedType::parse(&text(&queue["type"])),
        moved: moved_of(queue),
        contents,
        has_consumers: number("consumers").is_some_and(|consumers| consumers > 0),
        is_busy: rates
            .iter()
            .any(|details| details["rate"].as_f64().is_some_and(|rate| rate != 0.0)),
        ..QueueCounts::default()
    }
}

fn moved_of(object: &Value) -> Moved {
    Moved {
        published: stat(object, &["publish"]),
        delivered: stat(object, &["deliver", "get"]),
        redelivered: stat(object, &["redeliver"]),
        acked: stat(object, &["ack"]),
        auto_acked: stat(object, &["deliver_no_ack", "get_no_ack"]),
    }
}

/// The sum of some of an object's `message_stats`. The API leaves out a figure that is zero.
fn stat(object: &Value, names: &[&str]) -> u64 {
    let figures = names
        .iter()
        .filter_map(|name| object["message_stats"][name].as_u64());
    figures.fold(0, u64::saturating_add)
}

fn text(value: &Value) -> Name {
    value.as_str().unwrap_or_default().into()
}
