//! Sets and removes the definitions of shovels, federation upstreams and upstream sets.

use crate::model::changes::{ChangedLink, LinkDefinition};
use crate::model::links::{LinkComponent, Links};

/// Removes the link of this name, and adds the new definition if there is one. A list that was not
/// read stays unread.
pub(super) fn replace(links: &mut Links, link: &ChangedLink) {
    let name = &link.name;
    links
        .unreadable
        .retain(|other| other.component != link.component || other.name != *name);
    match link.component {
        LinkComponent::Shovel => {
            links.reported_shovels.retain(|shovel| shovel.name != *name);
            if let Some(shovels) = &mut links.shovels {
                shovels.retain(|shovel| shovel.name != *name);
                if let Some(LinkDefinition::Shovel(shovel)) = &link.definition {
                    shovels.push((**shovel).clone());
                    shovels.sort_by(|left, right| left.name.cmp(&right.name));
                }
            }
        }
        LinkComponent::Upstream => {
            if let Some(running) = &mut links.federation {
                running.retain(|running| running.upstream != *name);
            }
            if let Some(upstreams) = &mut links.upstreams {
                upstreams.retain(|upstream| upstream.name != *name);
                if let Some(LinkDefinition::Upstream(upstream)) = &link.definition {
                    upstreams.push(upstream.clone());
                    upstreams.sort_by(|left, right| left.name.cmp(&right.name));
                }
            }
        }
        LinkComponent::UpstreamSet => {
            links.upstream_sets.retain(|set| set.name != *name);
            if let Some(LinkDefinition::UpstreamSet(set)) = &link.definition {
                links.upstream_sets.push(set.clone());
            }
        }
    }
}

/// The definition that `links` has for the link of this kind and name.
pub(super) fn definition(links: &Links, link: &ChangedLink) -> Option<LinkDefinition> {
    let name = &link.name;
    match link.component {
        LinkComponent::Shovel => {
            let mut shovels = links.shovels.iter().flatten();
            let shovel = shovels.find(|shovel| shovel.name == *name)?;
            Some(LinkDefinition::Shovel(Box::new(shovel.clone())))
        }
        LinkComponent::Upstream => {
            let mut upstreams = links.upstreams.iter().flatten();
            let upstream = upstreams.find(|upstream| upstream.name == *name)?;
            Some(LinkDefinition::Upstream(upstream.clone()))
        }
        LinkComponent::UpstreamSet => {
            let set = links.upstream_sets.iter().find(|set| set.name == *name)?;
            Some(LinkDefinition::UpstreamSet(set.clone()))
        }
    }
}
