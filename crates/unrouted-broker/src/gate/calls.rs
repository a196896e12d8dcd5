//! The calls to a broker that several kinds of write share.

use unrouted_core::plan::{ReadScope, Receipt, Steps};
use unrouted_core::{Name, Scope, Snapshot};
use unrouted_publisher::Error as WireError;

use super::Gate;
use crate::amqp::Amqp;
use crate::collect::ReadDepth;
use crate::error::{Error, ErrorKind};
use crate::node::{NodeAccess, NodeJob};
use crate::progress::Observer;

impl Gate {
    /// Reads one vhost. It fails unless the snapshot contains that vhost.
    pub(super) async fn read_vhost(
        &self,
        vhost: &Name,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        self.read_vhost_to_depth(vhost, ReadDepth::WithoutClients, observer)
            .await
    }

    pub(super) async fn read_vhost_to_depth(
        &self,
        vhost: &Name,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        self.read_part_of_vhost(
            vhost,
            &mut ReadScope::of_vhost(Some(vhost)),
            depth,
            observer,
        )
        .await
    }

    pub(super) async fn read_part_of_vhost(
        &self,
        vhost: &Name,
        part: &mut ReadScope,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        let snapshot = self
            .broker
            .read_scope_and_verify(part, depth, observer)
            .await?;
        if snapshot.vhosts.contains_key(vhost) {
            return Ok(snapshot);
        }
        let scope = Scope::topology().in_vhost(vhost);
        let message = match snapshot.coverage().gaps(scope).next() {
            Some(gap) => gap.message.clone(),
            None => format!("vhost {vhost} was not read"),
        };
        Err(Error::new(
            ErrorKind::NotPermitted,
            message,
            "Check that the vhost is running, and that the account has a permission in it.",
        ))
    }

    /// Limits an AMQP call to the broker's timeout.
    pub(super) async fn with_timeout<T>(
        &self,
        call: impl Future<Output = Result<T, WireError>>,
    ) -> Result<T, WireError> {
        match tokio::time::timeout(self.broker.timeout, call).await {
            Ok(result) => result,
            Err(_) => Err(WireError::Connection(
                "the request timed out, but the broker may still carry it out".into(),
            )),
        }
    }

    /// Sends `steps`, such as binds and unbinds, to a node that carries them out. It stops at the
    /// first request that fails.
    pub(super) async fn run_on_node(&self, node: &NodeAccess, steps: &Steps) -> Result<(), Error> {
        for request in steps.requests(&self.acting_user(), node.largest_request()) {
            self.send_write(node, &request).await?;
        }
        Ok(())
    }

    /// Sends the steps of several jobs in one request, and says how each job ended. A job that
    /// fails stops no other.
    pub(super) async fn run_batch_on_node(
        &self,
        node: &NodeAccess,
        jobs: &[Steps],
        request: &[u8],
    ) -> Vec<Result<(), String>> {
        match self.send_write(node, request).await {
            Ok(receipt) => (0..jobs.len())
                .map(|job| receipt.result_of_job(job))
                .collect(),
            Err(error) => vec![Err(error.to_string()); jobs.len()],
        }
    }

    pub(super) fn acting_user(&self) -> String {
        format!("unrouted ({})", self.author.actor)
    }

    async fn send_write(&self, node: &NodeAccess, request: &[u8]) -> Result<Receipt, Error> {
        tracing::debug!("sending a write request to a node");
        let mut receipt = Receipt::default();
        let mut accept = |page: &[u8]| receipt.accept(page);
        node.run(NodeJob::Write(request), self.broker.timeout, &mut accept)
            .await
            .map_err(node_write_failure)?;
        let Err(why) = receipt.clone().result() else {
            return Ok(receipt);
        };
        let advice = "Look at the node's log, and check the broker's state.";
        let error = Error::new(ErrorKind::WriteFailed, why, advice);
        Err(if receipt.is_unanswered() {
            error.unanswered()
        } else {
            error
        })
    }

    /// Sends `steps` that change nothing, and returns the node's answer.
    pub(super) async fn ask_with_steps(
        &self,
        node: &NodeAccess,
        steps: &Steps,
    ) -> Result<Receipt, Error> {
        let mut receipt = Receipt::default();
        for request in steps.requests(&self.author.actor, node.largest_request()) {
            let job = NodeJob::Write(&request);
            node.run(job, self.broker.timeout, &mut |page| receipt.accept(page))
                .await?;
        }
        Ok(receipt)
    }
}

/// Only an error before the connection to the node stood proves that the request was not sent.
fn node_write_failure(error: Error) -> Error {
    match error.kind() {
        ErrorKind::DistUnreachable | ErrorKind::CookieRefused | ErrorKind::Tls => error,
        _ => error.unanswered(),
    }
}

/// The error for a write on an open connection. Unless the broker refused the write, or it could
/// not be encoded, the broker may have carried it out.
pub(super) fn amqp_write_failure(amqp: &Amqp, error: &WireError) -> Error {
    match error {
        WireError::Connection(_) => amqp.failure(error).unanswered(),
        _ => amqp.failure(error),
    }
}

/// For a write that can use neither AMQP nor a node.
pub(super) fn no_address_to_write_to() -> Error {
    Error::new(
        ErrorKind::NeedsAddress,
        "no address is known that this write can use",
        "Give the address of AMQP or of the management API, or give node access.",
    )
}
