//! Reads the other clusters that a journey gets to, through their connections in the config file.
//!
//! A *journey* is where a message goes after its first queues, for example through a shovel. A
//! *neighbour* is a connection to another cluster. The address or cluster name in a link is used
//! only to choose a neighbour. Only the neighbour's own addresses are ever contacted.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Result, anyhow};
use unrouted_core::explain::UnreadBroker;
use unrouted_core::{Name, Snapshot};

use crate::access::Access;
use crate::error_text::describe;
use crate::fleet::looks_the_same;
use crate::render;
use crate::source::{Source, SourceKind};

/// The hosts by which links may know a cluster, each with its AMQP port if that is known.
pub(super) type LinkAddresses = Vec<(String, Option<u16>)>;

#[derive(Default)]
pub(super) struct Neighbours {
    /// The addresses of the cluster that the message is published to.
    pub(super) own_addresses: LinkAddresses,
    all: Vec<Neighbour>,
    timeout: Duration,
}

pub(super) struct Neighbour {
    pub(super) name: String,
    pub(super) addresses: LinkAddresses,
    access: Access,
    /// Set by the one attempt to read the cluster. It holds `None` if that gave nothing of use.
    snapshot: OnceCell<Option<Snapshot>>,
}

/// How well a connection fits the broker that a journey leaves for, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// The connection has the broker's host and port, or its `cluster_name` is the broker's.
    Named,
    /// Only the host is the same, or the connection is named like the broker's cluster.
    SameHost,
    /// Only reading it can show whether it declares the link.
    Possible,
}

impl Neighbours {
    /// Files have no neighbours, because `--from` contacts nothing.
    pub(super) fn of(source: &Source) -> Result<Self> {
        let SourceKind::Live(broker) = &source.kind else {
            return Ok(Self::default());
        };
        let mut all = Vec::new();
        for (name, access) in source.other_connections()? {
            all.push(Neighbour {
                name: name.clone(),
                addresses: access.link_addresses()?,
                access: access.clone().without_secrets_from_variables(),
                snapshot: OnceCell::new(),
            });
        }
        Ok(Self {
            own_addresses: broker.link_addresses(),
            all,
            timeout: broker.timeout,
        })
    }

    pub(super) fn has_unread(&self) -> bool {
        self.unread().next().is_some()
    }

    /// Reads the neighbour that best fits one of these brokers. `None` if none is left that fits
    /// and can be read. `home` is the cluster that the message is published to.
    pub(super) fn read_one_of(
        &self,
        brokers: &[UnreadBroker],
        home: &Snapshot,
    ) -> Option<(&Neighbour, &Snapshot)> {
        // A neighbour that was tried no longer counts as unread, so each turn picks another.
        loop {
            let fits = brokers.iter().flat_map(|broker| self.best_fit(broker));
            let (_, neighbour) = fits.min_by_key(|(fit, _)| *fit)?;
            let read = || neighbour.read_or_explain(home, self.timeout);
            if let Some(snapshot) = neighbour.snapshot.get_or_init(read) {
                return Some((neighbour, snapshot));
            }
        }
    }

    /// The unread neighbour that fits this broker best, if any may be tried.
    fn best_fit(&self, broker: &UnreadBroker) -> Option<(Fit, &Neighbour)> {
        // Once the broker's own connection is known, no other is tried, even if that one fails.
        let has_named_neighbour = self
            .all
            .iter()
            .any(|neighbour| neighbour.fit(broker) == Some(Fit::Named));
        let fits = self
            .unread()
            .filter_map(|neighbour| Some((neighbour.fit(broker)?, neighbour)));
        let best = fits.min_by_key(|(fit, _)| *fit)?;
        (!has_named_neighbour || best.0 == Fit::Named).then_some(best)
    }

    fn unread(&self) -> impl Iterator<Item = &Neighbour> {
        let all = self.all.iter();
        all.filter(|neighbour| neighbour.snapshot.get().is_none())
    }
}

impl Neighbour {
    /// `None` if this connection does not lead to the broker.
    fn fit(&self, broker: &UnreadBroker) -> Option<Fit> {
        match broker {
            UnreadBroker::Address { port, .. } => {
                let on_host = self
                    .addresses
                    .iter()
                    .filter(|(host, _)| broker.is_on_host(host));
                let ports: Vec<Option<u16>> = on_host.map(|(_, port)| *port).collect();
                // Several brokers may share this machine, and then only their ports differ.
                let is_other_local_broker =
                    broker.is_on_host("localhost") && ports.iter().any(Option::is_some);
                if ports.contains(&Some(*port)) {
                    Some(Fit::Named)
                } else if ports.is_empty() || is_other_local_broker {
                    None
                } else {
                    Some(Fit::SameHost)
                }
            }
            UnreadBroker::ClusterName { name } => match self.access.cluster_name() {
                Some(own) => (*name == *own).then_some(Fit::Named),
                None if *name == *self.name => Some(Fit::SameHost),
                None => Some(Fit::Possible),
            },
            // Nothing is known of the broker, except that its link consumes from a queue here.
            _ => Some(Fit::Possible),
        }
    }

    /// `None` if the cluster seems to be `home`, or cannot be read. A failure is reported on
    /// stderr.
    fn read_or_explain(&self, home: &Snapshot, timeout: Duration) -> Option<Snapshot> {
        let name = Name::from(self.name.as_str());
        match self.read(timeout) {
            Ok(snapshot) if looks_the_same(&snapshot, home) => None,
            Ok(snapshot) => Some(snapshot),
            Err(error) => {
                let why = describe(&error);
                let text = format!(
                    "connection {name} could not be read, so the message is not followed \
                     there. Check that connection in the config file, and its broker. The \
                     error is: {why}"
                );
                render::remark("not examined", text);
                None
            }
        }
    }

    /// A batch is answered line by line without `await`, so this reads on a thread of its own.
    fn read(&self, timeout: Duration) -> Result<Snapshot> {
        tracing::info!(connection = self.name, "reading another cluster");
        let broker = self.access.broker(timeout)?;
        let read = || -> Result<Snapshot> {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build()?;
            Ok(runtime.block_on(broker.snapshot_with_clients(None, &|_| {}))?)
        };
        let result = std::thread::scope(|scope| scope.spawn(read).join());
        result.map_err(|_| {
            anyhow!(
                "unrouted crashed while reading. This is a bug, so please \
             report it"
            )
        })?
    }
}
