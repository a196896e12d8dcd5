//! `unrouted contracts`: writes a first file of route contracts.

use anyhow::{Result, ensure};
use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::{Scope, draft_contracts};

use super::verdict::name_gaps;
use crate::exit::Exit;
use crate::render::{self, Format, FormatOption};
use crate::source::SourceOptions;

const EXAMPLES: &str = "\
Example:
  unrouted contracts --vhost shop > routes.toml
  unrouted check --expect routes.toml";

/// Write a first file of route contracts from a healthy topology
///
/// A contract says which queues must get which routing keys, and `check --expect` tests it. This
/// command writes one contract for each key that an exchange binds. The contract names the queues
/// that get every message with such a key today.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Contracts {
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Contracts {
    pub(super) async fn run(self) -> Result<Exit> {
        let snapshot = self.source.resolve()?.snapshot().await?;
        let (toml, contracts) = draft_contracts(&snapshot);
        ensure!(
            contracts > 0,
            "there are no contracts to write: no binding is certain to route its keys to a queue \
             that outlasts its connection. Check that this is the right broker and --vhost"
        );
        match self.format.format {
            // The TOML is printed like JSON, byte for byte, without the filter for colours.
            Format::Text => render::print_as(Format::Json, |out| out.write_all(toml.as_bytes()))?,
            Format::Json => {
                let result = json!({"contracts": contracts, "toml": toml});
                self.format.print(&result, |_| Ok(()))?;
            }
        }
        let contracts = count(contracts, "contract");
        render::remark(
            "note",
            format!("wrote {contracts} from the declared bindings"),
        );
        Ok(name_gaps(&snapshot, Scope::everything()))
    }
}
