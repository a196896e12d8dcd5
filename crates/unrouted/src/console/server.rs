//! Accepts connections, with or without TLS, and hands their requests to the router.
//!
//! `axum::serve` cannot do this job: it has no TLS, and no time limit for slow clients.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use unrouted_core::phrase::list;

use super::middleware::CLIENT_TIMEOUT;
use super::routes;
use super::state::Console;
use crate::{error_advice, files, render, signals};

const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(200);
/// The exit code that shells use for a process that Ctrl-C ended.
const EXIT_INTERRUPTED: i32 = 130;

/// The PEM files for serving HTTPS.
pub(crate) struct ServerTlsFiles<'a> {
    pub(crate) certificate: &'a Path,
    pub(crate) key: &'a Path,
}

pub(crate) struct ConsoleListener {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl ConsoleListener {
    /// Listens on the first of the addresses that works.
    pub(crate) async fn bind(
        addresses: &[SocketAddr],
        tls_files: Option<ServerTlsFiles<'_>>,
    ) -> Result<Self> {
        let tls = tls_files.map(tls_acceptor).transpose()?;
        let tcp = TcpListener::bind(addresses)
            .await
            .map_err(|error| error_advice::cannot_listen(&list(addresses), &error))?;
        Ok(Self { tcp, tls })
    }

    pub(crate) fn port(&self) -> io::Result<u16> {
        Ok(self.tcp.local_addr()?.port())
    }

    pub(crate) fn url(&self) -> io::Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}/", self.tcp.local_addr()?))
    }

    /// Serves until an interruption. Then it waits for running requests, which may be writes, and
    /// stops the replays.
    pub(crate) async fn serve(self, console: Console) {
        let console = Arc::new(console);
        tokio::select! {
            () = self.accept_forever(routes::router(&console)) => {}
            () = signals::interruption() => {}
        }
        console.is_stopping.send_replace(true);
        // Each running request holds a read lock, so the write lock is free only when none runs.
        if console.running_requests.try_write().is_ok() {
            return;
        }
        render::remark(
            "stopping",
            "waiting for the running requests to finish. To stop now, interrupt again (Ctrl-C), \
             but that can leave a write or a repair unfinished",
        );
        tokio::select! {
            _ = console.running_requests.write() => {}
            () = signals::interruption() => std::process::exit(EXIT_INTERRUPTED),
        }
    }

    async fn accept_forever(&self, router: Router) {
        loop {
            match self.tcp.accept().await {
                Ok((stream, peer)) => {
                    let tls = self.tls.clone();
                    tokio::spawn(serve_connection(stream, peer, tls, router.clone()));
                }
                // The usual cause is a lack of file descriptors, which ends when connections close.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection, and will try again. If \
                        this repeats, raise the limit of open files (ulimit -n)");
                    sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it builds with only a C compiler"
)]
fn tls_acceptor(tls_files: ServerTlsFiles<'_>) -> Result<TlsAcceptor> {
    let ServerTlsFiles { certificate, key } = tls_files;
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| {
            format!(
                "cannot read a PEM certificate from {} (check --listen-cert-file)",
                files::display_name(certificate)
            )
        })?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| {
        format!(
            "cannot read a PEM key from {} (check --listen-key-file)",
            files::display_name(key)
        )
    })?;
    let config = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context(
            "cannot start TLS (check that the key in --listen-key-file belongs to the \
             certificate in --listen-cert-file)",
        )?;
    Ok(Arc::new(config).into())
}

async fn serve_connection(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    router: Router,
) {
    // If `set_nodelay` fails, responses are only a little slower.
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else {
        return serve_http(stream, peer, router).await;
    };
    if let Ok(Ok(stream)) = timeout(CLIENT_TIMEOUT, tls.accept(stream)).await {
        serve_http(stream, peer, router).await;
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    router: Router,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service)
        .await;
    // A failed connection affects only its own client. An idle one also ends this way.
    if let Err(error) = served {
        tracing::debug!(%error, "a connection ended");
    }
}
