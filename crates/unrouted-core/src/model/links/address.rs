//! Where one end of a link is. Such an address is only shown and compared, never contacted.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// An AMQP URI without its user name, password and query.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct BrokerAddress {
    /// The host in lower case, and the port. `None` for a URI such as `amqp:///other`, which links
    /// two vhosts of one cluster without a socket.
    pub(crate) host_and_port: Option<(String, u16)>,
    pub(crate) vhost: Name,
}

/// A port on which a node accepts AMQP connections.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Listener {
    pub(crate) node: Name,
    pub(crate) port: u16,
}
