//! Node access over Erlang distribution, as a hidden node that nobody can dial.
//!
//! We speak the protocol ourselves. Existing crates either insist on epmd and on the host in the
//! node's name, which defeats a port-forward, or frame the handshake in a way that TLS rejects.
//!
//! The *relay* (`relay.erl`) is the script that starts a job on the cluster's members and passes
//! their pages on to us. A *page* is one encoded piece of a script's output. epmd is Erlang's port
//! mapper, which knows the port of each node on its host.

mod connection;
mod epmd;
mod handshake;
mod pace;
mod several_addresses;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use unrouted_core::live::LiveError;
use unrouted_core::phrase::excerpt;
use unrouted_core::term::{Term, decode_prefix};

use super::pages::{EXTRA_WAIT, PageSink};
use crate::error::{Error, ErrorKind};
use crate::secret::Secret;
use crate::tls::{Tls, handshake_failure};
use connection::{DistConnection, DistStream};
use handshake::Framing;

/// Defines what `relay.erl` is given. `Owner` is our own pid. `Emit` waits for `next` after each
/// page, so a slow client never makes the node buffer a whole table.
const RELAY_SETUP: &str = "
    monitor_node(node(Owner), true),
    MustPack = false,
    Emit = fun(Out) ->
        Owner ! {page, self(), Out},
        receive
            next -> next;
            next_packed -> next_packed;
            {nodedown, _} -> throw(abandoned)
        end
    end,
";

#[derive(Clone, Debug)]
pub(crate) enum DistPort {
    Fixed(u16),
    /// epmd knows the port of the node with this name.
    OfNode(String),
}

/// The address of one node's Erlang distribution, and the cookie that opens it.
#[derive(Clone, Debug)]
pub struct Dist {
    host: String,
    port: DistPort,
    cookie: Secret,
    tls: Option<Tls>,
}

impl Dist {
    /// `address` is `HOST:PORT`, or `NAME@HOST` to ask epmd for the port.
    pub fn new(address: &str, cookie: Secret, tls: Option<Tls>) -> Result<Self, Error> {
        match parse_address(address) {
            Some((host, port)) if !host.is_empty() => Ok(Self {
                host: host.trim_matches(['[', ']']).into(),
                port,
                cookie,
                tls,
            }),
            _ => Err(Error::new(
                ErrorKind::InvalidAddress,
                format!("`{}` is not a node's address", excerpt(address, 80)),
                "Give HOST:PORT, such as localhost:25672, or a node's name, such as \
                 rabbit@localhost.",
            )),
        }
    }

    /// The host and the port.
    pub(crate) fn address(&self) -> (&str, &DistPort) {
        (&self.host, &self.port)
    }

    /// Has the node scan, parse and evaluate the relay, in three calls. `payload` tells the relay
    /// which job to run, and `sink` gets the pages.
    pub(super) async fn run(
        &self,
        relay: &str,
        payload: &[u8],
        timeout: Duration,
        sink: PageSink<'_>,
    ) -> Result<(), Error> {
        let mut node = match self.connect_to_a_running_node(timeout).await {
            Some(node) => node,
            None => self.connect(&self.host, timeout).await?,
        };

        // The script ends with a throw, because the evaluator would otherwise return every
        // variable.
        let source = format!("{RELAY_SETUP}{relay}, throw(finished).");
        let arguments = vec![Term::String(source.as_bytes().into())];
        let reply = node.call("erl_scan", "string", arguments, sink).await?;
        let scanned = result_in(&reply)?;
        let [tokens, _] = scanned.as_record("ok").ok_or(LiveError::Unfinished)?;

        let arguments = vec![tokens.clone()];
        let reply = node
            .call("erl_parse", "parse_exprs", arguments, sink)
            .await?;
        let parsed = result_in(&reply)?;
        let [relay] = parsed.as_record("ok").ok_or(LiveError::Unfinished)?;

        let variables = vec![
            Term::tuple([Term::atom("Owner"), node.our_pid()]),
            Term::tuple([Term::atom("Payload"), Term::binary(payload)]),
        ];
        let arguments = vec![relay.clone(), Term::List(variables)];
        let reply = node.call("erl_eval", "exprs", arguments, sink).await?;
        node.close().await;

        let outcome = result_in(&reply)?;
        if outcome.is_atom("finished") {
            return Ok(());
        }
        let details = excerpt(&outcome.to_string(), 400);
        Err(Error::new(
            ErrorKind::UnexpectedReply,
            format!(
                "unrouted's script failed on the node at {} (Erlang's details: {details})",
                self.host
            ),
            "Look at the node's log, and check that it is a RabbitMQ node, version 3.8 or later.",
        ))
    }

    /// `host` is this node's host, or one of the addresses that its name stands for.
    async fn connect(&self, host: &str, timeout: Duration) -> Result<DistConnection, Error> {
        let port = match &self.port {
            DistPort::Fixed(port) => *port,
            DistPort::OfNode(name) => epmd::port_of(name, host, timeout).await?,
        };
        let address = format!("{}:{port}", self.host);
        let dialled = socket::dial(host, port, timeout).await;
        let socket = dialled.map_err(|error| {
            Error::new(
                ErrorKind::DistUnreachable,
                format!("cannot connect to {address}: {error}"),
                "Check that the node is running. Its distribution port is 25672 by default. On \
                 Kubernetes, forward it with `kubectl port-forward POD 25672`.",
            )
            .caused_by(error)
        })?;

        // The handshake itself gets `timeout`. The longer time is for the calls that follow: it
        // lets the relay time out first, and say which member is silent.
        let handshake = self.shake_hands(socket, &address, timeout + EXTRA_WAIT);
        let Ok(result) = tokio::time::timeout(timeout, handshake).await else {
            let timeout = humantime::format_duration(timeout);
            return Err(Error::new(
                ErrorKind::TimedOut,
                format!("{address} timed out: no Erlang handshake within {timeout}"),
                "Check that this is the node's distribution port, and that the node is not hung.",
            ));
        };
        result
    }

    async fn shake_hands(
        &self,
        socket: TcpStream,
        address: &str,
        call_timeout: Duration,
    ) -> Result<DistConnection, Error> {
        let (stream, framing): (Box<dyn DistStream>, _) = match &self.tls {
            None => (Box::new(socket), Framing::Plain),
            Some(tls) => (self.start_tls(tls, socket, address).await?, Framing::Tls),
        };
        handshake::perform(stream, framing, &self.cookie, address, call_timeout).await
    }

    async fn start_tls(
        &self,
        tls: &Tls,
        socket: TcpStream,
        address: &str,
    ) -> Result<Box<dyn DistStream>, Error> {
        let server_name = ServerName::try_from(tls.server_name(&self.host).to_owned())
            .map_err(|error| handshake_failure(address, &error).caused_by(error))?;
        let connector = TlsConnector::from(Arc::new(tls.client_config()?));
        match connector.connect(server_name, socket).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(handshake_failure(address, &error).caused_by(error)),
        }
    }
}

/// Splits an address into host and port. A port wins over a name, so `rabbit@host:25672` does not
/// ask epmd.
fn parse_address(address: &str) -> Option<(&str, DistPort)> {
    let (name, location) = address.split_once('@').unwrap_or(("", address));
    if let Some((host, port)) = location.rsplit_once(':') {
        return Some((host, DistPort::Fixed(port.parse().ok()?)));
    }
    // A node's name is an Erlang atom, which holds at most 255 characters.
    if name.is_empty() || name.len() > 255 {
        return None;
    }
    Some((location, DistPort::OfNode(name.into())))
}

/// The result in an encoded `{rex, Result}`.
fn result_in(reply: &[u8]) -> Result<Term<'_>, LiveError> {
    match decode_prefix(reply)? {
        (Term::Tuple(mut fields), _) => fields.pop().ok_or(LiveError::Unfinished),
        _ => Err(LiveError::Unfinished),
    }
}
