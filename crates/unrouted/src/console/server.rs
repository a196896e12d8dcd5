//! Accepts connections, with or without TLS, and hands each request to a thread.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::RwLock;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::params::Params;
use super::{Console, protect, routes};
use crate::{exit, files, render};

const LARGEST_BODY: usize = 1 << 20;
/// How long a client may take over a handshake, its headers or its body.
const PATIENCE: Duration = Duration::from_secs(30);
const ASSETS: [(&str, &str, &str); 4] = [
    (
        "/console.css",
        "text/css",
        concat!(
            include_str!("assets/base.css"),
            include_str!("assets/parts.css"),
            include_str!("assets/graph.css")
        ),
    ),
    (
        "/console.js",
        "text/javascript",
        include_str!("assets/console.js"),
    ),
    (
        "/graph.js",
        "text/javascript",
        include_str!("assets/graph.js"),
    ),
    (
        "/icon.svg",
        "image/svg+xml",
        include_str!("assets/icon.svg"),
    ),
];

pub(crate) struct Door {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Door {
    /// `identity` is a certificate and its key.
    pub(crate) async fn open(
        addresses: &[SocketAddr],
        identity: Option<(&Path, &Path)>,
    ) -> Result<Self> {
        let tls = identity
            .map(|(certificate, key)| acceptor(certificate, key))
            .transpose()?;
        let shown = || unrouted_core::phrase::list(addresses);
        Ok(Self {
            listener: TcpListener::bind(addresses)
                .await
                .with_context(|| format!("cannot listen on {}", shown()))?,
            tls,
        })
    }

    pub(crate) fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    pub(crate) fn url(&self) -> io::Result<String> {
        Ok(format!(
            "{}://{}/",
            if self.tls.is_some() { "https" } else { "http" },
            self.listener.local_addr()?
        ))
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and builds with nothing but a C compiler"
)]
fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |path| format!("cannot use {} as a PEM file", files::shown(path));
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| unusable(certificate))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| unusable(key))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    Ok(Arc::new(config.context("the certificate and the key do not go together")?).into())
}

#[derive(Clone)]
struct Service {
    console: Arc<Console>,
    /// Held by each request for as long as its thread works.
    working: Arc<RwLock<()>>,
}

/// Ends at an interruption, once the writes that are under way have ended.
pub(crate) async fn serve(console: Console, door: Door) {
    let service = Service {
        console: Arc::new(console),
        working: Arc::default(),
    };
    let accept = async {
        loop {
            match door.listener.accept().await {
                Ok((stream, peer)) => drop(tokio::spawn(service.clone().converse(
                    stream,
                    peer,
                    door.tls.clone(),
                ))),
                // Out of descriptors, most likely, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    };
    tokio::select! { () = accept => {} () = exit::interruption() => {} }
    if service.working.try_write().is_err() {
        render::remark(
            "stopping",
            "after the requests that are under way; interrupt again to stop now",
        );
        tokio::select! { _ = service.working.write() => {} () = exit::interruption() => std::process::exit(130) }
    }
}

impl Service {
    async fn converse(
        self,
        stream: tokio::net::TcpStream,
        peer: SocketAddr,
        tls: Option<TlsAcceptor>,
    ) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else {
            return self.speak_http(stream, peer).await;
        };
        if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
            self.speak_http(stream, peer).await;
        }
    }

    async fn speak_http(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: SocketAddr,
    ) {
        let answer = hyper::service::service_fn(|request: Request<_>| async {
            let mut response = self
                .answer(request.map(Body::new), peer)
                .await
                .into_response();
            protect::harden(response.headers_mut());
            io::Result::Ok(response)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        // A connection that fails concerns only its client.
        let _ = http
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .serve_connection(TokioIo::new(stream), answer)
            .await;
    }

    async fn answer(
        &self,
        request: Request<Body>,
        peer: SocketAddr,
    ) -> Result<Response, (StatusCode, &'static str)> {
        let (head, body) = request.into_parts();
        if head.uri.path() == "/healthz" {
            return Ok("ok\n".into_response());
        }
        self.console.exposure.admit(&head.method, &head.headers)?;
        if let Some((_, kind, text)) = ASSETS.iter().find(|(path, ..)| *path == head.uri.path()) {
            return Ok((
                [
                    (header::CONTENT_TYPE, *kind),
                    (header::CACHE_CONTROL, "max-age=300"),
                ],
                *text,
            )
                .into_response());
        }
        let body = timeout(PATIENCE, axum::body::to_bytes(body, LARGEST_BODY)).await;
        let body = body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "The request took too long."))?;
        let body = body.map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                "A form may hold 1 MiB. `unrouted publish` sends larger bodies.",
            )
        })?;
        let mut params = Params::default();
        params.add_encoded(head.uri.query().unwrap_or_default().as_bytes());
        params.add_encoded(&body);
        let (console, working) = (
            Arc::clone(&self.console),
            Arc::clone(&self.working).read_owned().await,
        );
        let answered = tokio::task::spawn_blocking(move || {
            let _working = working;
            routes::answer(
                &console,
                &head,
                &params,
                console.exposure.client(peer, &head.headers),
            )
        });
        answered.await.map_err(|_| {
            (
                StatusCode::INTERNAL_SERVER_ERROR,
                "The console failed. If this was a write, the journal says how far it got.",
            )
        })
    }
}
