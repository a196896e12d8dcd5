use anyhow::{Result, ensure};
use unrouted_core::Scope;
use unrouted_core::phrase::count;

use crate::exit::Exit;
use crate::render::{self, Format, FormatOption};
use crate::source::SourceOptions;

/// Write a first contract file from a healthy topology
///
/// One contract for each key that an exchange binds, with the queues that are proved to get all of it.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted contracts --vhost shop > routes.toml\n  unrouted check --expect routes.toml"
)]
pub(super) struct Contracts {
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Contracts {
    pub(super) async fn run(self) -> Result<Exit> {
        let snapshot = self.source.resolve()?.snapshot().await?;
        let (text, contracts) = unrouted_core::draft_contracts(&snapshot);
        ensure!(
            contracts > 0,
            "no binding is proved to take its keys to a lasting queue, so there is nothing to promise"
        );
        match self.format.format {
            Format::Text => render::print_as(Format::Json, |out| out.write_all(text.as_bytes()))?,
            Format::Json => self.format.print(
                &serde_json::json!({"contracts": contracts, "toml": text}),
                |_| Ok(()),
            )?,
        }
        render::remark(
            "note",
            format_args!("{}, by the declared bindings", count(contracts, "contract")),
        );
        Ok(super::verdict::name_gaps(&snapshot, Scope::everything()))
    }
}
