//! Where a publisher connects to, and how it behaves.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_rustls::rustls::ClientConfig;
use url::Url;

use crate::error::Error;
use crate::outcome::Outcome;

pub(crate) type FailureHandler = Arc<dyn Fn(&Outcome) + Send + Sync>;

/// Long enough to mean "never", and short enough to be added to any instant without overflow.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_WINDOW: usize = 1 << 24;
const AMQP_PORT: u16 = 5672;
const AMQPS_PORT: u16 = 5671;

/// The settings of a [`Publisher`](crate::Publisher). Its `Debug` output has no password.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) vhost: String,
    pub(crate) user: String,
    pub(crate) password: String,
    /// Whether the URI starts with `amqps://`.
    pub(crate) wants_tls: bool,
    pub(crate) tls: Option<Arc<ClientConfig>>,
    pub(crate) server_name: Option<String>,
    pub(crate) by_certificate: bool,
    pub(crate) connection_name: String,
    pub(crate) window: usize,
    pub(crate) deadline: Duration,
    /// In seconds.
    pub(crate) heartbeat: u16,
    pub(crate) adds_sequence_header: bool,
    /// How long messages wait for a lost connection. Only [`Self::without_gaps`] sets it.
    pub(crate) max_outage: Option<Duration>,
    pub(crate) fallback_exchange: Option<String>,
    pub(crate) on_failure: Option<FailureHandler>,
}

impl Options {
    /// Reads a URI such as `amqp://user:password@host:port/vhost`. An `amqps://` URI also needs
    /// [`Self::tls`].
    ///
    /// If the URI has no vhost, or only a final slash, the vhost is `/`. If it has no account, the
    /// account is `guest`.
    pub fn new(uri: &str) -> Result<Self, Error> {
        let url = Url::parse(uri).map_err(invalid_uri)?;
        let wants_tls = match url.scheme() {
            "amqp" => false,
            "amqps" => true,
            _ => return Err(invalid_uri("it must start with amqp:// or amqps://")),
        };
        // A `/`, `?` or `#` in a password ends the host early, and leaves the `@` behind it.
        let after_host = [Some(url.path()), url.query(), url.fragment()];
        if after_host.iter().flatten().any(|part| part.contains('@')) {
            return Err(invalid_uri(
                "there is an `@` after the host. Percent-encode any `@`, `/`, `?` or `#` in the \
                 user name, the password and the vhost",
            ));
        }
        let Some(host) = url.host_str() else {
            return Err(invalid_uri("it names no host"));
        };
        let default_port = if wants_tls { AMQPS_PORT } else { AMQP_PORT };
        let vhost = match url.path().strip_prefix('/') {
            None | Some("") => "/",
            Some(vhost) => vhost,
        };
        let user = match url.username() {
            "" => "guest",
            user => user,
        };
        Ok(Self {
            // A URI has an IPv6 address in brackets, and a socket takes it without them.
            host: host.trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(default_port),
            vhost: percent_decode(vhost)?,
            user: percent_decode(user)?,
            password: percent_decode(url.password().unwrap_or("guest"))?,
            wants_tls,
            tls: None,
            server_name: None,
            by_certificate: false,
            connection_name: "unrouted-publisher".into(),
            window: 2048,
            deadline: Duration::from_secs(30),
            heartbeat: 30,
            adds_sequence_header: true,
            max_outage: None,
            fallback_exchange: None,
            on_failure: None,
        })
    }

    /// Replaces the URI's account.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            password: password.into(),
            by_certificate: false,
            ..self
        }
    }

    /// Logs in as the subject of the client certificate (SASL `EXTERNAL`), without a password.
    pub fn login_by_certificate(self) -> Self {
        Self {
            by_certificate: true,
            ..self
        }
    }

    /// Replaces the URI's vhost.
    pub fn vhost(self, vhost: impl Into<String>) -> Self {
        Self {
            vhost: vhost.into(),
            ..self
        }
    }

    /// Connects over TLS. `config` says whom to trust, and may hold a client certificate.
    pub fn tls(self, config: Arc<ClientConfig>) -> Self {
        Self {
            tls: Some(config),
            ..self
        }
    }

    /// The name to expect in the broker's certificate, if that is not the URI's host.
    pub fn tls_server_name(self, name: impl Into<String>) -> Self {
        Self {
            server_name: Some(name.into()),
            ..self
        }
    }

    /// The name that the management UI shows for the connection.
    pub fn connection_name(self, name: impl Into<String>) -> Self {
        Self {
            connection_name: name.into(),
            ..self
        }
    }

    /// How many messages may be without an outcome before [`send`](crate::Publisher::send) waits.
    /// The default is 2,048.
    pub fn window(self, messages: usize) -> Self {
        Self {
            window: messages.clamp(1, MAX_WINDOW),
            ..self
        }
    }

    /// How long a message may wait for its answer, and how long connecting may take. The default is
    /// 30 seconds.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self {
            deadline: deadline.min(MAX_DURATION),
            ..self
        }
    }

    /// The heartbeat interval. The connection counts as lost when the broker has sent nothing for
    /// twice this long. The default is 30 seconds.
    pub fn heartbeat(self, interval: Duration) -> Self {
        Self {
            heartbeat: interval.as_secs().clamp(1, u16::MAX.into()) as u16,
            ..self
        }
    }

    /// Sends messages without the [`SEQUENCE_HEADER`](crate::SEQUENCE_HEADER).
    ///
    /// Only one message is then in flight at a time, because a return does not say which publish it
    /// belongs to.
    pub fn untouched(self) -> Self {
        Self {
            adds_sequence_header: false,
            ..self
        }
    }

    /// Never sends a message after an earlier one was left unsent.
    ///
    /// The publisher stops sending permanently when any deadline passes, or when messages have
    /// waited for a lost connection for as long as `max_outage`.
    #[doc(hidden)]
    pub fn without_gaps(self, max_outage: Duration) -> Self {
        Self {
            max_outage: Some(max_outage.min(MAX_DURATION)),
            ..self
        }
    }

    /// Publishes a copy of each returned or nacked message to this exchange.
    ///
    /// The copy has the same routing key, and the headers `x-unrouted-exchange` and
    /// `x-unrouted-outcome`. The original's outcome stays the same, and its
    /// [`fallback`](crate::Failure::fallback) field holds the copy's outcome.
    pub fn fallback_exchange(self, exchange: impl Into<String>) -> Self {
        Self {
            fallback_exchange: Some(exchange.into()),
            ..self
        }
    }

    /// Calls `handler` with every outcome except `Confirmed`, even if the receipt was dropped.
    ///
    /// The handler runs on the publisher's own task, so it must not block.
    pub fn on_failure(self, handler: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        Self {
            on_failure: Some(Arc::new(handler)),
            ..self
        }
    }

    /// The host, the port, the user and the vhost.
    #[doc(hidden)]
    pub fn address(&self) -> (&str, u16, &str, &str) {
        (&self.host, self.port, &self.user, &self.vhost)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("host", &self.host)
            .field("port", &self.port)
            .field("vhost", &self.vhost)
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

/// The error never repeats the URI, because that may hold a password.
fn invalid_uri(reason: impl fmt::Display) -> Error {
    Error::Options(format!(
        "the AMQP URI is not valid: {reason}. An example is \
         amqp://localhost:5672/shop"
    ))
}

fn percent_decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(invalid_uri)
}
