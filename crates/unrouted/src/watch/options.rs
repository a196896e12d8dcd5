//! The options that `watch` and `serve` share.

use std::time::Duration;

use anyhow::{Result, ensure};
use unrouted_broker::Broker;
use unrouted_broker::history::History;

use super::recorder::KeptHistory;
use super::watcher::WatchSettings;
use crate::checking::Criteria;
use crate::clock::Clock;
use crate::source::{HistoryOption, Source, duration};

#[derive(clap::Args)]
pub(crate) struct WatchOptions {
    /// The time between checks. A shorter time finds a fault sooner, and puts more load on the
    /// broker [default: 30s, or up to 5m if checks are expensive]
    #[arg(long, env = "UNROUTED_INTERVAL", value_name = "DURATION", value_parser = duration)]
    interval: Option<Duration>,
    /// How far back you can look at events, drops and past routes. Older entries are deleted from
    /// the history file
    #[arg(
        long,
        env = "UNROUTED_RETENTION",
        value_name = "DURATION",
        default_value = "14d",
        value_parser = humantime::parse_duration
    )]
    retention: Duration,
    /// Limits the size of the metrics: dropped messages are counted separately for this many pairs
    /// of node and exchange. Further drops are still counted, but without their exchange
    #[arg(
        long,
        env = "UNROUTED_MAX_SERIES",
        value_name = "COUNT",
        default_value = "1000"
    )]
    max_series: usize,
    #[command(flatten)]
    pub(crate) history: HistoryOption,
}

impl WatchOptions {
    /// Without a `history`, the watcher records nothing.
    pub(crate) fn settings(
        &self,
        source: &Source,
        criteria: Criteria,
        history: Option<History>,
    ) -> Result<WatchSettings<Broker>> {
        let broker = source.broker("watching")?.clone();
        ensure!(
            broker.node.is_some() || broker.api.is_some(),
            "watching needs node access or the management API. Add --dist, --ctl or --api"
        );
        let history = history.map(|file| KeptHistory {
            file,
            retention: self.retention,
        });
        Ok(WatchSettings {
            broker,
            clock: Clock::system(),
            vhost: source.vhost.clone(),
            criteria,
            interval: self.interval,
            max_series: self.max_series,
            history,
        })
    }
}
