//! `unrouted serve`: starts the web console.

mod live;
mod recordings;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use unrouted_core::phrase::list;

use crate::checking::CriteriaOptions;
use crate::console::security::Exposure;
use crate::console::server::{ConsoleListener, ServerTlsFiles};
use crate::console::state::{Connections, Console};
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{AllConnections, Reading, SourceKind, SourceOptions, duration};
use crate::watch::WatchOptions;
use crate::{error_advice, files};

/// Start the web console: losses, findings, routing graph, key tester, repair and replay
///
/// The console watches the broker with the access that you give here. People sign in with their
/// own RabbitMQ accounts. The management API checks those, so a live broker needs --api.
///
/// With --from or --demo, the console shows files and has no sign-in.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted serve --demo
  unrouted serve --api http://monitor@localhost:15672 --dist localhost:25672
  unrouted serve --all-connections")]
pub(super) struct Serve {
    /// The address to listen on. If it is not loopback, you need --public-url, and either
    /// --listen-cert-file or --behind-proxy
    #[arg(
        long,
        env = "UNROUTED_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9420"
    )]
    listen: String,
    /// Show the built-in recordings of two incidents. This needs no broker
    #[arg(long, env = "UNROUTED_DEMO", value_parser = BoolishValueParser::new())]
    demo: bool,
    /// The address that people open, such as https://unrouted.example.com. Without it, the console
    /// answers only to localhost and loopback addresses
    #[arg(long, env = "UNROUTED_PUBLIC_URL", value_name = "URL")]
    public_url: Option<url::Url>,
    /// Serve HTTPS with this certificate (PEM)
    #[arg(
        long,
        env = "UNROUTED_LISTEN_CERT_FILE",
        value_name = "FILE",
        requires = "listen_key_file"
    )]
    listen_cert_file: Option<PathBuf>,
    /// The private key for --listen-cert-file (PEM)
    #[arg(
        long,
        env = "UNROUTED_LISTEN_KEY_FILE",
        value_name = "FILE",
        requires = "listen_cert_file"
    )]
    listen_key_file: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, because a proxy provides TLS. The proxy must set
    /// X-Forwarded-For, by which failed sign-ins are counted. Needs --public-url
    #[arg(long, env = "UNROUTED_BEHIND_PROXY", value_parser = BoolishValueParser::new())]
    behind_proxy: bool,
    /// People must sign in again after this time
    #[arg(
        long,
        env = "UNROUTED_SESSION_LIFETIME",
        value_name = "DURATION",
        default_value = "8h",
        value_parser = duration
    )]
    session_lifetime: Duration,
    #[command(flatten)]
    watch: WatchOptions,
    #[command(flatten)]
    criteria: CriteriaOptions,
    // Accepted like in every other command, but unused: `serve` writes nothing to stdout.
    #[command(flatten)]
    _format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    all_connections: AllConnections,
}

impl Serve {
    pub(super) async fn run(self) -> Result<Exit> {
        let addresses: Vec<SocketAddr> = self
            .listen
            .to_socket_addrs()
            .map_err(|error| error_advice::cannot_listen(&self.listen, &error))?
            .collect();
        let exposure = Exposure {
            public_url: self.public_url.clone(),
            has_tls: self.tls_files().is_some(),
            is_behind_proxy: self.behind_proxy,
        };
        exposure.validate(&addresses)?;
        let listener = ConsoleListener::bind(&addresses, self.tls_files()).await?;

        let session_lifetime = self.session_lifetime;
        let connections = self.open_connections(&exposure).await?;
        render::remark("serving", listener.url()?);
        let port = listener.port()?;
        let console = Console::new(connections, exposure, port, session_lifetime);
        listener.serve(console).await;
        Ok(Exit::Success)
    }

    fn tls_files(&self) -> Option<ServerTlsFiles<'_>> {
        Some(ServerTlsFiles {
            certificate: self.listen_cert_file.as_deref()?,
            key: self.listen_key_file.as_deref()?,
        })
    }

    async fn open_connections(self, exposure: &Exposure) -> Result<Connections> {
        if self.demo {
            return recordings::demo();
        }
        if self.all_connections.is_chosen() {
            self.watch.history.require_none_for_several()?;
            let all = &self.all_connections;
            let sources = all.resolve(&self.source, Reading::Everything)?;
            return live::watch_all(sources, &self.criteria, &self.watch).await;
        }
        let source = self.source.resolve()?;
        let criteria = self.criteria.resolve(&source)?;
        let only = match &source.kind {
            SourceKind::Live(_) => live::watch_one(&source, criteria, &self.watch).await?,
            SourceKind::Files(paths) => {
                ensure!(
                    !exposure.is_public(),
                    "the console shows files only on loopback, because files have no accounts to \
                     sign in with. Remove --public-url, and listen on a loopback address"
                );
                let name = list(paths.iter().map(|path| files::display_name(path)));
                recordings::checked_once(name, source.snapshot().await?, &criteria, None)
            }
        };
        Ok(Connections {
            served: vec![only],
            unserved: Vec::new(),
            has_default: true,
        })
    }
}
