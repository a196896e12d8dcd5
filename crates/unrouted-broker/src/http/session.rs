//! Requests to one HTTP address, and what their failures mean.

use std::time::{Duration, Instant};

use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use unrouted_core::import::LARGEST_INPUT;
use unrouted_core::phrase::excerpt;

use super::address::Api;
use crate::error::{Error, ErrorKind, root_cause};
use crate::login::Login;
use crate::tls;

const CHECK_THE_URL: &str = "Check the URL. It needs the management port (15672 by default), and \
                             the path prefix if the broker has one. If the URL is right, look at \
                             the log of the broker and of any proxy before it.";

/// Requests that share their connections.
pub(crate) struct ApiSession<'a> {
    api: &'a Api,
    client: Client,
    timeout: Duration,
}

pub(crate) enum ApiReply {
    Body(Vec<u8>),
    /// Any status but success, with the reason that the broker gave, if it gave one.
    Refused(StatusCode, String),
}

impl Api {
    /// Starts a session. `timeout` limits how long the server may send nothing, and not a whole
    /// request.
    pub(crate) fn session(&self, timeout: Duration) -> Result<ApiSession<'_>, Error> {
        let mut builder = Client::builder()
            // A redirect would send the account to an address that the user did not give.
            .redirect(redirect::Policy::none())
            .connect_timeout(timeout)
            .read_timeout(timeout)
            .user_agent(concat!("unrouted/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.client_config()?);
        if self.is_loopback() {
            builder = builder.no_proxy();
        }
        let client = builder
            .build()
            .map_err(|error| tls::setup_failure(root_cause(&error)).caused_by(error))?;
        Ok(ApiSession {
            api: self,
            client,
            timeout,
        })
    }
}

impl ApiSession<'_> {
    /// `path` is below `/api/`.
    pub(crate) async fn get(&self, path: &str) -> Result<ApiReply, Error> {
        self.request(Method::GET, path, None).await
    }

    /// `path` is below `/api/`.
    pub(crate) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<ApiReply, Error> {
        self.send(method, &format!("api/{path}"), body).await
    }

    /// Gets a page of text, such as Prometheus metrics. `path` is below the base URL, not `/api/`.
    pub(crate) async fn get_text(&self, path: &str) -> Result<String, Error> {
        match self.send(Method::GET, path, None).await? {
            ApiReply::Body(body) => Ok(String::from_utf8_lossy(&body).into_owned()),
            ApiReply::Refused(status, _) => Err(Error::new(
                ErrorKind::UnexpectedReply,
                format!("{}/{path} answered {status}", self.api.base_url()),
                "Check the URL.",
            )),
        }
    }

    /// Gets and parses a path below `/api/`. Use it for what every management account may read,
    /// because it reports a refusal as a wrong login or URL.
    pub(crate) async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let endpoint = path.split('?').next().unwrap_or(path);
        let unexpected = |what: &str| {
            let message = format!("{}/api/{endpoint} {}", self.api.base_url(), what.trim_end());
            Error::new(ErrorKind::UnexpectedReply, message, CHECK_THE_URL)
        };
        match self.get(path).await? {
            ApiReply::Body(body) => serde_json::from_slice(&body).map_err(|error| {
                let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
                let start = excerpt(&start, 60);
                let what = format!("did not answer with RabbitMQ's JSON, but with `{start}`");
                unexpected(&what).caused_by(error)
            }),
            ApiReply::Refused(StatusCode::UNAUTHORIZED, reason) => Err(self.login_refused(&reason)),
            ApiReply::Refused(status, reason) => {
                Err(unexpected(&format!("answered {status} {reason}")))
            }
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<ApiReply, Error> {
        let url = format!("{}/{path}", self.api.base_url());
        let mut request = self.with_login(self.client.request(method.clone(), &url));
        if let Some(body) = body {
            request = request.json(body);
        }
        let started = Instant::now();
        let response = request.send().await.map_err(|error| self.failure(error))?;
        let status = response.status();
        let body = self.read_body(response).await?;
        tracing::debug!(
            %method,
            url,
            status = status.as_u16(),
            bytes = body.len(),
            took = ?started.elapsed(),
            "the broker answered an HTTP request"
        );

        if status.is_success() {
            return Ok(ApiReply::Body(body));
        }
        let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reason = refusal["reason"].as_str().unwrap_or_default();
        Ok(ApiReply::Refused(status, excerpt(reason, 120)))
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.api.login {
            // No account was given, as is usual for a Prometheus plugin.
            Login::Password(user, _) if user.is_empty() => request,
            Login::Password(user, password) => request.basic_auth(user, Some(password.reveal())),
            Login::Token(token) => request.bearer_auth(token.reveal()),
        }
    }

    async fn read_body(&self, mut response: Response) -> Result<Vec<u8>, Error> {
        if response.content_length().unwrap_or_default() > LARGEST_INPUT {
            return Err(self.too_large("more than 1 GiB"));
        }
        let mut body = Vec::new();
        loop {
            let chunk = response.chunk().await;
            let Some(chunk) = chunk.map_err(|error| self.failure(error))? else {
                return Ok(body);
            };
            if (body.len() + chunk.len()) as u64 > LARGEST_INPUT {
                return Err(self.too_large("more than 1 GiB"));
            }
            if body.try_reserve(chunk.len()).is_err() {
                return Err(self.too_large("more than there is memory for"));
            }
            body.extend_from_slice(&chunk);
        }
    }

    fn too_large(&self, amount: &str) -> Error {
        Error::new(
            ErrorKind::ReplyTooLarge,
            format!("{} sent {amount} in one reply", self.api.base_url()),
            "Read this broker through node access, which reads a small part at a time.",
        )
    }

    fn login_refused(&self, reason: &str) -> Error {
        let (login, advice) = match &self.api.login {
            Login::Password(user, _) => (
                format!("the login of user {user:?}"),
                "Check the user and the password. The account needs a tag for the management API, \
                 such as `monitoring`. By default, `guest` works only on the broker's own machine.",
            ),
            Login::Token(_) => (
                "the token".to_owned(),
                "Check that the token is for this broker and has not expired. It needs a tag for \
                 the management API, such as `monitoring`.",
            ),
        };
        Error::new(
            ErrorKind::LoginRefused,
            format!("{} refused {login} (401 {reason})", self.api.base_url()),
            advice,
        )
    }

    fn failure(&self, error: reqwest::Error) -> Error {
        let address = self.api.base_url();
        let cause = root_cause(&error);
        let failure = if error.is_timeout() {
            let timeout = humantime::format_duration(self.timeout);
            Error::new(
                ErrorKind::TimedOut,
                format!("{address} timed out: no answer for {timeout}"),
                "Check that the address can be reached. If it can, the broker may be busy or \
                 large. Node access reads a large broker much faster than the API does.",
            )
        } else if is_certificate_failure(&error) {
            tls::handshake_failure(address, cause)
        } else {
            Error::new(
                ErrorKind::ApiUnreachable,
                format!("cannot connect to {address}: {cause}"),
                "Check the host, the port, and whether it needs http or https. Check that the \
                 broker is running, and that the management plugin is enabled.",
            )
        };
        failure.caused_by(error)
    }
}

/// Whether one side rejected the other's certificate or TLS settings. Plain HTTP on a port that was
/// given as https is another kind of mistake.
fn is_certificate_failure(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(tls_error) = error.downcast_ref::<rustls::Error>() {
        return matches!(
            tls_error,
            rustls::Error::InvalidCertificate(_)
                | rustls::Error::NoCertificatesPresented
                | rustls::Error::AlertReceived(_)
        );
    }
    // The `source` of an I/O error skips the error that it wraps.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(io_error) => io_error.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    inner.is_some_and(is_certificate_failure)
}
