//! Reaches further members of the cluster through their own addresses.
//!
//! Each node has its own routing tables and its own tracing, so a probe must go through each.

use super::Gate;
use crate::amqp::Amqp;
use crate::error::{Error, ErrorKind};
use crate::http::Api;

impl Gate {
    /// Makes a probe, and a repair without node access, cover one more member of the cluster.
    /// Without `amqp`, the API's host and account are used, with the AMQP port that it shows.
    pub fn add_node(&mut self, api: Api, amqp: Option<Amqp>) {
        self.other_nodes.push((api, amqp));
    }

    /// A gate for each node that was given, this one first. All have the same guards and freezes.
    pub(super) fn gate_for_each_node(&self) -> Vec<Self> {
        let mut gates = vec![self.clone()];
        for (api, amqp) in &self.other_nodes {
            let mut gate = self.clone();
            gate.broker.api = Some(api.clone());
            gate.broker.amqp.clone_from(amqp);
            gate.discovery_api = Some(api.clone());
            gates.push(gate);
        }
        gates
    }

    /// Fails if the API of `other` leads to another cluster. Two clusters can have the same names,
    /// but not the same id.
    pub(super) async fn require_same_cluster_as(&self, other: &Self) -> Result<(), Error> {
        let own_id = self.api_session()?.cluster_id().await;
        let other_id = other.api_session()?.cluster_id().await;
        let has_other_id = own_id
            .zip(other_id)
            .is_some_and(|(own, other)| own != other);
        if !has_other_id && self.node_names().await? == other.node_names().await? {
            return Ok(());
        }
        let address = other.broker.api.as_ref().map_or("", Api::base_url);
        Err(Error::new(
            ErrorKind::WrongBroker,
            format!("the API at {address} leads to another cluster"),
            "Give only the addresses of this cluster's nodes.",
        ))
    }
}
