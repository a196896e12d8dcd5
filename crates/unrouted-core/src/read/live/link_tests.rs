//! The state of links in a cluster of two nodes, `a` and `b`.

use super::LinkReading;
use super::fake_cluster::page;
use crate::model::links::{LinkStatus, Links};

const SHOVEL: &str = r#"[{<<"/">>,<<"shovel">>,<<"s">>,[{<<"src-uri">>,<<"amqp://">>},
    {<<"src-queue">>,<<"q">>},{<<"dest-uri">>,<<"amqp://">>}]}]"#;
const PLUGINS_ON: &str = "#{shovel => true,exchange_federation => true,queue_federation => true}";

fn report(state: &str) -> String {
    format!(r#"[{{{{<<"/">>,<<"s">>}},{state},[econnrefused]}}]"#)
}

/// The links of vhost `/` when the nodes report these states. Without any, `b` is down.
fn links(on_a: &str, on_b: Option<&str>) -> Links {
    let mut pages = vec![
        page("a", "members", "[a,b]"),
        page("a", "link_vhosts", r#"[<<"/">>]"#),
        page("a", "link_parameters", SHOVEL),
    ];
    for (node, states) in [("a", Some(on_a)), ("b", on_b)] {
        match states {
            Some(states) => pages.extend([
                page(node, "link_plugins", PLUGINS_ON),
                page(node, "shovel_states", states),
                page(node, "federation_states", "[]"),
            ]),
            None => pages.push(page(node, "failed", "down")),
        }
    }
    pages.push(page("a", "finished", "ok"));
    let mut reading = LinkReading::default();
    for page in pages {
        reading.accept(&page).unwrap();
    }
    let mut snapshot = reading.finish().unwrap();
    snapshot.vhosts.pop_first().unwrap().1.links
}

fn shovel_status(on_a: &str, on_b: Option<&str>) -> Option<LinkStatus> {
    links(on_a, on_b).shovels.unwrap().remove(0).status
}

#[test]
fn a_shovel_that_runs_on_one_node_runs_whatever_another_remembers() {
    let running = report("running");
    let stopped = report("terminated");
    for (on_a, on_b) in [(&running, &stopped), (&stopped, &running)] {
        assert_eq!(shovel_status(on_a, Some(on_b)), Some(LinkStatus::Running));
    }
    let error = "the connection was refused".into();
    let down = LinkStatus::Down { error };
    assert_eq!(shovel_status("[]", Some(&stopped)), Some(down));
}

#[test]
fn a_link_is_absent_only_if_every_node_has_answered() {
    assert_eq!(shovel_status("[]", Some("[]")), Some(LinkStatus::Absent));
    assert_eq!(shovel_status("[]", None), None);
    assert_eq!(shovel_status("[]", Some("unread")), None);
    assert!(!links("[]", Some("[]")).federation_is_partial);
    assert!(links("[]", None).federation_is_partial);
}
