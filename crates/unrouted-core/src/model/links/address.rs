//! Where one end of a link is. Such an address is only shown and compared, never contacted.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::name::{Name, escape};

/// An AMQP URI without its user name, password and query.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct BrokerAddress {
    /// The host in lower case, and the port. `None` for a URI such as `amqp:///other`, which links
    /// two vhosts of one cluster without a socket.
    pub(crate) host_and_port: Option<(String, u16)>,
    pub(crate) vhost: Name,
}

impl BrokerAddress {
    /// Reads an AMQP 0-9-1 URI as `amqp_uri:parse` does. `None` if the broker would refuse it.
    ///
    /// A URI without a path means the vhost `/`, as it does for a shovel in any vhost.
    pub(crate) fn parse(uri: &str) -> Option<Self> {
        let parts = UriParts::split(uri)?;
        let vhost = match parts.path {
            None => "/".into(),
            Some(path) if path.contains('/') => return None,
            Some(path) => percent_decoded(path)?,
        };
        Some(Self {
            host_and_port: parts.host_and_port,
            vhost,
        })
    }

    /// Whether an AMQP 0-9-1 URI has a path. `None` if the broker would refuse the URI.
    pub(crate) fn names_vhost(uri: &str) -> Option<bool> {
        Some(UriParts::split(uri)?.path.is_some())
    }

    /// Reads the URI of an AMQP 1.0 end. Its vhost is in the query, as `hostname=vhost:NAME`.
    pub(crate) fn parse_amqp10(uri: &str) -> Option<Self> {
        let parts = UriParts::split(uri)?;
        let mut options = parts.query.split('&');
        let vhost = match options.find_map(|option| option.strip_prefix("hostname=")) {
            Some(hostname) => percent_decoded(hostname)?,
            None => Name::default(),
        };
        Some(Self {
            host_and_port: Some(parts.host_and_port?),
            vhost: vhost.strip_prefix(b"vhost:").unwrap_or(b"/").into(),
        })
    }

    /// Such as `mq.example.com:5672`, escaped for a terminal. `None` for a link without a socket.
    pub(crate) fn endpoint(&self) -> Option<String> {
        let (host, port) = self.host_and_port.as_ref()?;
        let host = escape(host.as_bytes());
        if host.contains(':') {
            return Some(format!("[{host}]:{port}"));
        }
        Some(format!("{host}:{port}"))
    }
}

/// `vhost "eu" on mq.example.com:5672`, or only `vhost "eu"` for a link without a socket.
impl fmt::Display for BrokerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "vhost {}", self.vhost)?;
        match self.endpoint() {
            Some(endpoint) => write!(f, " on {endpoint}"),
            None => Ok(()),
        }
    }
}

/// A URI without its user name and password. The query can hold secrets too.
struct UriParts<'a> {
    host_and_port: Option<(String, u16)>,
    /// Without its first slash.
    path: Option<&'a str>,
    query: &'a str,
}

impl<'a> UriParts<'a> {
    /// `None` for a URI that is not AMQP, is malformed, or may have a part of its password where
    /// the host or the vhost should be.
    fn split(uri: &'a str) -> Option<Self> {
        let (scheme, rest) = uri.split_once("://")?;
        let default_port = match scheme.to_ascii_lowercase().as_str() {
            "amqp" => 5672,
            "amqps" => 5671,
            _ => return None,
        };
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // A password with an unescaped `/`, `?` or `#` ends the authority too early, and
        // `user:pass` would pass for a host and a port. The sign of that is an `@` in the rest. An
        // `@` after the first `=` may be part of a query's value, so it is allowed if the authority
        // has a login.
        let before_query_values = rest.split('=').next()?;
        let has_login = authority.contains('@');
        if authority.contains(':')
            && (before_query_values.contains('@') || (!has_login && rest.contains('@')))
        {
            return None;
        }
        let endpoint = authority.rsplit('@').next()?;
        let rest = rest.split('#').next()?;
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let host_and_port = match endpoint {
            "" => None,
            _ => Some(host_and_port(endpoint, default_port)?),
        };
        Some(Self {
            host_and_port,
            path: path.strip_prefix('/'),
            query,
        })
    }
}

fn host_and_port(endpoint: &str, default_port: u16) -> Option<(String, u16)> {
    let (host, port) = match endpoint.strip_prefix('[') {
        Some(ipv6) => ipv6.split_once(']')?,
        None => endpoint.split_at(endpoint.find(':').unwrap_or(endpoint.len())),
    };
    let port = match port {
        "" => default_port,
        _ => port.strip_prefix(':')?.parse().ok()?,
    };
    if host.is_empty() || port == 0 {
        return None;
    }
    Some((percent_decoded(host)?.lossy().to_lowercase(), port))
}

/// `None` for a `%` without two hexadecimal digits, which the broker refuses.
pub(crate) fn percent_decoded(text: &str) -> Option<Name> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes.into())
}

/// A port on which a node accepts AMQP connections.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Listener {
    pub(crate) node: Name,
    pub(crate) port: u16,
}
