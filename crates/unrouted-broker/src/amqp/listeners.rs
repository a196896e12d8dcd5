//! Finds a broker's AMQP address from the listeners that its management API shows.

use serde::Deserialize;

use super::address::Amqp;
use crate::error::{Error, ErrorKind};
use crate::http::Api;

/// What `/api/overview` says about where a cluster listens.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Overview {
    pub(crate) cluster_name: Option<String>,
    /// The node that answered.
    pub(crate) node: String,
    pub(crate) listeners: Vec<NodeListener>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct NodeListener {
    pub(crate) node: String,
    protocol: String,
    pub(crate) port: u16,
}

impl Overview {
    /// The port on which the node that answered takes this protocol.
    fn port_of(&self, protocol: &str) -> Option<u16> {
        let mut listeners = self.listeners.iter();
        let found = listeners.find(|each| each.node == self.node && each.protocol == protocol);
        found.map(|listener| listener.port)
    }
}

impl Amqp {
    /// The API's host and account, with the AMQP port of the node that answered.
    pub(crate) fn from_listeners(api: &Api, overview: &Overview) -> Result<Self, Error> {
        let Some((scheme, port)) = scheme_and_port(api, overview) else {
            return Err(unknown_port(api, overview));
        };
        let host = api.base.host_str().unwrap_or_default();
        let uri = format!("{scheme}://{host}:{port}");
        Self::new(&uri, api.tls.clone(), |_, _| api.login.clone())
    }
}

/// Chooses the AMQP listener: the plain one if the API is plain too, else the one with TLS, else a
/// guess at the standard port. An account that reaches the API over TLS is never sent over AMQP
/// without TLS.
fn scheme_and_port(api: &Api, overview: &Overview) -> Option<(&'static str, u16)> {
    let api_scheme = api.base.scheme();
    if api_scheme == "http"
        && let Some(port) = overview.port_of("amqp")
    {
        return Some(("amqp", port));
    }
    if let Some(port) = overview.port_of("amqp/ssl") {
        return Some(("amqps", port));
    }
    // We guess a port only beside the API's standard port. Any other port may be a port-forward,
    // and then 5672 on that host is likely to be another broker.
    match (api_scheme, api.base.port()) {
        // If the API shows listeners, we know that plain AMQP is not among them for this node.
        ("http", Some(15672)) if overview.listeners.is_empty() => Some(("amqp", 5672)),
        ("https", Some(15671)) => Some(("amqps", 5671)),
        _ => None,
    }
}

fn unknown_port(api: &Api, overview: &Overview) -> Error {
    let why = if overview.listeners.is_empty() {
        "shows no listeners (its statistics may be off, or the account may lack the `monitoring` \
         tag)"
    } else if api.base.scheme() == "https" {
        "uses TLS, and shows no AMQP listener with TLS"
    } else {
        "shows no AMQP listener"
    };
    let address = api.base_url();
    Error::new(
        ErrorKind::AmqpPortUnknown,
        format!("the AMQP port is not known: the API at {address} {why}"),
        "Give this broker's AMQP address.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::login::Login;
    use crate::tls::Tls;

    // The protocol and the port of a listener. The ports are not the standard ones, so that a guess
    // cannot pass for them.
    const PLAIN: (&str, u16) = ("amqp", 5000);
    const WITH_TLS: (&str, u16) = ("amqp/ssl", 5001);

    /// The address that would be dialled. Nothing is contacted.
    fn amqp_address(url: &str, listeners: &[(&str, u16)]) -> Result<String, Error> {
        let no_login = |_, _| Login::Token(String::new().into());
        let api = Api::new(url, Tls::default(), no_login).unwrap();
        let mut overview = Overview {
            node: "rabbit@a".into(),
            ..Overview::default()
        };
        for &(protocol, port) in listeners {
            overview.listeners.push(NodeListener {
                node: overview.node.clone(),
                protocol: protocol.into(),
                port,
            });
        }
        let amqp = Amqp::from_listeners(&api, &overview)?;
        let scheme = if amqp.tls.is_some() { "amqps" } else { "amqp" };
        let (host, port) = amqp.address();
        Ok(format!("{scheme}://{host}:{port}"))
    }

    #[test]
    fn a_port_is_guessed_only_beside_the_standard_port_of_the_api() {
        assert_eq!(
            amqp_address("http://mq:15672", &[]).unwrap(),
            "amqp://mq:5672"
        );
        assert_eq!(
            amqp_address("https://mq:15671", &[]).unwrap(),
            "amqps://mq:5671"
        );
        // None of these has its scheme's standard API port: 15672 for http, and 15671 for https.
        for url in [
            "http://localhost:25000",
            "http://mq",
            "https://mq",
            "http://mq:15671",
            "https://mq:15672",
        ] {
            let error = amqp_address(url, &[]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::AmqpPortUnknown, "{url}");
            assert!(error.to_string().contains("shows no listeners"), "{url}");
        }
    }

    #[test]
    fn a_listener_that_is_shown_is_used() {
        let both = [PLAIN, WITH_TLS];
        assert_eq!(
            amqp_address("http://mq:8080", &both).unwrap(),
            "amqp://mq:5000"
        );
        assert_eq!(
            amqp_address("https://mq", &both).unwrap(),
            "amqps://mq:5001"
        );
        let only_tls = amqp_address("http://mq:8080", &[WITH_TLS]);
        assert_eq!(only_tls.unwrap(), "amqps://mq:5001");
        // The API shows its listeners and none is for AMQP, so no port is guessed.
        assert!(amqp_address("http://mq:15672", &[("http", 15672)]).is_err());
    }

    #[test]
    fn tls_is_never_given_up() {
        let error = amqp_address("https://mq", &[PLAIN]).unwrap_err();
        assert!(error.to_string().contains("no AMQP listener with TLS"));
    }
}
