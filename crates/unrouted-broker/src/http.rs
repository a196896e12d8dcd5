//! The management API, as a transport.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use reqwest::{Client, Method, StatusCode, redirect};
use unrouted_core::import::LARGEST_INPUT;
use unrouted_core::phrase::excerpt;
use url::Url;

use crate::error::root_cause;
use crate::{Error, Secret, Tls};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Login {
    Password(String, Secret),
    Token(Secret),
}

impl Login {
    /// Over AMQP a token is the password of nobody.
    pub(crate) fn user(&self) -> &str {
        match self {
            Self::Password(user, _) => user,
            Self::Token(_) => "",
        }
    }

    pub(crate) fn secret(&self) -> &Secret {
        match self {
            Self::Password(_, secret) | Self::Token(secret) => secret,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Api {
    /// Without credentials, and without the final `/api`.
    pub(crate) base: Url,
    pub(crate) login: Login,
    pub(crate) tls: Tls,
}

/// A session with the API.
pub(crate) struct Session<'a> {
    api: &'a Api,
    client: Client,
    timeout: Duration,
}

pub(crate) enum Reply {
    Body(Vec<u8>),
    /// The login is good, and this request was turned down.
    Refused(StatusCode, String),
}

/// Splits the account off a URL, so that the URL can be shown.
pub(crate) fn take_account(url: &mut Url) -> (Option<String>, Option<Secret>) {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let account = (
        Some(decode(url.username())).filter(|name| !name.is_empty()),
        url.password().map(|text| decode(text).into()),
    );
    let _ = (url.set_username(""), url.set_password(None));
    account
}

impl Api {
    /// `login` is given the user and the password in the URL, and decides.
    pub fn new(
        url: &str,
        tls: Tls,
        login: impl FnOnce(Option<String>, Option<Secret>) -> Login,
    ) -> Result<Self, Error> {
        // The text may hold a password, so it is never repeated.
        let bad = |cause: String| {
            Error::new(
                format!("the API's URL is not valid: {cause}"),
                "Give a URL such as http://user:password@localhost:15672, with special characters percent-encoded.",
            )
        };
        let mut base = Url::parse(url).map_err(|error| bad(error.to_string()))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(bad("it must start with http:// or https://".into()));
        }
        if [Some(base.path()), base.query(), base.fragment()]
            .into_iter()
            .flatten()
            .any(|rest| rest.contains('@'))
        {
            return Err(bad("there is an `@` after the host".into()));
        }
        let (user, password) = take_account(&mut base);
        let prefix = base.path().trim_end_matches('/');
        let prefix = prefix.strip_suffix("/api").unwrap_or(prefix).to_owned();
        base.set_path(&prefix);
        base.set_query(None);
        base.set_fragment(None);
        Ok(Self {
            base,
            login: login(user, password),
            tls,
        })
    }

    /// A node's Prometheus plugin. It gets an account only if its own URL has one.
    pub fn prometheus(url: &str, tls: Tls) -> Result<Self, Error> {
        let own = |user: Option<String>, password: Option<Secret>| {
            Login::Password(
                user.unwrap_or_default(),
                password.unwrap_or(String::new().into()),
            )
        };
        let mut plugin = Self::new(url, tls, own).map_err(|error| {
            Error::new(
                error.to_string().replace("the API's", "a --prometheus"),
                "Give a URL such as http://rabbitmq-0:15692.",
            )
        })?;
        let prefix = plugin
            .base
            .path()
            .split("/metrics")
            .next()
            .unwrap_or_default()
            .to_owned();
        plugin.base.set_path(&prefix);
        Ok(plugin)
    }

    pub(crate) fn session(&self, timeout: Duration) -> Result<Session<'_>, Error> {
        // A redirect would take the account somewhere that the options do not lead to.
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(timeout)
            .read_timeout(timeout);
        let builder = if self.is_loopback() {
            builder.no_proxy()
        } else {
            builder
        };
        let builder = builder
            .user_agent(concat!("unrouted/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.client_config()?);
        let client = builder
            .build()
            .map_err(|error| Error::new(root_cause(&error), crate::tls::ADVICE))?;
        Ok(Session {
            api: self,
            client,
            timeout,
        })
    }

    fn is_loopback(&self) -> bool {
        self.base
            .host_str()
            .is_some_and(|host| host == "localhost" || host == "[::1]" || host.starts_with("127."))
    }

    pub(crate) fn shown(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }
}

/// One segment of a path.
pub(crate) fn segment(name: &[u8]) -> String {
    percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl Session<'_> {
    pub(crate) async fn get(&self, path: &str) -> Result<Reply, Error> {
        self.request(Method::GET, path, None).await
    }

    pub(crate) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<Reply, Error> {
        self.send(method, &format!("api/{path}"), body).await
    }

    /// For a path that is not below `/api`.
    pub(crate) async fn get_text(&self, path: &str) -> Result<String, Error> {
        match self.send(Method::GET, path, None).await? {
            Reply::Body(body) => Ok(String::from_utf8_lossy(&body).into_owned()),
            Reply::Refused(status, _) => Err(Error::new(
                format!("{}/{path} answered {status}", self.api.shown()),
                "Check the URL.",
            )),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<Reply, Error> {
        let request = self
            .client
            .request(method, format!("{}/{path}", self.api.shown()));
        let request = if let Some(body) = body {
            request.json(body)
        } else {
            request
        };
        let request = match &self.api.login {
            Login::Password(user, _) if user.is_empty() => request,
            Login::Password(user, password) => request.basic_auth(user, Some(password.reveal())),
            Login::Token(token) => request.bearer_auth(token.reveal()),
        };
        let mut response = request.send().await.map_err(|error| self.failure(&error))?;
        let (status, mut body) = (response.status(), Vec::new());
        let too_much = |what: &str| {
            Error::new(
                format!("{} sent {what} in one reply", self.api.shown()),
                "Use --dist or --ctl.",
            )
        };
        let fits = |size: u64| {
            if size > LARGEST_INPUT {
                Err(too_much("more than 1 GiB"))
            } else {
                Ok(())
            }
        };
        fits(response.content_length().unwrap_or_default())?;
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.failure(&error))?
        {
            fits((body.len() + chunk.len()) as u64)?;
            body.try_reserve(chunk.len())
                .map_err(|_| too_much("more than there is memory for"))?;
            body.extend_from_slice(&chunk);
        }
        if status.is_success() {
            return Ok(Reply::Body(body));
        }
        let answer: Option<serde_json::Value> = serde_json::from_slice(&body).ok();
        let reason = answer
            .as_ref()
            .and_then(|answer| answer["reason"].as_str())
            .map(|reason| excerpt(reason, 120));
        Ok(Reply::Refused(status, reason.unwrap_or_default()))
    }

    /// For what every management account may read, so that a refusal is the login's or the URL's fault.
    pub(crate) async fn get_json<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T, Error> {
        let (at, endpoint) = (self.api.shown(), path.split('?').next().unwrap_or(path));
        let wrong_place = "Check the URL: the management port (15672 by default), and the path prefix if the broker has one.";
        match self.get(path).await? {
            Reply::Body(body) => serde_json::from_slice(&body).map_err(|_| {
                let start = String::from_utf8_lossy(&body[..body.len().min(200)]).into_owned();
                Error::new(
                    format!(
                        "{at}/api/{endpoint} did not answer with RabbitMQ's JSON, but with `{}`",
                        excerpt(&start, 60)
                    ),
                    wrong_place,
                )
            }),
            Reply::Refused(StatusCode::UNAUTHORIZED, reason) => {
                let whom = match &self.api.login {
                    Login::Password(user, _) => format!("the login of user {user:?}"),
                    Login::Token(_) => "the token".to_owned(),
                };
                let advice = "Check the user and password. The account needs the `monitoring` tag, and `guest` works only from the broker's own host.";
                Err(Error::new(
                    format!("{at} refused {whom} (401 {reason})"),
                    advice,
                ))
            }
            Reply::Refused(status, reason) => Err(Error::new(
                format!("{at}/api/{endpoint} answered {status} {reason}").trim_end(),
                wrong_place,
            )),
        }
    }

    fn failure(&self, error: &reqwest::Error) -> Error {
        let (at, cause) = (self.api.shown(), root_cause(error));
        if error.is_timeout() {
            let cause = format!(
                "{at} timed out: no answer for {}",
                humantime::format_duration(self.timeout)
            );
            Error::new(
                cause,
                "Raise --timeout, or read a large broker with --dist or --ctl.",
            )
        } else if cause.to_lowercase().contains("certificate") || cause.contains("alert") {
            Error::new(format!("TLS with {at} failed: {cause}"), crate::tls::ADVICE)
        } else {
            let advice = "Check the host, the port and http against https, and that the management plugin is on. Other sources: --dist, --ctl, --from.";
            Error::new(format!("cannot connect to {at}: {cause}"), advice)
        }
    }
}
