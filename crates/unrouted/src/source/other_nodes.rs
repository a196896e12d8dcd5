//! The addresses of a cluster's further nodes, for commands that probe.

use anyhow::{Context, Result};
use unrouted_broker::gate::Gate;

use super::Source;

#[derive(clap::Args)]
pub(crate) struct OtherNodes {
    /// Probe through another node of the cluster too. Give the URL of its management API, and if
    /// necessary a comma and its AMQP URI. An address without an account gets that of --api. Can be
    /// repeated
    #[arg(long, env = "UNROUTED_OTHER_NODE", value_name = "URL[,URI]")]
    #[arg(value_delimiter = ' ', hide_env_values = true)]
    other_node: Vec<String>,
}

impl OtherNodes {
    pub(crate) fn are_given(&self) -> bool {
        !self.other_node.is_empty()
    }

    pub(crate) fn add_to(&self, gate: &mut Gate, source: &Source) -> Result<()> {
        for addresses in &self.other_node {
            let (url, uri) = match addresses.find(",amqp") {
                Some(comma) => (&addresses[..comma], Some(&addresses[comma + 1..])),
                None => (addresses.as_str(), None),
            };
            let node = source.access.other_node(url, uri);
            let (api, amqp) = node.context("--other-node cannot be used")?;
            gate.add_node(api, amqp);
        }
        Ok(())
    }
}
