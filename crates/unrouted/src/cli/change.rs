//! `bind`, `unbind` and `delete-exchange`.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use clap::builder::BoolishValueParser;
use unrouted_broker::ErrorKind;
use unrouted_broker::gate::{Action, GateError, RefusalKind};
use unrouted_broker::journal::WriteOutcome;
use unrouted_core::diff::Effects;
use unrouted_core::plan::{Change, Objection, Plan};
use unrouted_core::{Binding, Destination, Name, Value};

use crate::exit::{self, Exit};
use crate::render::progress::ProgressDisplay;
use crate::render::verdict::cluster_sentence;
use crate::render::{self, BAD, DOUBTFUL, FormatOption, GOOD, WithClusterName, paint};
use crate::source::{AuthorOptions, Source, SourceKind, SourceOptions};
use crate::{header, refusal_advice};

/// Add a binding
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted bind --source orders --destination billing --routing-key 'order.#'")]
pub(super) struct Bind {
    #[command(flatten)]
    binding: BindingOptions,
    #[command(flatten)]
    options: ChangeOptions,
}

/// Remove a binding
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted unbind --source orders --destination billing --routing-key 'order.#' \
  --reason 'billing has moved'")]
pub(super) struct Unbind {
    #[command(flatten)]
    binding: BindingOptions,
    #[command(flatten)]
    options: ChangeOptions,
}

/// Delete an exchange, if nothing uses it
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted delete-exchange --name old-orders --reason 'replaced by orders'")]
pub(super) struct DeleteExchange {
    /// The name of the exchange
    #[arg(long, env = "UNROUTED_NAME")]
    name: String,
    /// Delete it even if it has bindings, or is an alternate or dead-letter exchange. Messages that
    /// would pass through it can then be lost. The journal records this as deliberate
    #[arg(long, env = "UNROUTED_EVEN_IF_USED", value_parser = BoolishValueParser::new())]
    even_if_used: bool,
    #[command(flatten)]
    options: ChangeOptions,
}

#[derive(clap::Args)]
struct BindingOptions {
    /// The exchange that the messages come from
    #[arg(long, env = "UNROUTED_SOURCE", value_name = "NAME")]
    source: String,
    /// The queue or exchange that the messages go to
    #[arg(long, env = "UNROUTED_DESTINATION", value_name = "NAME")]
    destination: String,
    /// What the destination is. A stream counts as a queue
    #[arg(
        long,
        env = "UNROUTED_DESTINATION_TYPE",
        value_name = "TYPE",
        default_value = "queue"
    )]
    destination_type: DestinationType,
    /// The binding's key
    #[arg(
        long,
        env = "UNROUTED_ROUTING_KEY",
        value_name = "KEY",
        default_value = "",
        allow_hyphen_values = true
    )]
    routing_key: String,
    #[arg(
        long,
        visible_alias = "header",
        env = "UNROUTED_ARGUMENT",
        value_name = "NAME=VALUE",
        value_parser = header::parse,
        help = header::HELP
    )]
    argument: Vec<(Name, Value)>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DestinationType {
    Queue,
    Exchange,
}

#[derive(clap::Args)]
struct ChangeOptions {
    /// Change nothing. Show the plan, and which queues would gain or lose messages
    #[arg(long, env = "UNROUTED_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    broker: SourceOptions,
}

impl Bind {
    pub(super) async fn run(self) -> Result<Exit> {
        let (source, binding) = self.binding.into_source_and_binding()?;
        self.options.run(Change::Bind { source, binding }).await
    }
}

impl Unbind {
    pub(super) async fn run(self) -> Result<Exit> {
        let (source, binding) = self.binding.into_source_and_binding()?;
        match self.options.run(Change::Unbind { source, binding }).await {
            Err(error) if names_no_single_object(&error) => {
                let exit = exit::report(&error);
                let note = "unbind finds a binding by --source, --destination, --destination-type \
                            and --routing-key. If it has arguments, give each with --argument \
                            NAME:TYPE=VALUE";
                render::remark("note", note);
                Ok(exit)
            }
            result => result,
        }
    }
}

impl DeleteExchange {
    pub(super) async fn run(self) -> Result<Exit> {
        header::check_length("the exchange's name", self.name.as_bytes())?;
        let change = Change::DeleteExchange {
            name: self.name.into(),
            only_if_unused: !self.even_if_used,
        };
        self.options.run(change).await
    }
}

/// Whether a change, or its dry run, failed because its names fit no object or several.
fn names_no_single_object(error: &anyhow::Error) -> bool {
    if let Some(GateError::Failed(failure)) = error.downcast_ref() {
        return failure.kind() == ErrorKind::NoSuchObject;
    }
    matches!(error.downcast_ref(), Some(Objection::Mistaken(_)))
}

impl BindingOptions {
    fn into_source_and_binding(self) -> Result<(Name, Binding)> {
        header::check_length("the source's name", self.source.as_bytes())?;
        header::check_length("the destination's name", self.destination.as_bytes())?;
        header::check_length("the key", self.routing_key.as_bytes())?;
        let destination = match self.destination_type {
            DestinationType::Queue => Destination::queue(self.destination),
            DestinationType::Exchange => Destination::exchange(self.destination),
        };
        let arguments = header::table(self.argument)?;
        let binding = Binding::new(self.routing_key, destination, arguments);
        Ok((self.source.into(), binding))
    }
}

impl ChangeOptions {
    async fn run(self, change: Change) -> Result<Exit> {
        let source = self.broker.resolve()?;
        if self.dry_run {
            show_plan(&source, change, &self.format).await
        } else {
            apply(&source, change, self.author, &self.format).await
        }
    }
}

async fn show_plan(source: &Source, change: Change, format: &FormatOption) -> Result<Exit> {
    let snapshot = match (&source.kind, source.named_vhost()) {
        (SourceKind::Live(broker), Some(vhost)) if broker.node.is_some() => {
            broker.snapshot_for_change(&vhost, &change, &|_| {}).await?
        }
        _ => source.snapshot_of_all_vhosts().await?,
    };
    let vhost = source
        .named_vhost()
        .unwrap_or_else(|| snapshot.default_vhost());
    let plan = match Plan::new(Some(&snapshot), &vhost, change.clone()) {
        Ok(plan) => plan,
        Err(Objection::Forbidden(why)) => {
            let kind = RefusalKind::of_forbidden(Some(&snapshot), &vhost, &change);
            return Err(match refusal_advice::for_refusal(kind) {
                Some(advice) => anyhow!("{why}. {advice}"),
                None => anyhow!(why),
            });
        }
        Err(mistake) => return Err(mistake.into()),
    };
    print_warnings(&plan);

    let cluster = snapshot.cluster.as_ref();
    let json = WithClusterName {
        result: &plan,
        cluster,
    };
    format.print(&json, |out| {
        let verdict = paint(DOUBTFUL, "PLAN:");
        let summary = &plan.summary;
        let cluster = cluster_sentence(cluster);
        writeln!(
            out,
            "{verdict} {summary}. Nothing has been changed.{cluster}"
        )?;
        write_known_effects(out, plan.effects.as_ref())
    })?;
    Ok(Exit::Success)
}

async fn apply(
    source: &Source,
    change: Change,
    author: AuthorOptions,
    format: &FormatOption,
) -> Result<Exit> {
    let mut gate = source.gate(author)?;
    let bar = ProgressDisplay::new();
    let vhost = source.vhost_to_write(&gate, Action::of(&change)).await;
    // The gate calls this once it has a plan, before it writes.
    let on_plan = |plan: &Plan| bar.hide_while(|| print_warnings(plan));
    let changed = gate
        .change(&vhost, change, on_plan, &|progress| bar.show(progress))
        .await?;
    drop(bar);

    let (verdict, exit) = match WriteOutcome::from_id(changed.outcome) {
        Some(WriteOutcome::Applied) => (paint(GOOD, "DONE:"), Exit::Success),
        Some(WriteOutcome::Unverified) => {
            // An unverified write still succeeds, unless it comes with a gap.
            let exit = if changed.gaps.is_empty() {
                Exit::Success
            } else {
                Exit::Incomplete
            };
            (paint(DOUBTFUL, "DONE, but not verified:"), exit)
        }
        // `Failed`: the broker took the change, but the check afterwards found a fault.
        _ => (paint(BAD, "FAULT:"), Exit::Fault),
    };
    let cluster = gate.cluster_name();
    let json = WithClusterName {
        result: &changed,
        cluster: cluster.as_ref(),
    };
    format.print(&json, |out| {
        let cluster = cluster_sentence(cluster.as_ref());
        writeln!(out, "{verdict} {}.{cluster}", changed.summary)?;
        write_known_effects(out, changed.effects.as_ref())
    })?;
    Ok(exit)
}

fn print_warnings(plan: &Plan) {
    for warning in &plan.warnings {
        render::remark("warning", warning);
    }
}

fn write_known_effects(out: &mut dyn Write, effects: Option<&Effects>) -> io::Result<()> {
    match effects {
        Some(effects) => render::diff::write_effects(out, effects),
        None => Ok(()),
    }
}
