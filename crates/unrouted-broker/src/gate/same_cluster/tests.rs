//! Which answers of the node, the API and AMQP count as one cluster.

use super::*;

fn set(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| name.to_string()).collect()
}

/// The first member is the node that answers.
fn api(cluster_name: &str, members: &[&str]) -> ApiClaim {
    ApiClaim {
        address: "api.example".into(),
        cluster_name: cluster_name.into(),
        cluster_id: None,
        node: members.first().map(|node| node.to_string()),
        members: set(members),
    }
}

/// The first of `cluster_names` is what the contacted node calls the cluster.
fn node(cluster_names: &[&str], members: &[&str]) -> Membership {
    Membership {
        cluster_name: cluster_names[0].into(),
        cluster_id: Some("id".into()),
        members: set(members),
        all_names: set(cluster_names),
    }
}

fn amqp(cluster_name: &str) -> AmqpClaim {
    AmqpClaim {
        address: "amqp.example".into(),
        cluster_name: cluster_name.into(),
    }
}

#[test]
fn any_two_addresses_with_different_cluster_names_conflict() {
    let same = ClusterClaims {
        node: Some(node(&["eu"], &["r@a"])),
        api: Some(api("eu", &["r@a"])),
        amqp: Some(amqp("eu")),
    };
    assert_eq!(same.conflict(Some("eu")), None);

    let other_api = ClusterClaims {
        api: Some(api("lab", &["r@a"])),
        ..same.clone()
    };
    let other_amqp = ClusterClaims {
        amqp: Some(amqp("lab")),
        ..same
    };
    let without_api = ClusterClaims {
        api: None,
        ..other_amqp.clone()
    };
    let without_node = ClusterClaims {
        node: None,
        ..other_amqp.clone()
    };
    for claims in [other_api, other_amqp, without_api, without_node] {
        let why = claims.conflict(None).unwrap();
        assert!(why.contains("\"eu\"") && why.contains("\"lab\""), "{why}");
    }
}

#[test]
fn the_configured_name_must_be_the_clusters_name() {
    let only_amqp = ClusterClaims {
        amqp: Some(amqp("lab")),
        ..ClusterClaims::default()
    };
    assert_eq!(only_amqp.conflict(None), None);
    let why = only_amqp.conflict(Some("eu")).unwrap();
    assert!(why.contains("`cluster_name`"), "{why}");
    // No address has answered, so there is nothing to conflict with.
    assert_eq!(ClusterClaims::default().conflict(Some("eu")), None);
}

#[test]
fn an_id_or_a_member_tells_two_clusters_of_one_name_apart() {
    let conflict_with = |api| {
        let claims = ClusterClaims {
            node: Some(node(&["eu"], &["r@a"])),
            api: Some(api),
            amqp: None,
        };
        claims.conflict(None)
    };
    let api_with_id = |id: &str| ApiClaim {
        cluster_id: Some(id.into()),
        ..api("eu", &["r@a"])
    };

    // The node's cluster has the id "id". An API that shows no id and no node cannot contradict it.
    assert_eq!(conflict_with(api_with_id("id")), None);
    assert_eq!(conflict_with(api("eu", &[])), None);
    for other_cluster in [api_with_id("other"), api("eu", &["r@b"])] {
        let why = conflict_with(other_cluster).unwrap();
        assert!(why.contains("both called"), "{why}");
    }
}

#[test]
fn the_members_of_a_cluster_without_a_name_do_not_conflict() {
    let agrees = |api: &ApiClaim, name_over_amqp| {
        let claims = ClusterClaims {
            node: None,
            api: Some(api.clone()),
            amqp: Some(amqp(name_over_amqp)),
        };
        claims.conflict(None).is_none()
    };

    // The API's node is on machine `a.eu`. A member's name may lack the domain. But `c` is no
    // member, and `a.us` is not the machine of member `a`.
    let short_names = api("rabbit@a.eu", &["rabbit@a", "rabbit@b"]);
    assert!(agrees(&short_names, "rabbit@b.eu"));
    assert!(!agrees(&short_names, "rabbit@c.eu"));
    assert!(!agrees(&short_names, "rabbit@a.us"));

    // If the member's name has a domain, the domain must agree.
    let long_names = api("rabbit@a.eu", &["rabbit@a.eu", "rabbit@b.eu"]);
    assert!(!agrees(&long_names, "rabbit@b.us"));

    // A cluster that was given a name is never called after a member.
    let named = api("eu", &["rabbit@a", "rabbit@b"]);
    assert!(!agrees(&named, "rabbit@b"));

    // Without a list of members, nothing shows that `rabbit@b` is one.
    let members_hidden = api("rabbit@a", &[]);
    assert!(!agrees(&members_hidden, "rabbit@b"));

    // Both members are on `localhost`, which calls itself `vm`. There is no member `r3`.
    let on_one_machine = api("r1@vm", &["r1@localhost", "r2@localhost"]);
    assert!(agrees(&on_one_machine, "r2@vm"));
    assert!(!agrees(&on_one_machine, "r3@vm"));

    // With node access each member tells its name for the cluster, so the hosts need not agree.
    let every_member_asked = ClusterClaims {
        node: Some(node(&["r@a", "r@b"], &["r@10.0.0.1", "r@10.0.0.2"])),
        api: Some(api("r@b", &[])),
        amqp: Some(amqp("r@a")),
    };
    assert_eq!(every_member_asked.conflict(None), None);
}
