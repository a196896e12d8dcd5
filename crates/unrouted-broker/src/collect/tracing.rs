//! Finds out through the management API what has become of the tracing that our marks stand for.

use reqwest::StatusCode;
use serde::Deserialize;
use unrouted_core::{Name, Snapshot, TracingMark};

use crate::Error;
use crate::http::{Reply, Session, segment};

#[derive(Deserialize)]
struct Overview {
    node: Option<Name>,
}

#[derive(Deserialize)]
struct Setting {
    name: Name,
    tracing: Option<bool>,
}

/// It comes after the lists were read, so that a sample that has ended meanwhile does not look cut off.
pub(super) async fn read(api: &Session<'_>, snapshot: &mut Snapshot) -> Result<(), Error> {
    for vhost in snapshot.vhosts.values_mut() {
        vhost.separate_tracing_marks();
    }
    if snapshot
        .vhosts
        .values()
        .all(|vhost| vhost.tracing.is_empty())
    {
        return Ok(());
    }
    let overview: Overview = api.get_json("overview?columns=node").await?;
    let settings: Vec<Setting> = api.get_json("vhosts?columns=name,tracing").await?;
    for (name, vhost) in &mut snapshot.vhosts {
        for mark in &mut vhost.tracing {
            // The API tells only the setting of the node that answers.
            if overview.node.as_ref() == Some(&mark.node) {
                mark.is_on = settings
                    .iter()
                    .find(|setting| setting.name == *name)
                    .and_then(|setting| setting.tracing);
                continue;
            }
            let path = format!(
                "exchanges/{}/{}",
                segment(name),
                segment(&TracingMark::name(&mark.node))
            );
            if let Reply::Refused(StatusCode::NOT_FOUND, _) = api.get(&path).await? {
                mark.is_on = Some(false);
            }
        }
    }
    Ok(())
}
