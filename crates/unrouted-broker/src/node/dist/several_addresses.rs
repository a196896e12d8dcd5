//! Finds a running node behind a name that stands for several, as a headless service does.
//!
//! Kubernetes lists every pod there, also one that is starting or gone. Such a pod may drop
//! packets, or answer as an Erlang node on which RabbitMQ does not run.

use std::net::IpAddr;
use std::time::Duration;

use tokio::task::JoinSet;

use super::connection::DistConnection;
use super::{Dist, result_in};

/// An address that has not answered after this long gets the next one as a rival.
const HEAD_START: Duration = Duration::from_millis(300);
/// How long one address gets in all.
const PATIENCE: Duration = Duration::from_secs(10);

impl Dist {
    /// `None` if the name stands for one machine, or if no node is running. A plain connection then
    /// has the full timeout, and gives the error.
    pub(super) async fn connect_to_a_running_node(
        &self,
        timeout: Duration,
    ) -> Option<DistConnection> {
        let patience = PATIENCE.min(timeout);
        let lookup = tokio::net::lookup_host((self.host.as_str(), 0));
        let found = tokio::time::timeout(patience, lookup).await.ok()?.ok()?;
        let addresses: Vec<IpAddr> = found.map(|address| address.ip()).collect();
        // One machine can have one address of each version, as `localhost` has.
        let of_version_4 = addresses.iter().filter(|it| it.is_ipv4()).count();
        if of_version_4 <= 1 && addresses.len() - of_version_4 <= 1 {
            return None;
        }
        let mut attempts = JoinSet::new();
        for address in addresses {
            let attempt = self.clone().connect_if_running(address, timeout);
            attempts.spawn(tokio::time::timeout(patience, attempt));
            let first_to_end = tokio::time::timeout(HEAD_START, attempts.join_next()).await;
            if let Ok(Some(Ok(Ok(Some(node))))) = first_to_end {
                return Some(node);
            }
            tracing::debug!(%address, "no running node has answered yet");
        }
        while let Some(attempt) = attempts.join_next().await {
            if let Ok(Ok(Some(node))) = attempt {
                return Some(node);
            }
        }
        None
    }

    async fn connect_if_running(
        self,
        address: IpAddr,
        timeout: Duration,
    ) -> Option<DistConnection> {
        let mut node = self.connect(&address.to_string(), timeout).await.ok()?;
        let no_pages = &mut |_: &[u8]| Ok(());
        let reply = node
            .call("rabbit", "is_running", Vec::new(), no_pages)
            .await
            .ok()?;
        if result_in(&reply).ok()?.is_atom("true") {
            return Some(node);
        }
        node.close().await;
        None
    }
}
