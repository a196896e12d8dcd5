//! `unrouted contracts`: writes a first file of route contracts.

use anyhow::{Result, ensure};
use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::{Scope, draft_contracts_excluding};

use super::verdict::report_gaps;
use crate::checking::ExcludeOption;
use crate::exit::Exit;
use crate::render::{self, FormatOption, OutputFormat};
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
    exclude: ExcludeOption,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Contracts {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let snapshot = source.snapshot().await?;
        let exclusions = self.exclude.resolve(&[&source]);
        let (toml, contract_count, notes) = draft_contracts_excluding(&snapshot, &exclusions);
        for note in &notes {
            render::remark("note", note);
        }
        ensure!(
            contract_count > 0,
            "there are no contracts to write: no binding is certain to route its keys to a \
             permanent queue. A temporary queue, such as an exclusive one, gets no contract. \
             Check that this is the right broker and --vhost"
        );
        match self.format.format {
            OutputFormat::Text => render::print_unfiltered(|out| out.write_all(toml.as_bytes()))?,
            OutputFormat::Json => {
                let result = json!({"contracts": contract_count, "toml": toml, "notes": notes});
                self.format.print(&result, |_| Ok(()))?;
            }
        }
        let contracts = count(contract_count, "contract");
        render::remark(
            "note",
            format!("wrote {contracts} from the declared bindings"),
        );
        Ok(report_gaps(&snapshot, Scope::everything()))
    }
}
