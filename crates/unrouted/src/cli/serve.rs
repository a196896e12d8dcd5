use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use unrouted_broker::history::History;

use crate::checking::{Criteria, CriteriaOptions};
use crate::console::{self, Backing, Console, Door, Exposure, Live};
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{AuthorOptions, Origin, Source, SourceOptions, duration};
use crate::watch::{Examined, Handle, Status, WatchOptions, Watcher};

/// Open the console: overview, routing graph, key tester, publish, repair and journal in a browser
///
/// People sign in with their own RabbitMQ account, which --api checks. The options' own access is what the console
/// watches with. With --from or --demo it shows files, without a sign-in.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted serve --demo
  unrouted serve --api http://monitor@localhost:15672 --dist localhost:25672")]
pub(super) struct Serve {
    /// Where to listen. Beyond loopback it needs TLS or --behind-proxy, and --public-url
    #[arg(
        long,
        env = "UNROUTED_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9420"
    )]
    listen: String,
    /// Show the built-in incident; needs no broker
    #[arg(long, env = "UNROUTED_DEMO", value_parser = BoolishValueParser::new())]
    demo: bool,
    /// The address that people open, such as https://unrouted.example.com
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
    /// Its key (PEM)
    #[arg(
        long,
        env = "UNROUTED_LISTEN_KEY_FILE",
        value_name = "FILE",
        requires = "listen_cert_file"
    )]
    listen_key_file: Option<PathBuf>,
    /// A proxy ends TLS, and sets X-Forwarded-For
    #[arg(long, env = "UNROUTED_BEHIND_PROXY", value_parser = BoolishValueParser::new())]
    behind_proxy: bool,
    /// How long a sign-in lasts
    #[arg(long, env = "UNROUTED_SESSION_LIFETIME", value_name = "DURATION", default_value = "8h", value_parser = duration)]
    session_lifetime: Duration,
    #[command(flatten)]
    watch: WatchOptions,
    #[command(flatten)]
    criteria: CriteriaOptions,
    /// Nothing goes to stdout either way.
    #[command(flatten)]
    _format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Serve {
    pub(super) async fn run(self) -> Result<Exit> {
        let addresses: Vec<_> = self
            .listen
            .to_socket_addrs()
            .with_context(|| format!("cannot listen on {}", self.listen))?
            .collect();
        let identity = self
            .listen_cert_file
            .as_deref()
            .zip(self.listen_key_file.as_deref());
        let exposure = Exposure::new(
            &addresses,
            self.public_url,
            identity.is_some(),
            self.behind_proxy,
        )?;
        let door = Door::open(&addresses, identity).await?;
        let recording = |name: &str, examined| {
            (
                Backing::Recording(name.into()),
                Handle::fixed(Status::of(examined)),
            )
        };
        let (backing, watcher) = if self.demo {
            recording(
                "Demo incident",
                Examined::new(super::demo::incident()?, &Criteria::default()),
            )
        } else {
            let source = self.source.resolve()?;
            let criteria = self.criteria.resolve(&source)?;
            match &source.origin {
                Origin::Live(_) => watch_live(&source, criteria, &self.watch).await?,
                Origin::Files(paths) => {
                    ensure!(
                        !exposure.is_public(),
                        "files have no accounts to sign in with, so they are served on loopback only"
                    );
                    let names = unrouted_core::phrase::list(
                        paths.iter().map(|path| crate::files::shown(path)),
                    );
                    recording(&names, Examined::new(source.snapshot().await?, &criteria))
                }
            }
        };
        render::remark("serving", door.url()?);
        console::serve(
            Console::new(
                backing,
                watcher,
                exposure,
                door.port()?,
                self.session_lifetime,
            ),
            door,
        )
        .await;
        Ok(Exit::Well)
    }
}

async fn watch_live(
    source: &Source,
    criteria: Criteria,
    options: &WatchOptions,
) -> Result<(Backing, Handle)> {
    let broker = source.broker("the console")?.clone();
    ensure!(
        broker.api.is_some(),
        "people sign in with their RabbitMQ accounts, which the management API checks: add --api"
    );
    let (mut gate, path) = (
        source.gate(AuthorOptions::default())?,
        options.history.path(source)?,
    );
    gate.acquaint().await;
    // If a `watch` is writing the history already, the timeline shows what that records.
    let (watcher, handle) =
        Watcher::new(options.settings(source, criteria, History::open_to_write(&path)?)?)?;
    // On a thread of its own, so that decoding a large broker holds up no page.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    std::thread::spawn(move || runtime.block_on(watcher.run(|_| {})));
    Ok((
        Backing::Live(Box::new(Live {
            broker,
            gate,
            history: History::open(&path)?,
            vhost: source.vhost.clone(),
        })),
        handle,
    ))
}
