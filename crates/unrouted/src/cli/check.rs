use std::time::{Duration, Instant};

use anyhow::Result;
use unrouted_core::GapKind;

use super::verdict::VerdictOptions;
use crate::checking::CriteriaOptions;
use crate::exit::Exit;
use crate::render;
use crate::source::{Origin, SourceOptions, duration};

const PAUSE: Duration = Duration::from_secs(2);

/// Find bindings that are listed but do not route, and other ways to lose messages
///
/// Reads the routing tables of every node and compares them with what is declared, and with what --expect says. It
/// publishes nothing and changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted check --ctl 'kubectl exec rabbitmq-0 -- rabbitmqctl'
  unrouted check --dist localhost:25672 --cookie-file /var/lib/rabbitmq/.erlang.cookie
  unrouted check --ctl rabbitmqctl --expect routes.toml --expect k8s/ --wait 5m --format junit
  unrouted check --from pasted-from-a-terminal.txt")]
pub(super) struct Check {
    /// Try again for up to this long while the cluster is away, a node is unread or a finding would fail
    #[arg(long, env = "UNROUTED_WAIT", value_name = "DURATION", value_parser = duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    criteria: CriteriaOptions,
    #[command(flatten)]
    verdict: VerdictOptions,
    #[command(flatten)]
    source: SourceOptions,
}

impl Check {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let (criteria, verdict) = (self.criteria.resolve(&source)?, self.verdict.resolve()?);
        let deadline = self
            .wait
            .filter(|_| matches!(source.origin, Origin::Live(_)))
            .map(|wait| Instant::now() + wait);
        let mut said = String::new();
        loop {
            let (started, read) = (Instant::now(), source.snapshot().await);
            let left = deadline.map_or(Duration::ZERO, |deadline| {
                deadline.saturating_duration_since(Instant::now())
            });
            let obstacle = match read {
                Ok(mut snapshot) => {
                    let mut report = criteria.check(&mut snapshot);
                    let may_pass = |gap: &&unrouted_core::Gap| {
                        matches!(gap.kind, GapKind::UnreadNode | GapKind::UnreadVhost)
                    };
                    let obstacle = match verdict.judge(&mut report) {
                        Exit::Fault => report
                            .findings
                            .iter()
                            .max_by_key(|finding| finding.severity)
                            .map(|finding| &finding.message),
                        _ => report.gaps.iter().find(may_pass).map(|gap| &gap.message),
                    };
                    let Some(obstacle) = obstacle.filter(|_| !left.is_zero()).cloned() else {
                        // Freeing a million names one by one takes longer than the exit that frees them all.
                        std::mem::forget(snapshot);
                        return verdict.deliver(report);
                    };
                    obstacle
                }
                Err(error) if left.is_zero() => return Err(error),
                Err(error) => format!("{error:#}"),
            };
            if obstacle != said {
                render::remark("waiting", &obstacle);
                said = obstacle;
            }
            tokio::time::sleep(PAUSE.max(started.elapsed()).min(left)).await;
        }
    }
}
