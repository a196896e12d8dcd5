//! Reads the definitions of upstreams and upstream sets (`rabbit_federation_upstream`).

use super::definition::{Definition, DefinitionError};
use crate::model::links::{AckMode, BrokerAddress, Upstream, UpstreamSet, UpstreamSetMember};
use crate::model::name::Name;
use crate::model::value::Value;

/// An upstream, before it is known in which vhost it is declared. A URI without a path means the
/// vhost of the declaration.
pub(super) struct DeclaredUpstream {
    upstream: Upstream,
    /// For each address, whether its URI has a path.
    names_vhost: Vec<bool>,
}

impl DeclaredUpstream {
    /// Completes the upstream: each address whose URI has no path gets `vhost`.
    pub(super) fn declared_in(mut self, vhost: &Name) -> Upstream {
        for (address, names_vhost) in self.upstream.addresses.iter_mut().zip(self.names_vhost) {
            if !names_vhost {
                address.vhost = vhost.clone();
            }
        }
        self.upstream
    }
}

pub(super) fn upstream(name: &Name, value: &Value) -> Result<DeclaredUpstream, DefinitionError> {
    let definition = Definition::of(value)?;
    let upstream = Upstream {
        name: name.clone(),
        addresses: definition.addresses("uri", BrokerAddress::parse)?,
        exchange: definition.text("exchange")?,
        queue: definition.text("queue")?,
        max_hops: definition.count("max-hops")?.unwrap_or(1),
        ack_mode: definition.ack_mode()?.unwrap_or(AckMode::OnConfirm),
    };
    Ok(DeclaredUpstream {
        upstream,
        // A second pass over the same URIs, so the flags are in the order of the addresses.
        names_vhost: definition.addresses("uri", BrokerAddress::names_vhost)?,
    })
}

pub(super) fn upstream_set(name: &Name, value: &Value) -> Result<UpstreamSet, DefinitionError> {
    let wrong_shape = || DefinitionError::WrongShape("a list of upstreams");
    let Value::Array(items) = value else {
        return Err(wrong_shape());
    };
    let mut members = Vec::new();
    for item in items {
        let member = Definition::of(item).map_err(|_| wrong_shape())?;
        members.push(UpstreamSetMember {
            upstream: member.required_text("upstream")?,
            exchange: member.text("exchange")?,
            queue: member.text("queue")?,
            max_hops: member.count("max-hops")?,
            ack_mode: member.ack_mode()?,
        });
    }
    Ok(UpstreamSet {
        name: name.clone(),
        members,
    })
}
