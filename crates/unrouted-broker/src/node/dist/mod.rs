//! Node access over Erlang distribution, as a hidden node that nobody can dial.
//!
//! Spoken directly: the crates at hand either insist on epmd and the host in the node's name, which defeats a
//! port-forward, or frame the handshake in a way that TLS distribution rejects.

mod epmd;
mod handshake;
mod link;

use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use unrouted_core::live::LiveError;
use unrouted_core::phrase::excerpt;
use unrouted_core::term::{Term, decode_prefix};

use super::{GRACE, Sink, script};
use crate::{Error, Secret, Tls};
use link::{Link, Stream};

/// The relay waits for `next` after each page, so a slow client never makes the node buffer a table.
const EMIT: &str = "monitor_node(node(Owner), true), MustPack = false,
    Emit = fun(Out) -> Owner ! {page, self(), Out}, receive next -> ok; {nodedown, _} -> throw(abandoned) end end,\n";

#[derive(Clone, Debug)]
enum Port {
    Fixed(u16),
    /// Ask epmd for the port of the node with this name.
    OfNode(String),
}

#[derive(Clone, Debug)]
pub struct Dist {
    host: String,
    port: Port,
    cookie: Secret,
    tls: Option<Tls>,
}

impl Dist {
    /// `address` is `HOST:PORT`, or `NAME@HOST` to ask epmd.
    pub fn new(address: &str, cookie: Secret, tls: Option<Tls>) -> Result<Self, Error> {
        let (name, rest) = address
            .split_once('@')
            .map_or((None, address), |(name, rest)| (Some(name), rest));
        let fixed = rest
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host, Port::Fixed(port.parse().ok()?))));
        let named = || {
            name.filter(|name| !name.is_empty() && name.len() < 256 && !rest.contains(':'))
                .map(|name| (rest, Port::OfNode(name.into())))
        };
        match fixed.or_else(named) {
            Some((host, port)) if !host.is_empty() => Ok(Self {
                host: host.trim_matches(['[', ']']).into(),
                port,
                cookie,
                tls,
            }),
            _ => Err(Error::new(
                format!("`{}` is not a node's address", excerpt(address, 80)),
                "Give HOST:PORT, such as localhost:25672, or a node's name, such as rabbit@localhost.",
            )),
        }
    }

    /// The host, and the port or else the node's name.
    pub(crate) fn address(&self) -> (&str, Result<u16, &str>) {
        (
            &self.host,
            match &self.port {
                Port::Fixed(port) => Ok(*port),
                Port::OfNode(name) => Err(name),
            },
        )
    }

    async fn connect(&self, timeout: Duration) -> Result<Link, Error> {
        let port = match &self.port {
            Port::Fixed(port) => *port,
            Port::OfNode(name) => epmd::port_of(name, &self.host, timeout).await?,
        };
        let address = format!("{}:{port}", self.host);
        let advice = "The distribution port is 25672 by default. On Kubernetes, forward it with `kubectl port-forward POD 25672`, or use --ctl.";
        let socket = dial(&self.host, port, timeout)
            .await
            .map_err(|cause| Error::new(format!("cannot connect to {address}: {cause}"), advice))?;
        let greeting = async {
            let stream: Box<dyn Stream> = match &self.tls {
                None => Box::new(socket),
                Some(tls) => {
                    let failed = |cause: String| {
                        Error::new(
                            format!("TLS with {address} failed: {cause}"),
                            crate::tls::ADVICE,
                        )
                    };
                    let name = ServerName::try_from(tls.server_name(&self.host).to_owned())
                        .map_err(|error| failed(error.to_string()))?;
                    let connector =
                        tokio_rustls::TlsConnector::from(std::sync::Arc::new(tls.client_config()?));
                    Box::new(
                        connector
                            .connect(name, socket)
                            .await
                            .map_err(|error| failed(error.to_string()))?,
                    )
                }
            };
            let framing = if self.tls.is_some() {
                handshake::Framing::Tls
            } else {
                handshake::Framing::Plain
            };
            handshake::greet(stream, framing, &self.cookie, &address, timeout + GRACE).await
        };
        tokio::time::timeout(timeout, greeting).await.map_err(|_| {
            let advice =
                "Check that this is the node's distribution port, and that the node is not frozen.";
            Error::new(
                format!(
                    "{address} timed out: no Erlang handshake within {}",
                    humantime::format_duration(timeout)
                ),
                advice,
            )
        })?
    }

    pub(super) async fn run(
        &self,
        payload: &[u8],
        timeout: Duration,
        sink: Sink<'_>,
    ) -> Result<(), Error> {
        let mut link = self.connect(timeout).await?;
        let source = format!("{EMIT}{}, throw(finished).", script::RELAY);
        let tokens = link
            .call(
                "erl_scan",
                "string",
                vec![Term::String(source.as_bytes().into())],
                sink,
            )
            .await?;
        let tokens = reply(&tokens)?
            .as_record::<2>("ok")
            .map(|[tokens, _]| tokens.clone())
            .ok_or(LiveError::Unfinished)?;
        let script = link
            .call("erl_parse", "parse_exprs", vec![tokens], sink)
            .await?;
        let script = reply(&script)?
            .as_record::<1>("ok")
            .map(|[script]| script.clone())
            .ok_or(LiveError::Unfinished)?;
        let bindings = [("Owner", link.pid()), ("Payload", Term::binary(payload))]
            .map(|(name, value)| Term::tuple([Term::atom(name), value]));
        let outcome = link
            .call(
                "erl_eval",
                "exprs",
                vec![script, Term::List(bindings.into())],
                sink,
            )
            .await?;
        link.close().await;
        match reply(&outcome)? {
            outcome if outcome.is_atom("finished") => Ok(()),
            other => Err(Error::new(
                format!(
                    "the script failed on the node: {}",
                    excerpt(&other.to_string(), 400)
                ),
                "Check that this is a RabbitMQ node, 3.8 or later.",
            )),
        }
    }
}

/// The result in `{rex, Result}`.
fn reply(message: &[u8]) -> Result<Term<'_>, LiveError> {
    match decode_prefix(message)?.0 {
        Term::Tuple(mut fields) => fields.pop().ok_or(LiveError::Unfinished),
        _ => Err(LiveError::Unfinished),
    }
}

async fn dial(host: &str, port: u16, timeout: Duration) -> Result<TcpStream, String> {
    let attempt = tokio::time::timeout(timeout, TcpStream::connect((host, port))).await;
    let socket = attempt
        .map_err(|_| format!("timed out after {}", humantime::format_duration(timeout)))?
        .map_err(|error| error.to_string())?;
    socket
        .set_nodelay(true)
        .map_err(|error| error.to_string())?;
    Ok(socket)
}
