//! Where a command reads from: files, or a broker.

mod all_connections;
mod choice;
mod duration;
mod history;
mod options;
mod other_nodes;
mod rabbitmqadmin;
mod writing;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use unrouted_broker::Broker;
use unrouted_core::{Name, Snapshot};

pub(crate) use all_connections::{AllConnections, NamedSource};
pub(crate) use duration::duration;
pub(crate) use history::HistoryOption;
pub(crate) use options::{Reading, SourceOptions, SourceSettings};
pub(crate) use other_nodes::OtherNodes;
pub(crate) use writing::AuthorOptions;

use crate::access::Access;
use crate::config::Config;
use crate::render::progress::ProgressDisplay;
use crate::{files, passwords};

/// Whether a source is files or a live broker.
pub(crate) enum SourceKind {
    Files(Vec<PathBuf>),
    Live(Box<Broker>),
}

/// The options that say where to read from, once they are resolved.
pub(crate) struct Source {
    pub(crate) kind: SourceKind,
    /// The vhost that the user chose.
    pub(crate) vhost: Option<Name>,
    /// The default for commands that work on one vhost. Unlike `vhost`, it never narrows a check.
    default_vhost: Option<Name>,
    pub(crate) config: Config,
    access: Access,
    /// The name of the connection in the config file, if one is used.
    connection: Option<String>,
    /// The connection that `UNROUTED_CONNECTION` names, if flags have replaced it.
    unused_connection: Option<String>,
    journal: Option<PathBuf>,
    /// Whether other sources are read at the same time.
    is_one_of_several: bool,
}

impl Source {
    /// Several bars would draw over each other.
    pub(crate) fn progress_display(&self) -> ProgressDisplay {
        match self.is_one_of_several {
            true => ProgressDisplay::hidden(),
            false => ProgressDisplay::new(),
        }
    }

    /// The connection's name, if it is needed to tell this source's output from that of others.
    pub(crate) fn label(&self) -> Option<&str> {
        match self.is_one_of_several {
            true => self.connection.as_deref(),
            false => None,
        }
    }

    /// What the config file ignores here, in the form of `--ignore`.
    pub(crate) fn configured_ignores(&self) -> Vec<String> {
        let entries = self.config.ignore.iter().chain(&self.access.ignore);
        entries.map(|entry| entry.0.clone()).collect()
    }

    pub(crate) fn configured_exclusions(&self) -> Vec<String> {
        [&self.config.exclude[..], &self.access.exclude[..]].concat()
    }

    pub(crate) fn configured_expectations(&self) -> &[PathBuf] {
        &self.access.expect
    }

    pub(crate) fn is_configured_as_declared_only(&self) -> bool {
        self.access.declared_only
    }

    /// Reads the chosen vhost, or all of them if none was chosen.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        self.read(self.vhost.as_ref()).await
    }

    /// Adds what a live broker's queues have counted, from which a check tells their losses.
    pub(crate) async fn add_queue_counters(&self, snapshot: &mut Snapshot) {
        if let SourceKind::Live(broker) = &self.kind {
            broker.add_queue_counters(snapshot).await;
        }
    }

    /// Reads all vhosts, whichever was chosen.
    pub(crate) async fn snapshot_of_all_vhosts(&self) -> Result<Snapshot> {
        self.read(None).await
    }

    /// Reads one vhost or all, and on a live broker also who consumes and who publishes.
    pub(crate) async fn snapshot_with_clients(
        &self,
        only_vhost: Option<&Name>,
    ) -> Result<Snapshot> {
        let SourceKind::Live(broker) = &self.kind else {
            return self.read(only_vhost).await;
        };
        let bar = ProgressDisplay::new();
        let show_progress = |progress| bar.show(progress);
        Ok(broker
            .snapshot_with_clients(only_vhost, &show_progress)
            .await?)
    }

    async fn read(&self, only_vhost: Option<&Name>) -> Result<Snapshot> {
        match &self.kind {
            SourceKind::Files(paths) => {
                tracing::info!(paths = %passwords::hide_in(format!("{paths:?}")), "reading files");
                let mut snapshot = files::import(paths, self.vhost.as_ref())?;
                if let Some(vhost) = only_vhost {
                    snapshot.keep_only(vhost)?;
                }
                Ok(snapshot)
            }
            SourceKind::Live(broker) => {
                let bar = self.progress_display();
                let show_progress = |progress| bar.show(progress);
                Ok(broker.snapshot(only_vhost, &show_progress).await?)
            }
        }
    }

    /// The vhost for a command that works on one.
    pub(crate) fn chosen_vhost(&self, snapshot: &Snapshot) -> Name {
        match self.vhost.as_ref().or(self.default_vhost.as_ref()) {
            Some(vhost) => vhost.clone(),
            None => snapshot.default_vhost(),
        }
    }

    /// The vhost that the user chose, or else the AMQP URI's, or else rabbitmqadmin's.
    pub(crate) fn named_vhost(&self) -> Option<Name> {
        if self.vhost.is_some() {
            return self.vhost.clone();
        }
        if let SourceKind::Live(broker) = &self.kind
            && let Some(amqp) = &broker.amqp
        {
            return Some(amqp.vhost());
        }
        self.default_vhost.clone()
    }

    /// `purpose` names what needs a live broker, for the error when the source is files.
    pub(crate) fn broker(&self, purpose: &str) -> Result<&Broker> {
        match &self.kind {
            SourceKind::Live(broker) => Ok(broker),
            SourceKind::Files(_) => bail!(
                "--from or UNROUTED_FROM names files, and {purpose} needs a broker. Name the \
                 broker instead, for example with --api or --connection"
            ),
        }
    }

    /// The connections in the config file that have other addresses than this source.
    pub(crate) fn other_connections(&self) -> Result<Vec<(&String, &Access)>> {
        let own_fingerprint = self.access.fingerprint()?;
        let mut others = Vec::new();
        for (name, access) in self.config.connections() {
            if access.names_a_broker()
                && self.connection.as_ref() != Some(name)
                && access.fingerprint()? != own_fingerprint
            {
                others.push((name, access));
            }
        }
        Ok(others)
    }

    /// Whether the options name a source. If they do not, the default API is used.
    pub(crate) fn is_named(&self) -> bool {
        matches!(self.kind, SourceKind::Files(_)) || self.access.names_a_broker()
    }

    /// Whether the default API is read, because no option leads anywhere else.
    pub(crate) fn uses_default_api(&self) -> bool {
        let has_api = matches!(&self.kind, SourceKind::Live(broker) if broker.api.is_some());
        has_api && !self.is_named()
    }

    /// Fails if `path` is stdin and `--from` reads stdin too.
    pub(crate) fn refuse_second_use_of_stdin(&self, path: &Path) -> Result<()> {
        let stdin = Path::new("-");
        if let SourceKind::Files(own_paths) = &self.kind
            && path == stdin
            && own_paths.iter().any(|own_path| own_path == stdin)
        {
            bail!("--from and another option cannot both read stdin. Give one of them a file");
        }
        Ok(())
    }

    /// Whether this is a live broker whose routing tables cannot be read.
    pub(crate) fn lacks_node_access(&self) -> bool {
        matches!(&self.kind, SourceKind::Live(broker) if broker.node.is_none())
    }
}
