//! Where a broker takes AMQP connections, and how to log in there.

use std::sync::Arc;
use std::time::Duration;

use unrouted_core::Name;
use unrouted_core::phrase::excerpt;
use unrouted_publisher::Options;
use url::Url;

use crate::error::{Error, ErrorKind};
use crate::login::{Login, take_account};
use crate::secret::Secret;
use crate::tls::Tls;

/// The address of a broker's AMQP listener.
#[derive(Clone, Debug)]
pub struct Amqp {
    /// The parsed URI. Its account is not used: each connection takes the account from `login`,
    /// because a token may have been renewed.
    options: Options,
    login: Login,
    logs_in_by_certificate: bool,
    /// Set when the URI asks for TLS.
    pub(super) tls: Option<Tls>,
}

impl Amqp {
    /// `login` is given the user and the password that the URI holds, and chooses the account.
    pub fn new(
        uri: &str,
        tls: Tls,
        login: impl FnOnce(Option<String>, Option<Secret>) -> Login,
    ) -> Result<Self, Error> {
        let options = Options::new(uri).map_err(invalid_uri)?;
        let mut url = Url::parse(uri).map_err(invalid_uri)?;
        let (user, password) = take_account(&mut url);
        let logs_in_by_certificate = url.query_pairs().any(|(name, value)| {
            name == "auth_mechanism" && value.eq_ignore_ascii_case("external")
        });
        Ok(Self {
            options,
            login: login(user, password),
            logs_in_by_certificate,
            tls: (url.scheme() == "amqps").then_some(tls),
        })
    }

    /// The same address, with another account.
    pub(crate) fn as_account(&self, login: &Login) -> Self {
        Self {
            login: login.clone(),
            logs_in_by_certificate: false,
            ..self.clone()
        }
    }

    /// The vhost in the URI, which is `/` if the URI names none.
    pub fn vhost(&self) -> Name {
        let (.., vhost) = self.options.address();
        vhost.into()
    }

    /// The host and the port.
    pub(crate) fn address(&self) -> (&str, u16) {
        let (host, port, ..) = self.options.address();
        (host, port)
    }

    pub(crate) fn user(&self) -> &str {
        self.login.user()
    }

    /// The publisher's options for one connection to `vhost`.
    pub(crate) fn options(&self, vhost: &Name, timeout: Duration) -> Result<Options, Error> {
        let (host, port) = self.address();
        tracing::debug!(host, port, %vhost, "connecting over AMQP");
        let mut options = self
            .options
            .clone()
            .login(self.login.user(), self.login.secret().reveal())
            .vhost(vhost.lossy())
            .deadline(timeout)
            .connection_name("unrouted");
        if self.logs_in_by_certificate {
            options = options.login_by_certificate();
        }
        if let Some(tls) = &self.tls {
            options = options
                .tls(Arc::new(tls.client_config()?))
                .tls_server_name(tls.server_name(host));
        }
        Ok(options)
    }

    /// Adds this address, and advice, to an error of the publisher.
    pub(crate) fn failure(&self, error: &unrouted_publisher::Error) -> Error {
        let (kind, advice) = match error {
            unrouted_publisher::Error::Refused { reply_code, .. } => {
                (ErrorKind::NotPermitted, advice_for_reply_code(*reply_code))
            }
            _ if self.tls.is_some() => (ErrorKind::Tls, crate::tls::ADVICE),
            _ => (
                ErrorKind::AmqpUnreachable,
                "Check that the broker is running and can be reached. If no connection was made, \
                 check the host, the port (5672 by default), and whether it needs amqp or amqps.",
            ),
        };
        let (host, port) = self.address();
        let cause = excerpt(&error.to_string(), 400);
        let message = format!("AMQP at {host}:{port} failed: {cause}");
        Error::new(kind, message, advice).caused_by(error.clone())
    }
}

/// What to try when the broker has refused something with this AMQP reply code.
fn advice_for_reply_code(reply_code: u16) -> &'static str {
    match reply_code {
        403 => {
            "If the login was refused, check the user and the password. Otherwise check the \
             user's permissions in the vhost, with `rabbitmqctl list_user_permissions USER`."
        }
        404 => {
            "Check the names that you gave, and the vhost. If the queue exists, check that its \
             node is running."
        }
        405 => {
            "The queue is exclusive to another connection. Use another queue, or try again after \
             that connection has closed."
        }
        530 => {
            "Check that the vhost exists, that the user has a permission in it, and that no limit \
             on connections has been reached."
        }
        _ => "Fix what the broker's answer names, and try again. The broker's log may say more.",
    }
}

fn invalid_uri(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(
        ErrorKind::InvalidAddress,
        error.to_string(),
        "Give a URI such as amqp://user:password@localhost:5672/%2f.",
    )
    .caused_by(error)
}
