//! Stops other websites from using the console through a signed-in user's browser.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use axum::http::{HeaderMap, HeaderValue, header};
use url::{Host, Url};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

/// How browsers reach the console.
pub(crate) struct Exposure {
    /// The address that people open. Without it, the console answers only to loopback names.
    pub(crate) public_url: Option<Url>,
    pub(crate) has_tls: bool,
    pub(crate) is_behind_proxy: bool,
}

impl Exposure {
    /// Fails if it is not safe to listen on these addresses.
    pub(crate) fn validate(&self, addresses: &[SocketAddr]) -> Result<()> {
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        ensure!(
            is_local || self.has_tls || self.is_behind_proxy,
            "the console needs TLS on an address that is not loopback, because people send it \
             their passwords. Add --listen-cert-file and --listen-key-file, or --behind-proxy if \
             a proxy provides TLS"
        );
        ensure!(
            self.is_public() || (is_local && !self.is_behind_proxy),
            "the console must know the address that people open, because it refuses requests for \
             any other host. Add --public-url"
        );
        if let Some(url) = &self.public_url {
            ensure!(
                matches!(url.scheme(), "http" | "https") && url.path() == "/",
                "--public-url must start with http:// or https:// and have no path, as in \
                 https://unrouted.example.com"
            );
        }
        Ok(())
    }

    pub(crate) fn is_public(&self) -> bool {
        self.public_url.is_some()
    }

    /// Whether browsers use HTTPS, to the console itself or to its proxy.
    pub(super) fn uses_https(&self) -> bool {
        let public_scheme = self.public_url.as_ref().map(Url::scheme);
        self.has_tls || public_scheme == Some("https")
    }

    /// The browser's address, by which failed sign-ins are counted.
    pub(super) fn client_address(&self, peer: SocketAddr, headers: &HeaderMap) -> IpAddr {
        if self.is_behind_proxy
            && let Some(address) = last_forwarded_address(headers)
        {
            return address;
        }
        peer.ip()
    }

    /// The site that the `Host` header names, or `None` if that is not this console. Another
    /// site's name can be made to resolve to our address (DNS rebinding).
    pub(super) fn requested_site(&self, headers: &HeaderMap) -> Option<Url> {
        let scheme = if self.has_tls { "https" } else { "http" };
        let host = header_text(headers, "host")?;
        let site = Url::parse(&format!("{scheme}://{host}")).ok()?;
        let is_public_host = self
            .public_url
            .as_ref()
            .is_some_and(|public| public.host() == site.host());
        if is_loopback(&site) || is_public_host {
            Some(site)
        } else {
            None
        }
    }

    /// False if the browser says that the request comes from another site's page.
    pub(super) fn is_same_origin(&self, requested_site: &Url, headers: &HeaderMap) -> bool {
        if header_text(headers, "sec-fetch-site").is_some_and(|site| site != "same-origin") {
            return false;
        }
        // Browsers send `Origin` with a POST. A client that does not still needs the form's token,
        // except to sign in.
        let Some(origin) = header_text(headers, "origin") else {
            return true;
        };
        let has_this_origin = |url: &Url| url.origin().ascii_serialization() == origin;
        has_this_origin(requested_site) || self.public_url.as_ref().is_some_and(has_this_origin)
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A value that is not text counts as empty. If it counted as absent, it would pass the checks.
fn header_text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}

/// A proxy appends the address that it saw. The client can forge all the earlier ones.
fn last_forwarded_address(headers: &HeaderMap) -> Option<IpAddr> {
    let last_header = headers.get_all("x-forwarded-for").iter().next_back()?;
    let last_address = last_header.to_str().ok()?.rsplit(',').next()?;
    last_address.trim().parse().ok()
}

/// Adds each security header that a response does not set itself.
pub(super) fn add_security_headers(headers: &mut HeaderMap) {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}

/// 256 random bits in hexadecimal.
pub(super) fn random_token() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}
