//! `unrouted serve`: starts the web console.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use unrouted_broker::history::History;
use unrouted_core::phrase::list;

use crate::checking::{Criteria, CriteriaOptions};
use crate::console::security::Exposure;
use crate::console::server::{ConsoleListener, ServerTlsFiles};
use crate::console::state::{Console, ConsoleSource, LiveBroker};
use crate::error_advice;
use crate::exit::Exit;
use crate::files;
use crate::render::{self, FormatOption};
use crate::source::{AuthorOptions, Source, SourceKind, SourceOptions, duration};
use crate::watch::{CheckedSnapshot, WatchHandle, WatchOptions, WatchStatus, Watcher};

/// Start the web console: findings, routing graph, key tester, publish, repair and journal
///
/// The console watches the broker with the access that you give here. People sign in with their
/// own RabbitMQ accounts. The management API checks those, so a live broker needs --api.
///
/// With --from or --demo, the console shows files and has no sign-in.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted serve --demo
  unrouted serve --api http://monitor@localhost:15672 --dist localhost:25672")]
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
    /// Show the built-in recording of an incident. This needs no broker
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
        let (source, watcher) = self.open_source(&exposure).await?;
        render::remark("serving", listener.url()?);
        let port = listener.port()?;
        let console = Console::new(source, watcher, exposure, port, session_lifetime);
        listener.serve(console).await;
        Ok(Exit::Success)
    }

    fn tls_files(&self) -> Option<ServerTlsFiles<'_>> {
        Some(ServerTlsFiles {
            certificate: self.listen_cert_file.as_deref()?,
            key: self.listen_key_file.as_deref()?,
        })
    }

    /// Returns what the console shows, and the handle through which it gets each check.
    async fn open_source(self, exposure: &Exposure) -> Result<(ConsoleSource, WatchHandle)> {
        if self.demo {
            let check = CheckedSnapshot::new(super::demo::incident()?, &Criteria::default());
            return Ok(recording("Demo incident".into(), check));
        }
        let source = self.source.resolve()?;
        let criteria = self.criteria.resolve(&source)?;
        match &source.kind {
            SourceKind::Live(_) => watch_live_broker(&source, criteria, &self.watch).await,
            SourceKind::Files(paths) => {
                ensure!(
                    !exposure.is_public(),
                    "the console shows files only on loopback, because files have no accounts to \
                     sign in with. Remove --public-url, and listen on a loopback address"
                );
                let name = list(paths.iter().map(|path| files::display_name(path)));
                let check = CheckedSnapshot::new(source.snapshot().await?, &criteria);
                Ok(recording(name, check))
            }
        }
    }
}

/// A recording is a source that is checked once and never changes: files, or the demo.
fn recording(name: String, check: CheckedSnapshot) -> (ConsoleSource, WatchHandle) {
    let watcher = WatchHandle::fixed(WatchStatus::of(check));
    (ConsoleSource::Recording { name }, watcher)
}

async fn watch_live_broker(
    source: &Source,
    criteria: Criteria,
    options: &WatchOptions,
) -> Result<(ConsoleSource, WatchHandle)> {
    let broker = source.broker("the console")?.clone();
    ensure!(
        broker.api.is_some(),
        "the console needs the management API to check the accounts that people sign in with. \
         Add --api"
    );
    let mut gate = source.gate(AuthorOptions::default())?;
    let history_path = options.history.path(source)?;
    gate.identify_broker().await;

    // `None` if `unrouted watch` already writes this history. The timeline then shows what that
    // records, through the separate reader that is opened below.
    let history_writer = History::open_to_write(&history_path)?;
    let writes_history = history_writer.is_some();
    let (mut watcher, handle) =
        Watcher::new(options.settings(source, criteria, history_writer)?)?;
    if writes_history {
        watcher.listen_through(Ok(gate.clone()));
    }
    // The watcher has its own thread, so that decoding a large broker delays no page.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // The console announces no events, and never asks the watcher to stop.
    std::thread::spawn(move || runtime.block_on(watcher.run(|_| {}, std::future::pending())));

    let live = LiveBroker {
        broker,
        gate,
        history: History::open_to_read(&history_path)?,
        only_vhost: source.vhost.clone(),
    };
    Ok((ConsoleSource::Live(Arc::new(live)), handle))
}
