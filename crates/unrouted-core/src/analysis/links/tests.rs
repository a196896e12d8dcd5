//! What is concluded from states that only a live broker could give.
//!
//! A *look* is one read of the links' states. Tests write each state as a letter: `r`unning,
//! `s`tarting, `d`own, `a`bsent, or `-` for a link that is no longer declared.

use serde_json::json;

use super::LinkLooks;
use crate::analysis::check::check;
use crate::model::links::{FederationLink, LinkStatus};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Extent, Vhost};
use crate::read::import::{Chosen, Importer};

/// The vhost `/` has a shovel from the vhost `other`, and a federated queue.
fn declared() -> Snapshot {
    let shovel = json!({
        "src-uri": "amqp:///other", "src-queue": "secret",
        "dest-uri": "amqp://", "dest-queue": "q",
    });
    let parameter = |component, value| json!({"vhost": "/", "component": component, "name": "link", "value": value});
    let definitions = json!({
        "queues": [{"vhost": "/", "name": "q", "durable": true}],
        "policies": [
            {"vhost": "/", "name": "p", "pattern": "^q$", "definition": {"federation-upstream": "link"}},
        ],
        "parameters": [
            parameter("shovel", shovel),
            parameter("federation-upstream", json!({"uri": "amqp://mq.example.com"})),
        ],
    });
    let mut importer = Importer::default();
    let bytes = definitions.to_string().into_bytes();
    importer.add("definitions", bytes, Chosen::ByName).unwrap();
    let mut snapshot = importer.finish(None).unwrap();
    snapshot.taken_at = Some("2026-01-01T00:00:00Z".into());
    snapshot
}

fn status(letter: char) -> LinkStatus {
    match letter {
        'r' => LinkStatus::Running,
        's' => LinkStatus::Starting,
        'd' => LinkStatus::Down {
            error: "refused".into(),
        },
        _ => LinkStatus::Absent,
    }
}

fn vhost(snapshot: &mut Snapshot) -> &mut Vhost {
    snapshot.vhosts.get_mut(&Name::from("/")).unwrap()
}

/// Both links are in this state.
fn look(letter: char) -> Snapshot {
    let mut snapshot = declared();
    let vhost = vhost(&mut snapshot);
    let federation = vhost.links.federation.insert(Vec::new());
    if letter == '-' {
        vhost.links.shovels = Some(Vec::new());
        vhost.queues.clear();
        return snapshot;
    }
    if letter != 'a' {
        federation.push(FederationLink {
            upstream: "link".into(),
            downstream: Destination::queue("q"),
            status: status(letter),
        });
    }
    vhost.links.shovels.as_mut().unwrap()[0].status = Some(status(letter));
    snapshot
}

/// The first look after the others have been taken, and how many looks were asked for. The last
/// letter is repeated.
fn after_looks(letters: &str) -> (Snapshot, usize) {
    let last = letters.chars().last().unwrap();
    let mut letters = letters.chars();
    let mut next_look = || look(letters.next().unwrap_or(last));
    let mut snapshot = next_look();
    let mut looks = LinkLooks::new(&snapshot);
    let mut number = 1;
    while looks.next_pause().is_some() {
        looks.record(&next_look());
        number += 1;
    }
    if looks.needs_topology() {
        looks.record_topology(&next_look());
    }
    looks.finish(&mut snapshot);
    (snapshot, number)
}

/// How many findings and gaps a check has after these looks.
fn findings_and_gaps(letters: &str) -> (usize, usize) {
    let report = check(&after_looks(letters).0, &[]);
    (report.findings.len(), report.gaps.len())
}

#[test]
fn running_links_are_read_twice_and_files_only_once() {
    assert_eq!(after_looks("r").1, 2);
    assert_eq!(LinkLooks::new(&declared()).next_pause(), None);
}

#[test]
fn a_link_that_is_new_or_recovers_is_healthy() {
    for letters in ["r", "sr", "asr", "aaaasr", "dsr"] {
        assert_eq!(findings_and_gaps(letters), (0, 0), "{letters}");
    }
}

#[test]
fn a_link_that_fails_at_each_try_is_down_whichever_state_is_read_first() {
    for letters in [
        "d", "rd", "sd", "drrd", "rdrdrdrd", "ds", "a", "sa", "aasa", "ra",
    ] {
        assert_eq!(findings_and_gaps(letters), (2, 0), "{letters}");
    }
}

#[test]
fn a_link_that_goes_on_starting_is_down_unless_it_runs_at_the_last_look() {
    for letters in ["s", "as", "rs"] {
        assert_eq!(findings_and_gaps(letters), (2, 0), "{letters}");
    }
    assert_eq!(findings_and_gaps("ssssssssr"), (0, 0));
    assert_eq!(findings_and_gaps("sssssssssr"), (0, 1));
}

#[test]
fn a_link_that_is_deleted_meanwhile_is_not_reported() {
    for letters in ["r-", "a-"] {
        assert_eq!(findings_and_gaps(letters), (0, 0), "{letters}");
    }
}

#[test]
fn a_running_link_that_could_not_be_read_again_is_a_gap() {
    let mut snapshot = look('r');
    LinkLooks::new(&snapshot).finish(&mut snapshot);
    assert!(!check(&snapshot, &[]).complete);
}

#[test]
fn a_broken_link_is_gone_only_when_it_is_seen_to_run_or_was_deleted() {
    let findings = check(&look('d'), &[]).findings;
    assert_eq!(findings.len(), 2);
    let mut unread = declared();
    vhost(&mut unread).links = Default::default();
    for finding in findings {
        let shows_it =
            |later: &Snapshot| check(later, &[]).has_looked_for(later, &finding.identity(), &[]);
        assert!(shows_it(&look('r')));
        assert!(shows_it(&look('-')));
        assert!(!shows_it(&look('s')));
        assert!(!shows_it(&declared()));
        assert!(!shows_it(&unread));
    }
}

#[test]
fn a_user_who_may_not_see_the_other_end_learns_nothing_about_it() {
    let findings = check(&look('d'), &[]).findings;
    let of_shovel = findings
        .iter()
        .find(|finding| finding.destination.is_none());
    let finding = of_shovel.unwrap();
    let as_json = |finding| serde_json::to_string(finding).unwrap();
    assert!(as_json(finding.as_seen_by(|_| true)).contains("secret"));
    let restricted = finding.as_seen_by(|vhost| vhost == "/");
    assert!(!as_json(restricted).contains("secret"));
    assert_eq!(restricted.severity, finding.severity);
}

#[test]
fn a_shovel_that_declares_its_queue_after_the_read_is_a_gap_and_no_dead_end() {
    let without_queue = || {
        let mut snapshot = look('r');
        let vhost = vhost(&mut snapshot);
        vhost.queues.clear();
        vhost.known.queues = Extent::Whole;
        snapshot
    };
    for (later, expected) in [(look('r'), (0, 1)), (without_queue(), (1, 0))] {
        let mut snapshot = without_queue();
        let mut looks = LinkLooks::new(&snapshot);
        looks.record(&later);
        assert!(looks.needs_topology());
        looks.record_topology(&later);
        looks.finish(&mut snapshot);
        let report = check(&snapshot, &[]);
        assert_eq!((report.findings.len(), report.gaps.len()), expected);
    }
}

#[test]
fn a_link_is_up_or_down_only_if_its_state_is_known() {
    let health = |snapshot: &Snapshot| -> Vec<(&str, bool)> {
        let links = super::health(snapshot).into_iter();
        links.map(|link| (link.kind, link.is_up)).collect()
    };
    assert_eq!(health(&look('r')), [("federation", true), ("shovel", true)]);
    for letter in ['d', 'a'] {
        let both_down = [("federation", false), ("shovel", false)];
        assert_eq!(health(&look(letter)), both_down);
    }
    assert_eq!(health(&look('s')), []);
    assert_eq!(health(&declared()), []);
}
