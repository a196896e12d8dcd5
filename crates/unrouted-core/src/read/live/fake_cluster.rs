//! The pages that nodes would send, written as Erlang prints them. For what a real broker cannot be made to show.

use super::Reading;
use crate::model::snapshot::Snapshot;
use crate::read::term::printed::{Characters, Parser};

pub(crate) const SOURCE: &str = r#"{resource,<<"/">>,exchange,<<"jobs">>}"#;

pub(crate) fn page(node: &str, tag: &str, body: &str) -> Vec<u8> {
    let text = format!("{{{node},{tag},{body}}}");
    Parser::new(&text, 0, Characters::Latin1)
        .term()
        .unwrap()
        .encode()
}

/// A node with the durable direct exchange `jobs` and the durable queue `q`.
#[derive(Clone)]
pub(crate) struct FakeNode {
    pub(crate) name: &'static str,
    /// Each table's name and rows.
    pub(crate) tables: Vec<(&'static str, Vec<String>)>,
    pub(crate) peers: &'static str,
    pub(crate) queues: Vec<&'static str>,
}

/// A binding of `jobs`: its key, its queue, and its arguments as printed.
pub(crate) type Row<'r> = (&'r str, &'r str, &'r str);

fn queue(name: &str) -> String {
    format!(r#"{{resource,<<"/">>,queue,<<"{name}">>}}"#)
}

fn routes(rows: &[Row<'_>]) -> Vec<String> {
    let route = |(key, to, arguments): &Row<'_>| {
        format!(
            r#"{{route,{{binding,{SOURCE},<<"{key}">>,{},{arguments}}},const}}"#,
            queue(to)
        )
    };
    rows.iter().map(route).collect()
}

fn index(rows: &[Row<'_>]) -> Vec<String> {
    let route = |(key, to, arguments): &Row<'_>| {
        format!(
            r#"{{index_route,{{{SOURCE},<<"{key}">>}},{},{arguments}}}"#,
            queue(to)
        )
    };
    rows.iter().map(route).collect()
}

impl FakeNode {
    pub(crate) fn mnesia(listed: &[Row<'_>], routed: &[Row<'_>]) -> Self {
        Self::with(vec![
            ("rabbit_route", routes(listed)),
            ("rabbit_durable_route", routes(listed)),
            ("rabbit_index_route", index(routed)),
        ])
    }

    /// As in 4.1, whose index keeps no arguments.
    pub(crate) fn khepri(listed: &[Row<'_>], routed: &[Row<'_>]) -> Self {
        Self::with(vec![
            ("rabbit_khepri_binding", routes(listed)),
            ("rabbit_khepri_index_route", index(routed)),
        ])
    }

    fn with(tables: Vec<(&'static str, Vec<String>)>) -> Self {
        Self {
            name: "a",
            tables,
            peers: "[a,b]",
            queues: vec!["q"],
        }
    }

    fn pages(&self) -> Vec<Vec<u8>> {
        let queue_row = |name: &&str| {
            format!(
                "{{{},true,false,false,[],a,undefined,live,rabbit_classic_queue,[]}}",
                queue(name)
            )
        };
        let state = format!(
            "#{{peers => {},partitions => [],needs_majority => false,alarms => []}}",
            self.peers
        );
        let mut pages = vec![
            (
                "node",
                r#"#{version => "4.1.3",indexed => true,rows => 1}"#.to_owned(),
            ),
            ("cluster_state", state),
            ("vhosts", r#"[<<"/">>]"#.to_owned()),
            (
                "exchanges",
                format!("[{{{SOURCE},direct,true,false,false,[],undefined}}]"),
            ),
            (
                "queues",
                format!(
                    "[{}]",
                    self.queues
                        .iter()
                        .map(queue_row)
                        .collect::<Vec<_>>()
                        .join(",")
                ),
            ),
        ];
        pages.extend(
            self.tables
                .iter()
                .map(|(table, rows)| ("rows", format!("{{{table},[{}]}}", rows.join(",")))),
        );
        pages.push(("done", "ok".to_owned()));
        pages
            .iter()
            .map(|(tag, body)| page(self.name, tag, body))
            .collect()
    }
}

/// One read of these nodes. A member in `down` does not answer.
pub(crate) fn read(nodes: &[FakeNode], down: &[&str]) -> Snapshot {
    let members: Vec<&str> = nodes
        .iter()
        .map(|node| node.name)
        .chain(down.iter().copied())
        .collect();
    let mut pages = vec![page("a", "members", &format!("[{}]", members.join(",")))];
    pages.extend(nodes.iter().flat_map(FakeNode::pages));
    pages.extend(down.iter().map(|node| page(node, "failed", "down")));
    pages.push(page("a", "finished", "ok"));
    let mut reading = Reading::default();
    for page in pages {
        reading.accept(&page).unwrap();
    }
    reading.finish("2026-01-01T00:00:00Z".into()).unwrap()
}
