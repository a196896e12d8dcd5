//! `unrouted check`: reads a broker or files, and reports the findings.

use std::time::{Duration, Instant};

use anyhow::Result;
use unrouted_core::{GapKind, Report, TargetVersion};

use super::verdict::{Reporter, VerdictOptions};
use crate::checking::{Criteria, CriteriaOptions};
use crate::exit::{self, Exit};
use crate::source::{AllConnections, Reading, Source, SourceKind, SourceOptions, duration};
use crate::{error_text, fleet, render};

/// The shortest time between two attempts of `--wait`.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

/// Find bindings that are listed but do not route, and other ways to lose messages
///
/// It reads the routing tables of every node, and compares them with the declared bindings. With
/// --expect, it also compares the broker with your files. It publishes nothing and changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted check --ctl 'kubectl exec rabbitmq-0 -- rabbitmqctl'
  unrouted check --dist localhost:25672 --cookie-file /var/lib/rabbitmq/.erlang.cookie
  unrouted check --ctl rabbitmqctl --expect routes.toml --expect k8s/ --wait 5m --format junit
  unrouted check --environment production --format markdown
  unrouted check --connection eu --target-version 4.3
  unrouted check --from pasted-from-a-terminal.txt")]
pub(super) struct Check {
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    verdict: VerdictOptions,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    all_connections: AllConnections,
}

// What is asked of each broker.
#[derive(clap::Args)]
struct Question {
    /// Keep trying for up to this long, such as 5m, while a node or a vhost cannot be read or a
    /// finding would fail the check
    #[arg(long, env = "UNROUTED_WAIT", value_name = "DURATION", value_parser = duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    criteria: CriteriaOptions,
    /// Also report what this version of RabbitMQ, such as 4.3 or 4.1.3, will refuse, lose or change
    #[arg(long, env = "UNROUTED_TARGET_VERSION", value_name = "VERSION")]
    target_version: Option<TargetVersion>,
}

impl Check {
    pub(super) async fn run(self) -> Result<Exit> {
        let is_json = self.verdict.is_json();
        exit::with_json_error(is_json, self.check_and_print().await)
    }

    async fn check_and_print(self) -> Result<Exit> {
        let question = self.question;
        if !self.all_connections.is_chosen() {
            let source = self.source.resolve()?;
            let criteria = question.criteria.resolve(&source)?;
            let reporter = self.verdict.resolve()?;
            let report = question.ask(&source, &criteria, &reporter).await?;
            return reporter.deliver(report);
        }
        let format = self.verdict.format_for_several()?;
        let reporter = self.verdict.resolve()?;
        let sources = self
            .all_connections
            .resolve(&self.source, Reading::Everything)?;
        let answers = fleet::ask_all(sources, async move |source| {
            let criteria = question.criteria.resolve(&source)?;
            let mut report = question.ask(&source, &criteria, &reporter).await?;
            Ok((reporter.judge(&mut report), reporter.summarise(report)))
        })?;
        render::fleet::print(&answers, format)?;
        Ok(fleet::exit(&answers))
    }
}

impl Question {
    /// Reads the source and checks it. With `--wait` on a live broker, it tries again while the
    /// read fails or [`reason_to_wait`] gives a reason, until the time is up.
    async fn ask(
        &self,
        source: &Source,
        criteria: &Criteria,
        reporter: &Reporter,
    ) -> Result<Report> {
        // Waiting cannot change what is in a file.
        let wait = match source.kind {
            SourceKind::Live(_) => self.wait.unwrap_or_default(),
            _ => Duration::ZERO,
        };
        let deadline = Instant::now() + wait;

        let mut last_reason = String::new();
        loop {
            let started = Instant::now();
            let read = source.snapshot().await;
            let time_left = deadline.saturating_duration_since(Instant::now());
            // Both arms return when the time is up. Without `--wait`, that is at the first attempt.
            let reason = match read {
                Ok(mut snapshot) => {
                    source.add_queue_counters(&mut snapshot).await;
                    let mut report = criteria.check(&mut snapshot);
                    if let Some(target) = self.target_version {
                        report.add_upgrade_hazards(&snapshot, target);
                    }
                    match reason_to_wait(reporter, &mut report) {
                        Some(reason) if !time_left.is_zero() => reason,
                        // There is no reason to wait, or no time left.
                        _ => {
                            // With one source, the process ends now. That frees a large snapshot
                            // much faster than dropping it would.
                            if source.label().is_none() {
                                std::mem::forget(snapshot);
                            }
                            return Ok(report);
                        }
                    }
                }
                Err(error) if time_left.is_zero() => return Err(error),
                Err(error) => error_text::describe(&error),
            };
            if reason != last_reason {
                match source.label() {
                    Some(name) => render::remark("waiting", format!("for {name:?}: {reason}")),
                    None => render::remark("waiting", &reason),
                }
                last_reason = reason;
            }
            // Pause for at least as long as the attempt took, to limit the load on the broker.
            let pause = SHORTEST_PAUSE.max(started.elapsed());
            tokio::time::sleep(pause.min(time_left)).await;
        }
    }
}

/// The worst finding if the check fails, or else a gap that may close without any action.
fn reason_to_wait(reporter: &Reporter, report: &mut Report) -> Option<String> {
    if reporter.judge(report) == Exit::Fault {
        let worst = report
            .findings
            .iter()
            .max_by_key(|finding| finding.severity)?;
        return Some(worst.message.clone());
    }
    let temporary_gap = report
        .gaps
        .iter()
        .find(|gap| matches!(gap.kind, GapKind::UnreadNode | GapKind::UnreadVhost))?;
    Some(temporary_gap.message.clone())
}
