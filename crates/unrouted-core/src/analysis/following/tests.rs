//! Feeds [`Following`] the pages of two made-up nodes, `a` and `b`.

use super::*;
use crate::model::changes::{Missed, Reason};
use crate::read::live::fake_cluster::{page, printed_list};

const INTERNAL: &str = "rmq-internal";

/// Both nodes are followed from the time 1000.
struct Cluster {
    following: Following,
    now: i64,
    /// How far the clock of `b` is ahead.
    skew: i64,
    peers: [&'static str; 2],
}

impl Cluster {
    fn new() -> Self {
        let mut cluster = Self {
            following: Following::new(None, 0),
            now: 1000,
            skew: 0,
            peers: ["[a,b]"; 2],
        };
        cluster.send("a", "members", "[a,b]");
        cluster.round(&[], &[]);
        cluster
    }

    fn send(&mut self, node: &str, tag: &str, body: &str) {
        let now = Moment::new(self.now, self.now);
        self.following.accept(&page(node, tag, body), now).unwrap();
    }

    /// The node's page about the last 500 ms.
    fn report(&mut self, node: &str, events: &[String], dropped: u64) {
        let steady = self.now;
        let (sent, peers) = match node {
            "a" => (steady, self.peers[0]),
            _ => (steady + self.skew, self.peers[1]),
        };
        let from = sent - 500;
        let events = printed_list(events);
        let body = format!(
            "#{{events => {events}, dropped => {dropped}, from => {from}, until => {sent}, \
             sent => {sent}, steady => {steady}, peers => {peers}}}"
        );
        self.send(node, "events", &body);
    }

    fn round(&mut self, on_a: &[String], on_b: &[String]) -> News {
        self.now += 500;
        self.report("a", on_a, 0);
        self.report("b", on_b, 0);
        self.following.news(self.now)
    }

    fn sentences(&mut self, on_a: &[String], on_b: &[String]) -> Vec<String> {
        let mut changes = self.round(on_a, on_b).changes;
        changes.extend(self.round(&[], &[]).changes);
        changes.iter().map(Change::to_string).collect()
    }

    /// Lets rounds pass in which only these nodes report, and returns the missed spans.
    fn missed_in(&mut self, rounds: usize, nodes: &[&str]) -> Vec<Missed> {
        let mut missed = Vec::new();
        for _ in 0..rounds {
            self.now += 500;
            for node in nodes {
                self.report(node, &[], 0);
            }
            missed.extend(self.following.news(self.now).missed);
        }
        missed
    }
}

fn event(kind: &str, time: i64, user: &str, fields: &str) -> String {
    format!(
        r#"[{{event,<<"{kind}">>}},{{timestamp_in_ms,{time}}},{{vhost,<<"/">>}},
            {{user_who_performed_action,<<"{user}">>}},{fields}]"#
    )
}

fn binding(kind: &str, time: i64, user: &str, arguments: &str) -> String {
    let fields = format!(
        r#"{{source_name,<<"x">>}},{{destination_name,<<"q">>}},{{destination_kind,<<"queue">>}},
           {{routing_key,<<"k">>}},{{arguments,[{arguments}]}}"#
    );
    event(&format!("binding.{kind}"), time, user, &fields)
}

fn queue_created(time: i64, auto_delete: bool, exclusive: bool) -> String {
    let fields = format!(
        r#"{{name,<<"q">>}},{{durable,false}},{{auto_delete,{auto_delete}}},
           {{exclusive,{exclusive}}},{{arguments,[]}}"#
    );
    event("queue.created", time, "app", &fields)
}

fn queue_deleted(time: i64, user: &str) -> String {
    event("queue.deleted", time, user, r#"{name,<<"q">>}"#)
}

fn reasons(missed: &[Missed]) -> Vec<(Interruption, bool)> {
    let reason = |missed: &Missed| (missed.why, missed.until_ms.is_some());
    missed.iter().map(reason).collect()
}

#[test]
fn changes_come_in_order_of_our_clock_whatever_a_nodes_clock_says() {
    let mut cluster = Cluster::new();
    cluster.skew = 3_600_000;
    let on_a = [binding("created", 1700, "second", "")];
    let on_b = [binding("deleted", 3_601_600, "first", "")];
    let news = cluster.round(&on_a, &on_b);
    let times: Vec<i64> = news.changes.iter().map(|change| change.time_ms).collect();
    assert_eq!(times, [1600, 1700]);
    assert_eq!(news.followed, [Followed::new(1000, 1800)]);
}

#[test]
fn a_page_that_is_late_does_not_move_its_changes() {
    let mut clock = NodeClock::default();
    let mut correct =
        |sent, arrived| clock.correction(Moment::new(sent, sent), Moment::new(arrived, arrived));
    assert_eq!(correct(1000, 1010), 0);
    assert_eq!(correct(1500, 60_000), 0);
}

#[test]
fn arguments_keep_their_types_and_unreadable_ones_are_marked() {
    let typed = binding("created", 1600, "app", r#"<<"{<<\"n\">>,short,3}">>"#);
    let broken = binding("deleted", 1601, "app", r#"<<"{<<">>"#);
    let changes = Cluster::new().round(&[typed, broken], &[]).changes;
    let Object::Binding { binding, .. } = &changes[0].object else {
        panic!("{changes:?}");
    };
    assert_eq!(binding.arguments.get("n"), Some(&Value::Short(3)));
    assert!(!changes[0].lacks_detail);
    assert!(changes[1].lacks_detail);
}

#[test]
fn a_second_bind_is_left_out_only_while_nothing_was_missed() {
    let mut cluster = Cluster::new();
    let bind = |time| [binding("created", time, "app", "")];
    assert_eq!(cluster.sentences(&bind(1600), &bind(1700)).len(), 1);
    cluster.send("b", "ended", "{overflow,7}");
    assert_eq!(cluster.sentences(&bind(2600), &[]).len(), 1);
}

#[test]
fn a_queue_gets_every_reason_that_fits_and_none_without_evidence() {
    let reasons_after = |created: Option<String>| {
        let vhost = event("vhost.created", 1590, "admin", r#"{name,<<"/">>}"#);
        let mut events = vec![vhost, queue_deleted(1700, INTERNAL)];
        events.extend(created);
        let mut news = Cluster::new().round(&events, &[]);
        news.changes.pop().unwrap().reasons
    };
    let both = reasons_after(Some(queue_created(1600, true, true)));
    assert_eq!(both, [Reason::OwnerLeft, Reason::AutoDelete]);
    let one = reasons_after(Some(queue_created(1600, true, false)));
    assert_eq!(one, [Reason::AutoDelete]);
    assert_eq!(reasons_after(Some(queue_created(1600, false, false))), []);
    assert_eq!(reasons_after(None), []);
}

#[test]
fn nobody_is_said_to_have_deleted_an_exchange_that_may_have_gone_by_itself() {
    let sentences = |auto_delete: bool, user: &str| {
        let fields = format!(
            r#"{{name,<<"x">>}},{{type,<<"topic">>}},{{auto_delete,{auto_delete}}},
               {{arguments,[]}}"#
        );
        let events = [
            event("exchange.created", 1600, "app", &fields),
            event("exchange.deleted", 1700, user, r#"{name,<<"x">>}"#),
            binding("deleted", 1701, user, ""),
        ];
        Cluster::new().sentences(&events, &[]).split_off(1)
    };
    let removed = r#"binding "k" -> queue "q" of exchange "x" was removed by user "ana""#;
    let deleted = r#"exchange "x" was deleted by user "ana""#;
    let with_exchange = format!("{removed}, because its exchange was deleted");
    assert_eq!(sentences(false, "ana"), [deleted, &with_exchange]);
    let either =
        format!("{deleted}, either directly or by removing its last binding (auto-delete)");
    assert_eq!(sentences(true, "ana"), [&either, removed]);
    assert_eq!(
        sentences(true, INTERNAL)[0],
        r#"exchange "x" was deleted, because it lost its last binding (auto-delete)"#
    );
}

#[test]
fn a_cleared_permission_is_no_deleted_vhost() {
    let mut cluster = Cluster::new();
    let cleared = event("permission.deleted", 1600, "admin", r#"{user,<<"app">>}"#);
    let mut news = cluster.round(&[cleared, queue_deleted(1601, "admin")], &[]);
    for _ in 0..30 {
        if !news.changes.is_empty() {
            break;
        }
        // No span may claim the time of a change that is still held back.
        assert!(news.followed.iter().all(|span| span.until_ms < 1601));
        news = cluster.round(&[], &[]);
    }
    assert_eq!(news.changes[0].reasons, [Reason::Deleted]);
}

#[test]
fn a_users_name_stays_text() {
    let sentences = Cluster::new().sentences(&[queue_deleted(1600, r"\e[2J")], &[]);
    assert_eq!(sentences.len(), 1);
    assert!(!sentences[0].contains('\x1b'));
}

#[test]
fn an_overflow_ends_the_span_and_says_how_many_events_were_dropped() {
    let mut cluster = Cluster::new();
    cluster.now += 500;
    cluster.report("a", &[], 0);
    cluster.report("b", &[], 42);
    let news = cluster.following.news(cluster.now);
    assert_eq!(news.followed, []);
    assert_eq!(reasons(&news.missed), [(Interruption::Overflow, false)]);

    let news = cluster.round(&[], &[]);
    let missed = &news.missed[0];
    assert_eq!((missed.from_ms, missed.until_ms), (1500, Some(2000)));
    assert_eq!(missed.dropped, 42);
    assert_eq!(news.followed, [Followed::new(2000, 2300)]);
}

#[test]
fn changes_that_nobody_takes_are_bounded() {
    let mut following = Cluster::new().following;
    let text = |field: &str, text: &str| (field.into(), Value::text(text));
    let headers = Table::from(vec![text("name", "q"), text("vhost", "/")]);
    let accept = |_: &usize| following.accept_message(b"queue.deleted", &headers, 1600);
    assert_eq!((0..100_005).filter(accept).count(), 100_000);
    let news = following.finish();
    assert_eq!(news.changes[0].action, Action::Deleted);
    assert_eq!(reasons(&news.missed), [(Interruption::Overflow, false); 2]);
}

#[test]
fn a_silent_node_is_missed_until_it_reports_again() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.missed_in(20, &["a", "b"]), []);
    let missed = cluster.missed_in(20, &["a"]);
    assert_eq!(reasons(&missed), [(Interruption::Silent, false)]);
    let missed = cluster.missed_in(1, &["a", "b"]);
    assert_eq!(reasons(&missed), [(Interruption::Silent, true)]);
}

#[test]
fn a_partition_is_missed_although_both_sides_answer() {
    let mut cluster = Cluster::new();
    cluster.peers = ["[a]", "[b]"];
    let missed = cluster.missed_in(20, &["a", "b"]);
    assert_eq!(reasons(&missed), [(Interruption::Partition, false)]);
    assert_eq!(missed[0].from_ms, 1500);
    assert_eq!(cluster.round(&[], &[]).followed, []);
    cluster.peers = ["[a,b]"; 2];
    assert_eq!(cluster.round(&[], &[]).followed.len(), 1);
}

#[test]
fn a_node_that_joins_ends_the_span_until_it_is_followed() {
    let mut cluster = Cluster::new();
    cluster.send("a", "members", "[a,b,c]");
    let news = cluster.round(&[], &[]);
    assert_eq!(reasons(&news.missed), [(Interruption::Joined, false)]);
    assert_eq!(news.followed, []);
}
