//! For tests: makes the pages that the nodes of a cluster would send.
//!
//! A page is one message from our Erlang script on a node: a tag and a body. Fake pages give states
//! that a real broker cannot be made to show. They are written as Erlang prints them.

use super::Reading;
use crate::model::snapshot::Snapshot;
use crate::read::term::printed::{Characters, Parser};

/// The exchange that all bindings here start from.
const SOURCE: &str = r#"{resource,<<"/">>,exchange,<<"jobs">>}"#;

/// Encodes one page. `body` is a printed Erlang term.
pub(crate) fn page(node: &str, tag: &str, body: &str) -> Vec<u8> {
    let text = format!("{{{node},{tag},{body}}}");
    Parser::new(&text, 0, Characters::Latin1)
        .term()
        .unwrap()
        .encode()
}

/// An Erlang list of terms that are already printed.
pub(crate) fn printed_list(terms: impl IntoIterator<Item = impl ToString>) -> String {
    let terms: Vec<String> = terms.into_iter().map(|term| term.to_string()).collect();
    format!("[{}]", terms.join(","))
}

/// A node with the durable direct exchange `jobs` and the durable queue `q`.
#[derive(Clone)]
pub(crate) struct FakeNode {
    pub(crate) name: &'static str,
    /// Each table's name, and its rows as printed terms.
    pub(crate) tables: Vec<(&'static str, Vec<String>)>,
    /// The members that the node works with, as a printed list.
    pub(crate) peers: &'static str,
    pub(crate) queues: Vec<&'static str>,
}

/// A binding of `jobs`: its key, its queue, and its arguments as a printed list.
pub(crate) type FakeBinding<'b> = (&'b str, &'b str, &'b str);

fn queue_resource(name: &str) -> String {
    format!(r#"{{resource,<<"/">>,queue,<<"{name}">>}}"#)
}

/// A running, durable classic queue on node `a`, without arguments or a policy. The fields are in
/// the order that `declared::decode_queue` reads.
fn queue_row(name: &str) -> String {
    let queue = queue_resource(name);
    format!("{{{queue},true,false,false,[],a,undefined,live,rabbit_classic_queue,[]}}")
}

fn route_rows(bindings: &[FakeBinding<'_>]) -> Vec<String> {
    let row = |(key, queue, arguments): &FakeBinding<'_>| {
        let queue = queue_resource(queue);
        format!(r#"{{route,{{binding,{SOURCE},<<"{key}">>,{queue},{arguments}}},const}}"#)
    };
    bindings.iter().map(row).collect()
}

fn index_rows(bindings: &[FakeBinding<'_>]) -> Vec<String> {
    let row = |(key, queue, arguments): &FakeBinding<'_>| {
        let queue = queue_resource(queue);
        format!(r#"{{index_route,{{{SOURCE},<<"{key}">>}},{queue},{arguments}}}"#)
    };
    bindings.iter().map(row).collect()
}

impl FakeNode {
    /// A node that lists the bindings in `listed`, and has those in `routed` in its routing table.
    pub(crate) fn mnesia(listed: &[FakeBinding<'_>], routed: &[FakeBinding<'_>]) -> Self {
        Self::with_tables(vec![
            ("rabbit_route", route_rows(listed)),
            ("rabbit_durable_route", route_rows(listed)),
            ("rabbit_index_route", index_rows(routed)),
        ])
    }

    /// As [`Self::mnesia`], but on Khepri in 4.1, whose index keeps no arguments.
    pub(crate) fn khepri(listed: &[FakeBinding<'_>], routed: &[FakeBinding<'_>]) -> Self {
        Self::with_tables(vec![
            ("rabbit_khepri_binding", route_rows(listed)),
            ("rabbit_khepri_index_route", index_rows(routed)),
        ])
    }

    fn with_tables(tables: Vec<(&'static str, Vec<String>)>) -> Self {
        Self {
            name: "a",
            tables,
            peers: "[a,b]",
            queues: vec!["q"],
        }
    }

    fn pages(&self) -> Vec<Vec<u8>> {
        let state = format!(
            "#{{peers => {},partitions => [],needs_majority => false,alarms => []}}",
            self.peers
        );
        // After the type come durable, auto-delete, internal, the arguments and the policy.
        let exchanges = format!("[{{{SOURCE},direct,true,false,false,[],undefined}}]");
        let queues = printed_list(self.queues.iter().map(|name| queue_row(name)));
        let mut pages = vec![
            page(
                self.name,
                "node",
                r#"#{version => "4.1.3",indexed => true,rows => 1}"#,
            ),
            page(self.name, "cluster_state", &state),
            page(self.name, "vhosts", r#"[<<"/">>]"#),
            page(self.name, "exchanges", &exchanges),
            page(self.name, "queues", &queues),
        ];
        for (table, rows) in &self.tables {
            let rows = printed_list(rows);
            pages.push(page(self.name, "rows", &format!("{{{table},{rows}}}")));
        }
        pages.push(page(self.name, "done", "ok"));
        pages
    }
}

/// One read of these nodes through node `a`. The members in `down` do not answer.
pub(crate) fn read(nodes: &[FakeNode], down: &[&str]) -> Snapshot {
    let mut members: Vec<&str> = nodes.iter().map(|node| node.name).collect();
    members.extend(down);

    let mut pages = vec![page("a", "members", &printed_list(members))];
    pages.extend(nodes.iter().flat_map(FakeNode::pages));
    pages.extend(down.iter().map(|node| page(node, "failed", "down")));
    pages.push(page("a", "finished", "ok"));

    let mut reading = Reading::default();
    for page in pages {
        reading.accept(&page).unwrap();
    }
    reading.finish("2026-01-01T00:00:00Z".into()).unwrap()
}
