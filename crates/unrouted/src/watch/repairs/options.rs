//! The options of `watch --repair`, and the checks before it starts.

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use unrouted_broker::gate::Gate;
use unrouted_core::{Ignores, Rule};

use super::RepairSettings;
use crate::checking::Criteria;
use crate::clock::Clock;
use crate::render;
use crate::source::{AuthorOptions, Source};

#[derive(clap::Args)]
pub(crate) struct RepairOptions {
    /// Repair dead bindings as soon as a check confirms them. This removes nothing, and waits
    /// during a freeze, a partition or an alarm. It needs --reason, and --dist or --ctl
    #[arg(long, env = "UNROUTED_REPAIR", value_parser = BoolishValueParser::new())]
    repair: bool,
    /// With --repair, the most repairs in any hour. One repair fixes the dead bindings of one
    /// exchange
    #[arg(
        long,
        env = "UNROUTED_REPAIR_BUDGET",
        value_name = "COUNT",
        default_value = "30",
        value_parser = clap::value_parser!(u16).range(1..)
    )]
    repair_budget: u16,
}

impl RepairOptions {
    /// `None` if nothing is to be repaired. Fails if a repair could never be made.
    pub(crate) fn settings(
        &self,
        source: &Source,
        criteria: &Criteria,
        author: AuthorOptions,
    ) -> Result<Option<RepairSettings<Gate>>> {
        if !self.repair {
            return Ok(None);
        }
        ensure!(
            !criteria.declared_only,
            "--repair needs the routing tables, and --declared-only leaves them out. Use only one \
             of the two"
        );
        let mut gate = source.gate(author)?;
        gate.begin_unattended()?;
        if Ignores::new(&criteria.ignore).covers_rule(Rule::DeadBinding, None) {
            let note = "--repair repairs nothing, because --ignore or the config file ignores \
                        dead-binding";
            render::remark("note", note);
            return Ok(None);
        }
        Ok(Some(RepairSettings {
            gate,
            clock: Clock::system(),
            vhost: source.vhost.clone(),
            budget: self.repair_budget.into(),
        }))
    }
}
