//! `bind`, `unbind` and `delete-exchange`.

use anyhow::Result;
use unrouted_broker::gate::Action;
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Destination, Name, Value};

use crate::exit::Exit;
use crate::header;
use crate::render::progress::Bar;
use crate::render::verdict::of_cluster;
use crate::render::{self, BAD, DOUBTFUL, FormatOption, GOOD, InCluster, paint};
use crate::source::{AuthorOptions, SourceOptions};

#[derive(clap::Args)]
struct BindingOptions {
    /// The exchange that routes
    #[arg(long, env = "UNROUTED_SOURCE", value_name = "NAME")]
    source: String,
    /// The queue or exchange that it routes to
    #[arg(long, env = "UNROUTED_DESTINATION", value_name = "NAME")]
    destination: String,
    /// A stream is bound as a queue
    #[arg(long, env = "UNROUTED_DESTINATION_TYPE", value_name = "TYPE", default_value = "queue", value_parser = ["queue", "exchange"])]
    destination_type: String,
    /// The binding's key
    #[arg(
        long,
        env = "UNROUTED_ROUTING_KEY",
        value_name = "KEY",
        default_value = "",
        allow_hyphen_values = true
    )]
    routing_key: String,
    #[arg(long, visible_alias = "header", env = "UNROUTED_ARGUMENT", value_name = "NAME=VALUE", value_parser = header::parse, help = header::HELP)]
    argument: Vec<(Name, Value)>,
}

#[derive(clap::Args)]
struct Common {
    /// Only show the plan, with the queues that would gain or lose keys
    #[arg(long, env = "UNROUTED_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    from: SourceOptions,
}

/// Add a binding
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted bind --source orders --destination billing --routing-key 'order.#'"
)]
pub(super) struct Bind {
    #[command(flatten)]
    binding: BindingOptions,
    #[command(flatten)]
    common: Common,
}

/// Remove a binding
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted unbind --source orders --destination billing --routing-key 'order.#' --reason 'billing has moved'"
)]
pub(super) struct Unbind {
    #[command(flatten)]
    binding: BindingOptions,
    #[command(flatten)]
    common: Common,
}

/// Delete an exchange, if nothing uses it
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted delete-exchange --name old-orders --reason 'replaced by orders'"
)]
pub(super) struct DeleteExchange {
    /// The exchange
    #[arg(long, env = "UNROUTED_NAME")]
    name: String,
    /// Also if it has bindings, or is an alternate or dead-letter exchange; the journal records this as deliberate
    #[arg(long, env = "UNROUTED_EVEN_IF_USED", value_parser = clap::builder::BoolishValueParser::new())]
    even_if_used: bool,
    #[command(flatten)]
    common: Common,
}

impl BindingOptions {
    fn resolve(self) -> Result<(Name, Binding)> {
        for (what, text) in [
            ("the source's name", &self.source),
            ("the destination's name", &self.destination),
            ("the key", &self.routing_key),
        ] {
            header::short(what, text.as_bytes())?;
        }
        let destination = if self.destination_type == "queue" {
            Destination::queue(self.destination)
        } else {
            Destination::exchange(self.destination)
        };
        Ok((
            self.source.into(),
            Binding::new(self.routing_key, destination, header::table(self.argument)?),
        ))
    }
}

impl Bind {
    pub(super) async fn run(self) -> Result<Exit> {
        let (source, binding) = self.binding.resolve()?;
        self.common.make(Change::Bind { source, binding }).await
    }
}

impl Unbind {
    pub(super) async fn run(self) -> Result<Exit> {
        let (source, binding) = self.binding.resolve()?;
        self.common.make(Change::Unbind { source, binding }).await
    }
}

impl DeleteExchange {
    pub(super) async fn run(self) -> Result<Exit> {
        header::short("the exchange's name", self.name.as_bytes())?;
        self.common
            .make(Change::DeleteExchange {
                name: self.name.into(),
                only_if_unused: !self.even_if_used,
            })
            .await
    }
}

impl Common {
    async fn make(self, change: Change) -> Result<Exit> {
        let source = self.from.resolve()?;
        if self.dry_run {
            let snapshot = source.every_vhost().await?;
            let vhost = source
                .named_vhost()
                .unwrap_or_else(|| snapshot.default_vhost());
            let plan = Plan::new(Some(&snapshot), &vhost, change)?;
            plan.warnings
                .iter()
                .for_each(|warning| render::remark("warning", warning));
            let cluster = snapshot.cluster.as_ref();
            self.format.print(
                &InCluster {
                    result: &plan,
                    cluster,
                },
                |out| {
                    let verdict = paint(DOUBTFUL, "PLAN:");
                    writeln!(
                        out,
                        "{verdict} {}. Nothing has been changed.{}",
                        plan.summary,
                        of_cluster(cluster)
                    )?;
                    plan.effects
                        .iter()
                        .try_for_each(|effects| render::diff::write_effects(out, effects))
                },
            )?;
            return Ok(Exit::Well);
        }
        let (mut gate, bar) = (source.gate(self.author)?, Bar::new());
        let warn = |plan: &Plan| {
            bar.aside(|| {
                plan.warnings
                    .iter()
                    .for_each(|warning| render::remark("warning", warning))
            })
        };
        let vhost = source.vhost_to_write(&gate, Action::of(&change)).await;
        let changed = gate
            .change(&vhost, change, warn, &|progress| bar.show(progress))
            .await?;
        drop(bar);
        let (verdict, exit) = match changed.outcome {
            "applied" => (paint(GOOD, "DONE:"), Exit::Well),
            "unverified" => (
                paint(DOUBTFUL, "DONE, by the broker's word:"),
                Exit::of(false, changed.gaps.is_empty()),
            ),
            _ => (paint(BAD, "FAULT:"), Exit::Fault),
        };
        let cluster = gate.cluster_name();
        self.format.print(
            &InCluster {
                result: &changed,
                cluster: cluster.as_ref(),
            },
            |out| {
                writeln!(
                    out,
                    "{verdict} {}.{}",
                    changed.summary,
                    of_cluster(cluster.as_ref())
                )?;
                changed
                    .effects
                    .iter()
                    .try_for_each(|effects| render::diff::write_effects(out, effects))
            },
        )?;
        Ok(exit)
    }
}
