//! The options that `watch` and `serve` share.

use std::time::Duration;

use anyhow::{Result, ensure};
use unrouted_broker::history::History;

use super::Settings;
use crate::checking::Criteria;
use crate::source::{HistoryOption, Source, duration};

#[derive(clap::Args)]
pub(crate) struct WatchOptions {
    /// The time between checks [default: 30s, or more if a check costs the broker over 1% of that]
    #[arg(long, env = "UNROUTED_INTERVAL", value_name = "DURATION", value_parser = duration)]
    interval: Option<Duration>,
    /// How long the history is kept
    #[arg(long, env = "UNROUTED_RETENTION", value_name = "DURATION", default_value = "14d", value_parser = humantime::parse_duration)]
    retention: Duration,
    /// How many pairs of node and exchange get drop counters of their own; the rest is unattributed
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
    pub(crate) fn settings(
        &self,
        source: &Source,
        criteria: Criteria,
        history: Option<History>,
    ) -> Result<Settings> {
        let broker = source.broker("watching")?.clone();
        ensure!(
            broker.node.is_some() || broker.api.is_some(),
            "there is nothing to read the broker through: give --dist, --ctl or --api"
        );
        let history = history.map(|history| (history, self.retention));
        Ok(Settings {
            broker,
            vhost: source.vhost.clone(),
            criteria,
            interval: self.interval,
            most_series: self.max_series,
            history,
        })
    }
}
