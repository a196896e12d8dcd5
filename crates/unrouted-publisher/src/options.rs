//! Where to connect, and how to behave.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_rustls::rustls::ClientConfig;
use url::Url;

use crate::{Error, Outcome};

pub(crate) type Handler = Arc<dyn Fn(&Outcome) + Send + Sync>;

/// Long enough to mean "never", and short enough to add to any instant.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// The settings of a [`Publisher`](crate::Publisher). Its `Debug` output has no password.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) vhost: String,
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) wants_tls: bool,
    pub(crate) tls: Option<Arc<ClientConfig>>,
    pub(crate) server_name: Option<String>,
    pub(crate) by_certificate: bool,
    pub(crate) connection_name: String,
    pub(crate) window: usize,
    pub(crate) deadline: Duration,
    pub(crate) heartbeat: u16,
    pub(crate) stamps: bool,
    /// How long messages wait for a lost connection, in a publisher that leaves no gaps.
    pub(crate) patience: Option<Duration>,
    pub(crate) fallback_exchange: Option<String>,
    pub(crate) handler: Option<Handler>,
}

impl Options {
    /// Reads `amqp://user:password@host:port/vhost`, or `amqps://` with [`Self::tls`].
    ///
    /// Without a vhost, or with just a final slash, it is `/`. Without an account it is `guest`.
    pub fn new(uri: &str) -> Result<Self, Error> {
        // The text may hold a password, so it is never repeated.
        let bad =
            |why: &dyn fmt::Display| Error::Options(format!("the AMQP URI is not valid: {why}"));
        let url = Url::parse(uri).map_err(|error| bad(&error))?;
        let decode = |text: &str| {
            percent_decode_str(text)
                .decode_utf8()
                .map(String::from)
                .map_err(|error| bad(&error))
        };
        let wants_tls = match url.scheme() {
            "amqp" => false,
            "amqps" => true,
            _ => return Err(bad(&"it must start with amqp:// or amqps://")),
        };
        if [Some(url.path()), url.query(), url.fragment()]
            .into_iter()
            .flatten()
            .any(|rest| rest.contains('@'))
        {
            return Err(bad(
                &"there is an `@` after the host; percent-encode it, and any `/`, `?` or `#` in the password",
            ));
        }
        let or = |text: String, default: &str| {
            if text.is_empty() {
                default.to_owned()
            } else {
                text
            }
        };
        Ok(Self {
            host: url
                .host_str()
                .ok_or_else(|| bad(&"it names no host"))?
                .trim_matches(['[', ']'])
                .into(),
            port: url.port().unwrap_or(if wants_tls { 5671 } else { 5672 }),
            vhost: or(
                decode(url.path().strip_prefix('/').unwrap_or_default())?,
                "/",
            ),
            user: or(decode(url.username())?, "guest"),
            password: decode(url.password().unwrap_or("guest"))?,
            wants_tls,
            tls: None,
            server_name: None,
            by_certificate: false,
            connection_name: "unrouted-publisher".into(),
            window: 2048,
            deadline: Duration::from_secs(30),
            heartbeat: 30,
            stamps: true,
            patience: None,
            fallback_exchange: None,
            handler: None,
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

    /// Logs in as the subject of the client certificate (SASL `EXTERNAL`), instead of with a password.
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

    /// Connects over TLS, trusting what `config` trusts and showing its client certificate if it has one.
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

    /// What the management UI shows for the connection.
    pub fn connection_name(self, name: impl Into<String>) -> Self {
        Self {
            connection_name: name.into(),
            ..self
        }
    }

    /// How many messages may be without an outcome before [`send`](crate::Publisher::send) waits. 2,048 by default.
    pub fn window(self, messages: usize) -> Self {
        Self {
            window: messages.clamp(1, 1 << 24),
            ..self
        }
    }

    /// How long a message waits for its answer, and a connection for its greeting. 30 seconds by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self {
            deadline: deadline.min(LONGEST),
            ..self
        }
    }

    /// After twice this long without a sign of life, the connection counts as lost. 30 seconds by default.
    pub fn heartbeat(self, interval: Duration) -> Self {
        Self {
            heartbeat: interval.as_secs().clamp(1, u16::MAX.into()) as u16,
            ..self
        }
    }

    /// Adds no [`SEQUENCE_HEADER`](crate::SEQUENCE_HEADER). A return says nothing about which publish it is for,
    /// so the price is that only one message is in flight at a time.
    pub fn untouched(self) -> Self {
        Self {
            stamps: false,
            ..self
        }
    }

    /// Stops sending for good when any deadline passes, or when messages have waited this long for a lost
    /// connection. No message is then sent after one that was not.
    #[doc(hidden)]
    pub fn without_gaps(self, patience: Duration) -> Self {
        Self {
            patience: Some(patience.min(LONGEST)),
            ..self
        }
    }

    /// Publishes a copy of each returned or nacked message to this exchange, with the same key and the headers
    /// `x-unrouted-exchange` and `x-unrouted-outcome`. The outcome stays what it was, and gains a
    /// [`fallback`](crate::Failure::fallback).
    pub fn fallback_exchange(self, exchange: impl Into<String>) -> Self {
        Self {
            fallback_exchange: Some(exchange.into()),
            ..self
        }
    }

    /// Calls `handler` with every outcome but `Confirmed`, also if its receipt was dropped. It runs on the
    /// publisher's own task, so it must not block.
    pub fn on_failure(self, handler: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        Self {
            handler: Some(Arc::new(handler)),
            ..self
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("Options");
        options
            .field("host", &self.host)
            .field("port", &self.port)
            .field("vhost", &self.vhost)
            .field("user", &self.user);
        options.finish_non_exhaustive()
    }
}
