//! Whether the API, the node and AMQP belong to one cluster, by what each has said.
//!
//! A cluster that was never named has no single name: each node answers with its own, `rabbit@MACHINE`
//! (`rabbit_nodes:cluster_name/0`, 3.8 to 4.3). Different names are then accepted if they are those of members.

use std::collections::BTreeSet;

use crate::node::Membership;

/// What the management API says about its cluster.
#[derive(Clone, Debug, Default)]
pub(super) struct ApiAnswer {
    pub(super) address: String,
    pub(super) cluster_name: String,
    pub(super) cluster_id: Option<String>,
    /// The node that answered. Like the members, it is shown only to a monitor.
    pub(super) node: Option<String>,
    pub(super) members: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct AmqpAnswer {
    pub(super) address: String,
    pub(super) cluster_name: String,
}

/// `None` stands for a way of access that was not given, or did not answer.
#[derive(Clone, Debug, Default)]
pub(super) struct Answers {
    pub(super) node: Option<Membership>,
    pub(super) api: Option<ApiAnswer>,
    pub(super) amqp: Option<AmqpAnswer>,
}

impl Answers {
    pub(super) fn cluster_name(&self) -> Option<&str> {
        let node = self.node.as_ref().map(|node| node.cluster_name.as_str());
        let api = self.api.as_ref().map(|api| api.cluster_name.as_str());
        let amqp = self
            .amqp
            .as_ref()
            .map(|amqp| amqp.cluster_name.as_str())
            .filter(|name| !name.is_empty());
        node.or(api).or(amqp)
    }

    /// Whether the cluster goes by this name. Node access knows best, then the API.
    fn goes_by(&self, name: &str) -> bool {
        match (&self.node, &self.api) {
            (Some(node), _) => node.all_names.contains(name),
            (None, Some(api)) => api.cluster_name == name || api.has_member_called(name),
            (None, None) => self.cluster_name().is_none_or(|own| own == name),
        }
    }

    fn source(&self) -> String {
        match (&self.node, &self.api, &self.amqp) {
            (None, Some(api), _) => format!("the API at {}", api.address),
            (None, None, Some(amqp)) => format!("AMQP at {}", amqp.address),
            _ => "node access".into(),
        }
    }

    /// Why the ways of access cannot be taken for one cluster, if they cannot. `configured` is the name that the
    /// config file gives the connection.
    pub(super) fn conflict(&self, configured: Option<&str>) -> Option<String> {
        let name = self.cluster_name()?;
        let source = self.source();
        let clash = |other_source: String, other: &str| {
            let mut why = format!(
                "{source} leads to cluster {name:?}, but {other_source} cluster {other:?}. Give addresses of one cluster"
            );
            if name.contains('@') && other.contains('@') {
                why += ". If these are two nodes of one cluster, name it with `rabbitmqctl set_cluster_name`";
            }
            Some(why)
        };
        if let Some(api) = &self.api {
            if !self.goes_by(&api.cluster_name) {
                return clash(
                    format!("the API at {} leads to", api.address),
                    &api.cluster_name,
                );
            }
            if self.node.as_ref().is_some_and(|node| api.is_outside(node)) {
                return Some(format!(
                    "node access and the API at {} lead to two clusters that are both called {name:?}. Give addresses of one cluster",
                    api.address
                ));
            }
        }
        if let Some(amqp) = self
            .amqp
            .as_ref()
            .filter(|amqp| !self.goes_by(&amqp.cluster_name))
        {
            return clash(
                format!("AMQP at {} leads to", amqp.address),
                &amqp.cluster_name,
            );
        }
        let configured = configured.filter(|configured| !self.goes_by(configured))?;
        clash(
            "the connection's `cluster_name` is that of".into(),
            configured,
        )
    }
}

impl ApiAnswer {
    fn is_outside(&self, cluster: &Membership) -> bool {
        let has_other_id = matches!((&self.cluster_id, &cluster.cluster_id), (Some(own), Some(other)) if own != other);
        has_other_id
            || self
                .node
                .as_ref()
                .is_some_and(|node| !cluster.members.contains(node))
    }

    /// Whether the cluster has no name, and `name` is what another of its members would answer.
    fn has_member_called(&self, name: &str) -> bool {
        let answering = self.node.as_deref().and_then(|node| node.split_once('@'));
        let (Some((own_id, own_host)), Some((id, machine))) = (answering, name.split_once('@'))
        else {
            return false;
        };
        let Some(own_machine) = self.cluster_name.strip_prefix(&format!("{own_id}@")) else {
            return false;
        };
        let is_called_so = |member: &String| match member.split_once('@') {
            Some((member_id, _)) if member_id != id => false,
            Some((_, host)) if host == own_host => machine == own_machine,
            Some((_, host)) => is_same_host(host, machine),
            None => false,
        };
        self.members.iter().any(is_called_so)
    }
}

/// One of the two may lack the domain.
fn is_same_host(left: &str, right: &str) -> bool {
    left.split('.')
        .zip(right.split('.'))
        .all(|(left, right)| left.eq_ignore_ascii_case(right))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|name| name.to_string()).collect()
    }

    /// The first member is the one that answers.
    fn api(name: &str, members: &[&str]) -> Option<ApiAnswer> {
        let node = members.first().map(|node| node.to_string());
        Some(ApiAnswer {
            address: "A".into(),
            cluster_name: name.into(),
            cluster_id: None,
            node,
            members: set(members),
        })
    }

    fn node(names: &[&str], members: &[&str]) -> Option<Membership> {
        let cluster_id = Some("id".into());
        Some(Membership {
            cluster_name: names[0].into(),
            cluster_id,
            members: set(members),
            all_names: set(names),
        })
    }

    fn amqp(name: &str) -> Option<AmqpAnswer> {
        Some(AmqpAnswer {
            address: "Q".into(),
            cluster_name: name.into(),
        })
    }

    #[test]
    fn any_two_ways_with_different_names_conflict() {
        let same = Answers {
            node: node(&["eu"], &["r@a"]),
            api: api("eu", &["r@a"]),
            amqp: amqp("eu"),
        };
        assert_eq!(same.conflict(Some("eu")), None);
        for mixed in [
            Answers {
                api: api("lab", &["r@a"]),
                ..same.clone()
            },
            Answers {
                amqp: amqp("lab"),
                ..same.clone()
            },
            Answers {
                amqp: amqp("lab"),
                api: None,
                ..same.clone()
            },
            Answers {
                amqp: amqp("lab"),
                node: None,
                ..same.clone()
            },
        ] {
            let why = mixed.conflict(None).unwrap();
            assert!(why.contains("\"eu\"") && why.contains("\"lab\""), "{why}");
        }
    }

    #[test]
    fn a_connections_configured_name_must_be_the_clusters() {
        let alone = Answers {
            amqp: amqp("lab"),
            ..Answers::default()
        };
        assert_eq!(alone.conflict(None), None);
        assert!(
            alone
                .conflict(Some("eu"))
                .unwrap()
                .contains("`cluster_name`")
        );
        assert_eq!(Answers::default().conflict(Some("eu")), None);
    }

    #[test]
    fn an_id_or_a_member_tells_two_clusters_of_one_name_apart() {
        let with = |api| {
            Answers {
                node: node(&["eu"], &["r@a"]),
                api,
                amqp: None,
            }
            .conflict(None)
        };
        let identified = |id: &str| {
            api("eu", &["r@a"]).map(|api| ApiAnswer {
                cluster_id: Some(id.into()),
                ..api
            })
        };
        assert_eq!(with(identified("id")), None);
        assert_eq!(with(api("eu", &[])), None);
        assert!(with(identified("other")).unwrap().contains("both called"));
        assert!(with(api("eu", &["r@b"])).unwrap().contains("both called"));
    }

    #[test]
    fn the_members_of_a_cluster_without_a_name_do_not_conflict() {
        let agree = |api, name| {
            Answers {
                node: None,
                api,
                amqp: amqp(name),
            }
            .conflict(None)
            .is_none()
        };
        let spread = api("rabbit@a.eu", &["rabbit@a", "rabbit@b"]);
        assert!(agree(spread.clone(), "rabbit@b.eu"));
        assert!(!agree(spread.clone(), "rabbit@c.eu"));
        assert!(!agree(spread, "rabbit@a.us"));
        assert!(!agree(
            api("rabbit@a.eu", &["rabbit@a.eu", "rabbit@b.eu"]),
            "rabbit@b.us"
        ));
        assert!(!agree(api("eu", &["rabbit@a", "rabbit@b"]), "rabbit@b"));
        assert!(!agree(api("rabbit@a", &[]), "rabbit@b"));

        let on_one_machine = api("r1@vm", &["r1@localhost", "r2@localhost"]);
        assert!(agree(on_one_machine.clone(), "r2@vm"));
        assert!(!agree(on_one_machine, "r3@vm"));

        let asked = node(&["r@a", "r@b"], &["r@10.0.0.1", "r@10.0.0.2"]);
        assert_eq!(
            Answers {
                node: asked,
                api: api("r@b", &[]),
                amqp: amqp("r@a")
            }
            .conflict(None),
            None
        );
    }
}
