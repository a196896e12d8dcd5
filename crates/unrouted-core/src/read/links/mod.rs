//! Understands the definitions of shovels and federation, whether a file, a node or the API gave
//! them.
//!
//! A *definition* is the value of a runtime parameter. Its URIs hold passwords, so no value from it
//! is ever quoted in a message.

mod definition;
mod errors;
mod federation;
mod shovel;
mod states;

pub(crate) use definition::DefinitionError;
pub(crate) use errors::status;
pub(crate) use shovel::read as read_shovel;
pub(crate) use states::{FederationKey, FederationStates, ShovelStates};

use crate::model::changes::LinkDefinition;
use crate::model::gap::{Gap, GapKind};
use crate::model::links::{LinkComponent, Links, Shovel, UnreadableLink, UpstreamSet};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::value::Value;
use federation::DeclaredUpstream;

/// One parameter that declares a link. It no longer holds any secret.
pub(crate) struct LinkParameter {
    component: LinkComponent,
    name: Name,
    link: Result<DeclaredLink, DefinitionError>,
}

enum DeclaredLink {
    Shovel(Box<Shovel>),
    Upstream(DeclaredUpstream),
    UpstreamSet(UpstreamSet),
}

impl LinkParameter {
    pub(crate) fn new(component: LinkComponent, name: Name, value: &Value) -> Self {
        let link = match component {
            LinkComponent::Shovel => {
                shovel::read(&name, value).map(|shovel| DeclaredLink::Shovel(Box::new(shovel)))
            }
            LinkComponent::Upstream => {
                federation::upstream(&name, value).map(DeclaredLink::Upstream)
            }
            LinkComponent::UpstreamSet => {
                federation::upstream_set(&name, value).map(DeclaredLink::UpstreamSet)
            }
        };
        Self {
            component,
            name,
            link,
        }
    }

    pub(crate) fn component(&self) -> LinkComponent {
        self.component
    }

    /// `None` if the definition cannot be understood.
    pub(crate) fn into_definition(self, vhost: &Name) -> Option<LinkDefinition> {
        Some(match self.link.ok()? {
            DeclaredLink::Shovel(shovel) => LinkDefinition::Shovel(shovel),
            DeclaredLink::Upstream(upstream) => {
                LinkDefinition::Upstream(upstream.declared_in(vhost))
            }
            DeclaredLink::UpstreamSet(set) => LinkDefinition::UpstreamSet(set),
        })
    }

    /// Adds the link to a vhost, unless that has one of the same name. A definition that cannot be
    /// understood becomes a gap.
    pub(crate) fn add_to(self, snapshot: &mut Snapshot, vhost: &Name) {
        let links = &mut snapshot.vhosts.entry(vhost.clone()).or_default().links;
        links.mark_read(self.component);
        match self.link {
            Ok(link) => insert(links, link, vhost),
            Err(error) => {
                let message = format!(
                    "{} {} in vhost {vhost} could not be read: {error}. Correct its definition. If \
                     the broker accepts it, a newer release of unrouted may read it",
                    self.component.noun(),
                    self.name
                );
                let unreadable = UnreadableLink {
                    component: self.component,
                    name: self.name,
                };
                if let Err(index) = links.unreadable.binary_search(&unreadable) {
                    links.unreadable.insert(index, unreadable);
                    let gap = Gap::new(GapKind::UnreadLinks, message).in_vhost(vhost);
                    snapshot.gaps.push(gap);
                }
            }
        }
    }
}

fn insert(links: &mut Links, link: DeclaredLink, vhost: &Name) {
    match link {
        DeclaredLink::Shovel(shovel) => {
            insert_sorted(links.shovels.get_or_insert_default(), *shovel, |shovel| {
                &shovel.name
            });
        }
        DeclaredLink::Upstream(upstream) => {
            let upstreams = links.upstreams.get_or_insert_default();
            insert_sorted(upstreams, upstream.declared_in(vhost), |upstream| {
                &upstream.name
            });
        }
        DeclaredLink::UpstreamSet(set) => {
            insert_sorted(&mut links.upstream_sets, set, |set| &set.name);
        }
    }
}

fn insert_sorted<T>(sorted: &mut Vec<T>, new: T, name_of: fn(&T) -> &Name) {
    if let Err(index) = sorted.binary_search_by(|item| name_of(item).cmp(name_of(&new))) {
        sorted.insert(index, new);
    }
}
