//! Asks the management API whether tracing is still on where a probe or a sample left its mark.
//!
//! A *mark* is an internal exchange that a probe or a sample declares before it switches tracing
//! on, and deletes after it has switched tracing off. Its name says on which node. A mark with
//! tracing still on can mean that the run was killed.

use reqwest::StatusCode;
use serde::Deserialize;
use unrouted_core::{Name, Snapshot, TracingMark};

use crate::error::Error;
use crate::http::{ApiReply, ApiSession, segment};

#[derive(Deserialize)]
struct OverviewNode {
    node: Option<Name>,
}

#[derive(Deserialize)]
struct VhostTracing {
    name: Name,
    tracing: Option<bool>,
}

/// Sets `is_on` for each mark in the snapshot, where the API can tell.
///
/// Call this after the vhosts' exchanges and queues were read. Otherwise a sample that ends
/// meanwhile would look as if it had been killed.
pub(super) async fn read(api: &ApiSession<'_>, snapshot: &mut Snapshot) -> Result<(), Error> {
    let mut has_marks = false;
    for vhost in snapshot.vhosts.values_mut() {
        // The API lists a mark like any other exchange. This puts the marks into `vhost.tracing`.
        vhost.separate_tracing_marks();
        has_marks |= !vhost.tracing.is_empty();
    }
    if !has_marks {
        return Ok(());
    }

    let answering: OverviewNode = api.get_json("overview?columns=node").await?;
    let settings: Vec<VhostTracing> = api.get_json("vhosts?columns=name,tracing").await?;
    for (name, vhost) in &mut snapshot.vhosts {
        let setting = settings.iter().find(|setting| setting.name == *name);
        for mark in &mut vhost.tracing {
            // The API tells only the setting of the node that answers.
            if answering.node.as_ref() == Some(&mark.node) {
                mark.is_on = setting.and_then(|setting| setting.tracing);
            } else if is_mark_gone(api, name, &mark.node).await? {
                // The run has ended since the exchanges were read.
                mark.is_on = Some(false);
            }
        }
    }
    Ok(())
}

async fn is_mark_gone(api: &ApiSession<'_>, vhost: &Name, node: &Name) -> Result<bool, Error> {
    let exchange = TracingMark::name(node);
    let path = format!("exchanges/{}/{}", segment(vhost), segment(&exchange));
    let reply = api.get(&path).await?;
    Ok(matches!(reply, ApiReply::Refused(StatusCode::NOT_FOUND, _)))
}
