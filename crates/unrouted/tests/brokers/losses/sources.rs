//! Every way to ask which messages a cluster has lost.

use tokio::task::{JoinHandle, spawn_blocking};
use unrouted_lab::Node;

use super::judge::{Row, Sight};
use crate::harness::{Flags, api, ctl, dist, from_file, prometheus_plugin};
use crate::support::{Scratch, Service, items, unrouted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Dist,
    Ctl,
    Api,
    Prometheus,
    ApiAndPrometheus,
}

const WATCHED: [Access; 2] = [Access::Dist, Access::Api];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// `losses`
    Live(Access),
    /// `losses --from`, with a snapshot that was taken through `--dist`.
    Snapshot,
    /// A watcher's two metrics, of lost and of unroutable messages.
    Metric(Access),
    /// `losses --since`, with a watcher's history.
    History(Access),
}

/// All but `--ctl`, which runs the same scripts as `--dist` and costs many CPU seconds.
pub(super) const CHEAP: &[Source] = &[
    Source::Live(Access::Dist),
    Source::Live(Access::Api),
    Source::Live(Access::Prometheus),
    Source::Live(Access::ApiAndPrometheus),
    Source::Snapshot,
    Source::Metric(Access::Dist),
    Source::Metric(Access::Api),
    Source::History(Access::Dist),
    Source::History(Access::Api),
];

impl Source {
    pub(super) fn sight(self) -> Sight {
        let access = match self {
            Self::Live(access) | Self::Metric(access) | Self::History(access) => access,
            Self::Snapshot => Access::Dist,
        };
        let has_node_access = matches!(access, Access::Dist | Access::Ctl);
        let has_node_counters = access != Access::Api;
        // A snapshot has only a few quick reads, and its drops by exchange.
        let is_snapshot = self == Self::Snapshot;
        Sight {
            has_queues: access != Access::Prometheus,
            has_exact_counts: has_node_access,
            has_current_depths: has_node_access && !is_snapshot,
            has_node_counters,
            has_node_totals: has_node_counters && !is_snapshot,
            has_memory: matches!(self, Self::Metric(_) | Self::History(_)),
        }
    }
}

/// A cluster with its running watchers.
pub(super) struct Sources {
    nodes: Vec<Node>,
    /// One for each of [`WATCHED`].
    watchers: Vec<Service>,
    folder: Scratch,
}

impl Sources {
    pub(super) async fn watching(nodes: &[Node]) -> Self {
        let mut sources = Self {
            nodes: nodes.to_vec(),
            watchers: Vec::new(),
            folder: Scratch::new(),
        };
        for access in WATCHED {
            // The API's figures change only every five seconds.
            let interval = if access == Access::Api { "5s" } else { "3s" };
            let watch = unrouted("watch --listen 127.0.0.1:0 --interval").args([interval]);
            let watch = watch.args(sources.flags(access));
            let watcher = Service::start(watch.args(sources.history(access)));
            watcher.wait_for_checks(1).await;
            sources.watchers.push(watcher);
        }
        sources
    }

    /// The rows of a further watcher, after so many polls in quick succession.
    pub(super) async fn watch_closely(&self, polls: usize) -> Vec<Row> {
        let watch = unrouted("watch --listen 127.0.0.1:0 --interval 100ms");
        let watcher = Service::start(watch.args(self.flags(Access::Dist)));
        // Each check comes with a poll. All of them together can take longer than one wait may.
        for checks in (10..=polls).step_by(10) {
            watcher.wait_for_checks(checks).await;
        }
        assert_eq!(watcher.metric(&["unrouted_losses_complete"]).await, 1.0);
        rows_of_metrics(&watcher.metrics().await)
    }

    /// Asks the sources side by side, and returns the rows of each.
    pub(super) async fn ask(&self, sources: &[Source]) -> Vec<Vec<Row>> {
        let mut questions = Vec::new();
        for source in sources {
            questions.push(self.start_asking(*source).await);
        }
        let mut answers = Vec::new();
        for question in questions {
            answers.push(question.await.unwrap());
        }
        answers
    }

    async fn start_asking(&self, source: Source) -> JoinHandle<Vec<Row>> {
        let flags = match source {
            Source::Live(access) => self.flags(access),
            Source::History(access) => [self.history(access), vec!["--since=1h".into()]].concat(),
            Source::Snapshot => {
                let flags = self.flags(Access::Dist);
                return spawn_blocking(move || rows_of_snapshot(flags));
            }
            Source::Metric(access) => {
                let position = WATCHED.iter().position(|watched| *watched == access);
                let metrics = self.watchers[position.unwrap()].metrics().await;
                return spawn_blocking(move || rows_of_metrics(&metrics));
            }
        };
        spawn_blocking(move || rows_of_command(flags))
    }

    /// Each kind of access enters a cluster through another node.
    fn flags(&self, access: Access) -> Flags {
        let node = |number: usize| &self.nodes[number % self.nodes.len()];
        match access {
            Access::Dist => dist(node(0)),
            Access::Ctl => ctl(node(1)),
            Access::Api => api(node(2)),
            Access::Prometheus => self.nodes.iter().flat_map(prometheus_plugin).collect(),
            Access::ApiAndPrometheus => [api(node(0)), self.flags(Access::Prometheus)].concat(),
        }
    }

    fn history(&self, access: Access) -> Flags {
        let path = self.folder.path(&format!("{access:?}.sqlite"));
        vec!["--history".into(), path]
    }
}

/// Also asserts what holds for every answer: its order, and its exit code.
fn rows_of_command(flags: Flags) -> Vec<Row> {
    let ran = unrouted("losses").args(flags).json();
    let answer = ran.value();
    let rows = items(&answer["losses"]);
    let counts = rows.iter().map(|row| row["count"].as_u64().unwrap());
    assert!(counts.rev().is_sorted(), "not the largest first: {answer}");
    let code = match (rows, answer["complete"].as_bool().unwrap()) {
        ([], true) => 0,
        ([], false) => 3,
        _ => 1,
    };
    ran.exits(code);
    rows.iter().map(Row::from_json).collect()
}

fn rows_of_snapshot(flags: Flags) -> Vec<Row> {
    let folder = Scratch::new();
    let path = folder.path("snapshot.json");
    let saved = unrouted("snapshot --output")
        .args([&path])
        .args(flags)
        .run();
    assert!([0, 3].contains(&saved.code), "{saved:?}");
    rows_of_command(from_file(&path))
}

fn rows_of_metrics(metrics: &str) -> Vec<Row> {
    let is_loss = |line: &&str| {
        line.starts_with("unrouted_lost_messages_total{")
            || line.starts_with("unrouted_unroutable_messages_total{")
    };
    let rows = metrics.lines().filter(is_loss).map(Row::from_metric);
    rows.filter(|row| !row.is_zero()).collect()
}
