//! The gate's own rules. Every address is one that refuses connections, or a stand-in on a port of the test's own.

use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use super::*;
use crate::{Api, Tls};

/// A journal, and a port that is ours and on which nothing listens.
struct Bench {
    folder: TempDir,
    closed: TcpSocket,
}

impl Bench {
    fn new() -> Self {
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            folder: tempfile::tempdir().unwrap(),
            closed,
        }
    }

    fn away(&self) -> String {
        format!("http://{}", self.closed.local_addr().unwrap())
    }

    fn journal(&self) -> Journal {
        Journal::open(&self.folder.path().join("journal")).unwrap()
    }

    fn gate(&self, url: &str, guards: Vec<Guard>, reason: Option<&str>) -> Gate {
        let broker = Broker::new(None, Some(api(url)), None, Duration::from_secs(60));
        let author = Author {
            actor: "oncall".into(),
            reason: reason.map(String::from),
        };
        Gate::new(broker, guards, None, self.journal(), author)
    }

    fn recorded(&self) -> Vec<String> {
        let entries = self.journal().entries(&Selection::default()).unwrap();
        entries
            .iter()
            .map(|entry| format!("{} {}", entry.action, entry.outcome))
            .collect()
    }

    /// From now on the journal can be read and takes no entry, as on a full disk.
    fn fill_journal(&self) {
        let trigger = "CREATE TRIGGER no_room BEFORE INSERT ON entries BEGIN SELECT RAISE(FAIL, 'disk full'); END";
        rusqlite::Connection::open(self.folder.path().join("journal"))
            .unwrap()
            .execute_batch(trigger)
            .unwrap();
    }
}

fn api(url: &str) -> Api {
    Api::new(url, Tls::default(), |_, _| {
        Login::Password("ops".into(), "hunter2".to_owned().into())
    })
    .unwrap()
}

fn guard(url: &str, mode: Mode) -> Guard {
    let identity = Identity::new(&[], Some(&api(url)), None, None);
    Guard {
        connection: "eu".into(),
        environment: Some("live".into()),
        mode,
        frozen: false,
        identity,
    }
}

/// Answers every request with the overview of a cluster whose one node has the usual name.
async fn api_of(cluster: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listeners =
        json!([{"node": "rabbit@localhost", "protocol": "http", "port": address.port()}]);
    let body = json!({"cluster_name": cluster, "node": "rabbit@localhost", "listeners": listeners})
        .to_string();
    let reply = format!(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut socket).lines();
            while lines
                .next_line()
                .await
                .unwrap()
                .is_some_and(|line| !line.is_empty())
            {}
            socket.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    format!("http://{address}")
}

fn intent(action: Action) -> Intent<'static> {
    Intent {
        action,
        vhost: None,
        act: action.name().into(),
    }
}

/// Why the write is refused, if it is.
async fn refusal(mut gate: Gate, action: Action) -> Option<String> {
    match gate.admit(&intent(action)).await {
        Ok(()) => None,
        Err(GateError::Refused(why)) => Some(why),
        Err(GateError::Failed(error)) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_read_only_guard_refuses_without_any_contact_and_is_journalled() {
    let bench = Bench::new();
    let guards = vec![
        guard(&bench.away(), Mode::Open),
        guard(&bench.away(), Mode::ReadOnly),
    ];
    let why = refusal(
        bench.gate(&bench.away(), guards, Some("urgent")),
        Action::Publish,
    )
    .await;
    assert!(why.unwrap().contains("read-only environment \"live\""));
    assert_eq!(bench.recorded(), ["publish refused"]);
}

#[tokio::test]
async fn another_brokers_guard_does_not_apply() {
    let bench = Bench::new();
    let gate = bench.gate(
        &api_of("lab").await,
        vec![guard(&bench.away(), Mode::ReadOnly)],
        None,
    );
    assert_eq!(refusal(gate, Action::Publish).await, None);
}

#[tokio::test]
async fn a_guard_is_found_by_the_name_that_the_broker_tells() {
    let bench = Bench::new();
    let by_name = Guard {
        identity: Identity::new(&[], None, None, Some("eu".into())),
        ..guard(&bench.away(), Mode::ReadOnly)
    };
    assert!(
        refusal(
            bench.gate(&api_of("eu").await, vec![by_name.clone()], None),
            Action::Bind
        )
        .await
        .is_some()
    );
    assert_eq!(
        refusal(
            bench.gate(&api_of("us").await, vec![by_name], None),
            Action::Bind
        )
        .await,
        None
    );
}

#[tokio::test]
async fn a_reason_is_needed_to_take_away_and_for_any_guarded_write() {
    let bench = Bench::new();
    let url = api_of("eu").await;
    for (mode, action, reason, is_refused) in [
        (Mode::Open, Action::Publish, None, false),
        (Mode::Open, Action::Get, None, false),
        (Mode::Open, Action::Take, None, true),
        (Mode::Open, Action::Unbind, None, true),
        (Mode::Open, Action::Repair, Some(" \u{200b}"), true),
        (Mode::Open, Action::DeleteExchange, Some("replaced"), false),
        (Mode::Guarded, Action::Publish, None, true),
        (Mode::Guarded, Action::Publish, Some("a test"), false),
    ] {
        let why = refusal(bench.gate(&url, vec![guard(&url, mode)], reason), action).await;
        assert_eq!(
            why.is_some_and(|why| why.contains("needs a reason")),
            is_refused,
            "{mode:?} {action:?}"
        );
    }
}

#[tokio::test]
async fn a_freeze_holds_until_a_thaw_with_a_reason_also_while_the_broker_is_away() {
    let bench = Bench::new();
    let gate = |reason| bench.gate(&bench.away(), Vec::new(), reason);
    gate(Some("upgrade")).freeze().await.unwrap();
    assert!(
        refusal(gate(Some("urgent")), Action::Repair)
            .await
            .unwrap()
            .contains("\"upgrade\"")
    );
    assert!(matches!(
        gate(None).thaw().await,
        Err(GateError::Refused(_))
    ));
    assert!(gate(Some("done")).thaw().await.unwrap());
    assert!(gate(None).standing().unwrap().allows_writes());
    assert_eq!(
        bench.recorded(),
        [
            "freeze applied",
            "repair refused",
            "thaw refused",
            "thaw applied"
        ]
    );
}

#[tokio::test]
async fn a_thaw_leaves_a_freeze_that_may_be_another_brokers() {
    let bench = Bench::new();
    let production = api_of("production").await;
    let lab = api_of("lab").await;
    let gate = |url| bench.gate(url, Vec::new(), Some("r"));
    gate(&production).freeze().await.unwrap();
    assert!(!gate(&lab).thaw().await.unwrap());
    assert_eq!(refusal(gate(&lab), Action::Publish).await, None);

    let namesake = api_of("production").await;
    assert!(!gate(&namesake).thaw().await.unwrap());
    assert!(refusal(gate(&namesake), Action::Publish).await.is_some());
    let freeze = gate(&production).standing().unwrap().freeze.unwrap();

    assert!(gate(&lab).thaw_entry(freeze.id).await.is_err());
    assert!(refusal(gate(&production), Action::Publish).await.is_some());
    gate(&namesake).thaw_entry(freeze.id).await.unwrap();
    assert_eq!(refusal(gate(&production), Action::Publish).await, None);
}

#[tokio::test]
async fn a_write_that_fails_before_it_begins_is_journalled_once() {
    let bench = Bench::new();
    let mut gate = bench.gate(&bench.away(), Vec::new(), None);
    let failure = gate
        .get(&"/".into(), &"q".into(), GetMode::Requeue, 1)
        .await
        .unwrap_err();
    assert!(matches!(failure, GateError::Failed(_)));
    let refusal = gate
        .get(&"/".into(), &"q".into(), GetMode::Remove, 1)
        .await
        .unwrap_err();
    assert!(matches!(refusal, GateError::Refused(_)));
    assert_eq!(bench.recorded(), ["get failed", "get refused"]);

    let entry = bench
        .journal()
        .entries(&Selection::default())
        .unwrap()
        .remove(0);
    assert!(
        entry.summary.contains("cannot connect") && entry.summary.ends_with("nothing was changed")
    );
    assert_eq!(entry.details, json!({"account": "ops"}));
}

#[tokio::test]
async fn without_a_journal_nothing_is_written_and_a_refusal_still_holds() {
    let bench = Bench::new();
    let mut open = bench.gate(&bench.away(), Vec::new(), None);
    let read_only = bench.gate(
        &bench.away(),
        vec![guard(&bench.away(), Mode::ReadOnly)],
        None,
    );
    bench.fill_journal();

    // Every write takes the id of its entry from `record` before it touches the broker.
    let error = open
        .record(&intent(Action::Bind), "started", "bind", json!({}))
        .unwrap_err();
    assert!(
        error
            .advice()
            .contains("Nothing is written to a broker without the journal")
    );
    assert!(
        open.freeze()
            .await
            .unwrap_err()
            .to_string()
            .contains("disk full")
    );
    let why = refusal(read_only, Action::Bind).await.unwrap();
    assert!(
        why.contains("read-only") && why.contains("disk full"),
        "{why}"
    );
    assert_eq!(bench.recorded(), [""; 0]);
}
