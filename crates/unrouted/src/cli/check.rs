use anyhow::Result;
use clap::builder::PossibleValuesParser;
use unrouted_core::{Gap, GapKind, Report, Severity};

use crate::exit::Exit;
use crate::render::check::Detail;
use crate::render::{self, FormatOption};
use crate::source::SourceOptions;

/// Find bindings that are listed but do not route, and other ways to lose messages
///
/// Reads the routing tables of every node and compares them with what is declared. It publishes nothing and
/// changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted check --ctl 'kubectl exec rabbitmq-0 -- rabbitmqctl'
  unrouted check --dist localhost:25672 --cookie-file /var/lib/rabbitmq/.erlang.cookie
  unrouted check --from pasted-from-a-terminal.txt")]
pub(super) struct Check {
    /// Judge only what is declared, so that a broker without node access can pass
    #[arg(long, env = "UNROUTED_DECLARED_ONLY", value_parser = clap::builder::BoolishValueParser::new())]
    declared_only: bool,
    /// The least severity that gives exit 1
    #[arg(long, env = "UNROUTED_FAIL_ON", default_value = "error", value_name = "SEVERITY")]
    fail_on: FailOn,
    /// Leave a rule out; repeatable
    #[arg(long, env = "UNROUTED_IGNORE", value_name = "RULE", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(unrouted_core::rule_ids()))]
    ignore: Vec<String>,
    /// In text, show every finding, also those of severity info
    #[arg(long, env = "UNROUTED_ALL", value_parser = clap::builder::BoolishValueParser::new())]
    all: bool,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Info,
}

impl Check {
    pub(super) async fn run(mut self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let mut snapshot = source.snapshot().await?;
        if self.declared_only {
            snapshot.forget_routing_tables();
        } else if source.lacks_node_access() {
            let message = "the routing tables: the management API lists a dead binding like any other. \
                           Add --dist or --ctl, or accept that with --declared-only";
            snapshot.gaps.push(Gap::new(GapKind::UnreadTables, message));
        }
        self.ignore.extend(source.config.ignore);
        let report = unrouted_core::check(&snapshot, &self.ignore);
        let threshold = match self.fail_on {
            FailOn::Error => Severity::Error,
            FailOn::Warning => Severity::Warning,
            FailOn::Info => Severity::Info,
        };
        let detail = if self.all || threshold == Severity::Info { Detail::All } else { Detail::Brief };
        self.format.print(&report, |out| render::check::write(out, &report, detail))?;
        // Freeing a million names one by one takes longer than the exit that frees them all.
        std::mem::forget(snapshot);
        Ok(exit(&report, threshold))
    }
}

fn exit(report: &Report, threshold: Severity) -> Exit {
    if report.findings.iter().any(|finding| finding.severity >= threshold) {
        Exit::Fault
    } else if report.complete {
        Exit::Well
    } else {
        Exit::Incomplete
    }
}
