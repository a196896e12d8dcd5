//! What keeps other sites and other hosts' names from using a signed-in browser.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use url::{Host, Url};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// How browsers get to the console.
pub(crate) struct Exposure {
    /// Without one, only this machine's own names lead here.
    public: Option<Url>,
    has_tls: bool,
    is_behind_proxy: bool,
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

impl Exposure {
    pub(crate) fn new(
        listens_on: &[SocketAddr],
        public: Option<Url>,
        has_tls: bool,
        is_behind_proxy: bool,
    ) -> Result<Self> {
        let is_local = listens_on.iter().all(|address| address.ip().is_loopback());
        ensure!(
            is_local || has_tls || is_behind_proxy,
            "beyond loopback, passwords would cross the network in the clear: give --listen-cert-file and \
             --listen-key-file, or --behind-proxy if a proxy ends TLS"
        );
        ensure!(
            public.is_some() || (is_local && !is_behind_proxy),
            "give --public-url, the address that people open: requests for any other host are turned away"
        );
        let is_an_origin =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
        ensure!(
            public.iter().all(is_an_origin),
            "--public-url is a scheme and a host without a path, such as https://unrouted.example.com"
        );
        Ok(Self {
            public,
            has_tls,
            is_behind_proxy,
        })
    }

    pub(crate) fn is_public(&self) -> bool {
        self.public.is_some()
    }

    pub(super) fn is_secure(&self) -> bool {
        self.has_tls
            || self
                .public
                .as_ref()
                .is_some_and(|url| url.scheme() == "https")
    }

    /// Whom sign-in attempts are counted for. A proxy appends the address that it saw.
    pub(super) fn client(&self, peer: SocketAddr, headers: &HeaderMap) -> IpAddr {
        let last = headers
            .get_all("x-forwarded-for")
            .iter()
            .next_back()
            .filter(|_| self.is_behind_proxy);
        last.and_then(|value| value.to_str().ok()?.rsplit(',').next()?.trim().parse().ok())
            .unwrap_or(peer.ip())
    }

    pub(super) fn admit(
        &self,
        method: &Method,
        headers: &HeaderMap,
    ) -> Result<(), (StatusCode, &'static str)> {
        let scheme = if self.has_tls { "https" } else { "http" };
        let asked =
            text(headers, "host").and_then(|host| Url::parse(&format!("{scheme}://{host}")).ok());
        let is_ours = |url: &Url| {
            is_loopback(url)
                || self
                    .public
                    .as_ref()
                    .is_some_and(|own| own.host() == url.host())
        };
        let Some(asked) = asked.filter(is_ours) else {
            return Err((
                StatusCode::MISDIRECTED_REQUEST,
                "This console does not go by that host name. --public-url sets it.",
            ));
        };
        let is_own = |origin: &str| {
            self.public
                .iter()
                .chain([&asked])
                .any(|url| url.origin().ascii_serialization() == origin)
        };
        let is_from_here = text(headers, "origin").is_none_or(is_own)
            && text(headers, "sec-fetch-site").is_none_or(|site| site == "same-origin");
        if method == Method::POST && !is_from_here {
            return Err((
                StatusCode::FORBIDDEN,
                "The form was sent from another site.",
            ));
        }
        Ok(())
    }
}

pub(super) fn harden(headers: &mut HeaderMap) {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}

/// Anything but a path of this site would make a link or a redirect a way to send people elsewhere.
pub(super) fn local_path(next: &str) -> &str {
    let is_local = next.starts_with('/')
        && !next.starts_with("//")
        && next
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_local { next } else { "/" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_path_of_this_site_is_followed() {
        assert_eq!(super::local_path("/queue?name=a%2Fb"), "/queue?name=a%2Fb");
        for foreign in [
            "",
            "//example.com",
            "/\\example.com",
            "/\t/example.com",
            "https://example.com",
        ] {
            assert_eq!(super::local_path(foreign), "/");
        }
    }
}
