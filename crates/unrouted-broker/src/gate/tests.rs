//! The gate's own rules. Each address is a port of the test's own: a closed one, or a stand-in.
//!
//! A *guard* is what the config file allows for one of its connections. A *freeze* is a journal
//! entry that stops all writes to a broker until it is thawed.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::*;
use crate::error::ErrorKind;
use crate::journal::{Entry, Selection};
use crate::tls::Tls;

/// A journal that all gates of a test share, and a port on which nothing listens.
struct GateFixture {
    folder: TempDir,
    closed_port: TcpSocket,
}

impl GateFixture {
    fn new() -> Self {
        let closed_port = TcpSocket::new_v4().unwrap();
        closed_port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self {
            folder: tempfile::tempdir().unwrap(),
            closed_port,
        }
    }

    /// The URL of a broker that is down.
    fn down_url(&self) -> String {
        format!("http://{}", self.closed_port.local_addr().unwrap())
    }

    fn journal_path(&self) -> PathBuf {
        self.folder.path().join("journal")
    }

    fn gate(&self, url: &str, guards: &[Guard], reason: Option<&str>) -> Gate {
        let broker = Broker::new(None, Some(api(url)), None, Duration::from_secs(60));
        let journal = Journal::open(&self.journal_path()).unwrap();
        let author = Author {
            actor: "oncall".into(),
            reason: reason.map(String::from),
        };
        Gate::new(broker, guards.to_vec(), None, journal, author)
    }

    fn entries(&self) -> Vec<Entry> {
        let journal = Journal::open(&self.journal_path()).unwrap();
        journal.entries(&Selection::default()).unwrap()
    }

    /// The action and the outcome of each entry, such as "publish refused".
    fn recorded(&self) -> Vec<String> {
        self.entries()
            .iter()
            .map(|entry| format!("{} {}", entry.action, entry.outcome))
            .collect()
    }

    /// From now on the journal can be read but takes no entry, as on a full disk.
    fn fill_disk(&self) {
        let trigger = "CREATE TRIGGER no_room BEFORE INSERT ON entries
            BEGIN SELECT RAISE(FAIL, 'disk full'); END";
        let database = rusqlite::Connection::open(self.journal_path()).unwrap();
        database.execute_batch(trigger).unwrap();
    }
}

fn api(url: &str) -> Api {
    let login = Login::Password("ops".into(), "hunter2".to_owned().into());
    Api::new(url, Tls::default(), |_, _| login).unwrap()
}

/// The guard of connection "eu" in environment "live".
fn guard(url: &str, mode: Mode) -> Guard {
    Guard {
        connection: "eu".into(),
        environment: Some("live".into()),
        mode,
        frozen: false,
        identity: Identity::new(&[], Some(&api(url)), None, None),
    }
}

/// Starts a stand-in for an API, and returns its URL. It answers every request with the overview
/// of a cluster whose only node has the usual name.
async fn start_api(cluster_name: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let overview = json!({
        "cluster_name": cluster_name,
        "node": "rabbit@localhost",
        "listeners": [{"node": "rabbit@localhost", "protocol": "http", "port": address.port()}],
    });
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            answer_request(socket, &overview.to_string()).await;
        }
    });
    format!("http://{address}")
}

async fn answer_request(mut socket: TcpStream, body: &str) {
    let mut request = BufReader::new(&mut socket).lines();
    while let Some(line) = request.next_line().await.unwrap() {
        if line.is_empty() {
            break;
        }
    }
    let length = body.len();
    let reply =
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}");
    socket.write_all(reply.as_bytes()).await.unwrap();
}

fn intent(action: Action) -> Intent {
    Intent::new(action, None, action.name())
}

/// Why the gate refuses the action, or `None` if it allows it.
async fn refusal(mut gate: Gate, action: Action) -> Option<String> {
    match gate.admit(&intent(action)).await {
        Ok(()) => None,
        Err(GateError::Refused(why)) => Some(why),
        Err(GateError::Failed(error)) => panic!("{error}"),
    }
}

#[tokio::test]
async fn a_read_only_guard_refuses_without_any_contact_and_is_recorded() {
    let fixture = GateFixture::new();
    let url = fixture.down_url();
    // Both guards match, and the stricter one wins. The broker is down, so any contact would give a
    // failure and not a refusal.
    let guards = [guard(&url, Mode::Open), guard(&url, Mode::ReadOnly)];
    let gate = fixture.gate(&url, &guards, Some("urgent"));
    let why = refusal(gate, Action::Publish).await.unwrap();
    assert!(why.contains("read-only environment \"live\""), "{why}");
    assert_eq!(fixture.recorded(), ["publish refused"]);
}

#[tokio::test]
async fn another_brokers_guard_does_not_apply() {
    let fixture = GateFixture::new();
    // The guard is for a different port of this machine, which makes it a different broker.
    let guards = [guard(&fixture.down_url(), Mode::ReadOnly)];
    let gate = fixture.gate(&start_api("lab").await, &guards, None);
    assert_eq!(refusal(gate, Action::Publish).await, None);
}

#[tokio::test]
async fn a_guard_is_found_by_the_cluster_name_that_the_broker_gives() {
    let fixture = GateFixture::new();
    let guards = [Guard {
        identity: Identity::new(&[], None, None, Some("eu".into())),
        ..guard(&fixture.down_url(), Mode::ReadOnly)
    }];
    let eu = fixture.gate(&start_api("eu").await, &guards, None);
    assert!(refusal(eu, Action::Bind).await.is_some());
    let us = fixture.gate(&start_api("us").await, &guards, None);
    assert_eq!(refusal(us, Action::Bind).await, None);
}

#[tokio::test]
async fn a_reason_is_needed_to_remove_something_and_for_any_guarded_write() {
    let fixture = GateFixture::new();
    let url = start_api("eu").await;
    for (mode, action, reason, is_refused) in [
        (Mode::Open, Action::Publish, None, false),
        (Mode::Open, Action::Get, None, false),
        (Mode::Open, Action::Take, None, true),
        (Mode::Open, Action::Unbind, None, true),
        // A space and a zero-width space are no reason.
        (Mode::Open, Action::Repair, Some(" \u{200b}"), true),
        (Mode::Open, Action::DeleteExchange, Some("replaced"), false),
        (Mode::Guarded, Action::Publish, None, true),
        (Mode::Guarded, Action::Publish, Some("a test"), false),
    ] {
        let gate = fixture.gate(&url, &[guard(&url, mode)], reason);
        let why = refusal(gate, action).await.unwrap_or_default();
        assert_eq!(
            why.contains("needs a reason"),
            is_refused,
            "{mode:?} {action:?}"
        );
    }
}

#[tokio::test]
async fn a_programs_advice_follows_the_kind_of_refusal_and_stays_out_of_the_journal() {
    let fixture = GateFixture::new();
    let url = fixture.down_url();
    let gate = |mode| {
        let gate = fixture.gate(&url, &[guard(&url, mode)], None);
        gate.with_refusal_advice(|kind| match kind {
            RefusalKind::NeedsReason => Some("Fill in the form"),
            _ => None,
        })
    };
    let why = refusal(gate(Mode::Open), Action::Unbind).await.unwrap();
    assert_eq!(why, "unbind always needs a reason. Fill in the form");
    let why = refusal(gate(Mode::ReadOnly), Action::Unbind).await.unwrap();
    assert!(!why.contains("form"), "{why}");
    assert_eq!(
        fixture.entries()[0].summary,
        "unbind: refused, because unbind always needs a reason; nothing was changed"
    );
}

#[tokio::test]
async fn a_freeze_lasts_until_a_thaw_with_a_reason_even_while_the_broker_is_down() {
    let fixture = GateFixture::new();
    let gate = |reason| fixture.gate(&fixture.down_url(), &[], reason);

    gate(Some("upgrade")).freeze().await.unwrap();
    let why = refusal(gate(Some("urgent")), Action::Repair).await.unwrap();
    assert!(why.contains("\"upgrade\""), "{why}");

    let without_reason = gate(None).thaw().await;
    assert!(matches!(without_reason, Err(GateError::Refused(_))));
    assert!(gate(Some("done")).thaw().await.unwrap());
    assert!(gate(None).guard_status().unwrap().allows_writes());
    assert_eq!(
        fixture.recorded(),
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
    let fixture = GateFixture::new();
    let production = start_api("production").await;
    let same_name = start_api("production").await;
    let lab = start_api("lab").await;
    let gate = |url| fixture.gate(url, &[], Some("r"));
    gate(&production).freeze().await.unwrap();

    // The lab is certainly another broker: it is not frozen, and cannot lift the freeze.
    assert!(!gate(&lab).thaw().await.unwrap());
    assert_eq!(refusal(gate(&lab), Action::Publish).await, None);

    // A broker with the same name may be the frozen one: it is frozen, but cannot lift the freeze.
    assert!(!gate(&same_name).thaw().await.unwrap());
    assert!(refusal(gate(&same_name), Action::Publish).await.is_some());

    // Naming the entry lifts the freeze, but only from a broker that it applies to.
    let freeze = gate(&production).guard_status().unwrap().freeze.unwrap();
    assert!(gate(&lab).thaw_entry(freeze.id).await.is_err());
    assert!(refusal(gate(&production), Action::Publish).await.is_some());
    gate(&same_name).thaw_entry(freeze.id).await.unwrap();
    assert_eq!(refusal(gate(&production), Action::Publish).await, None);
}

#[tokio::test]
async fn a_write_that_fails_before_it_begins_is_recorded_once() {
    let fixture = GateFixture::new();
    let mut gate = fixture.gate(&fixture.down_url(), &[], None);
    let vhost = Name::from("/");
    let queue = Name::from("q");

    // This get is allowed, and fails because the broker is down.
    let failed = gate.get(&vhost, &queue, GetMode::Requeue, 1).await;
    assert!(matches!(failed, Err(GateError::Failed(_))));
    // Removing needs a reason, so this one is refused before any contact.
    let refused = gate.get(&vhost, &queue, GetMode::Remove, 1).await;
    assert!(matches!(refused, Err(GateError::Refused(_))));
    assert_eq!(fixture.recorded(), ["get failed", "get refused"]);

    let entry = fixture.entries().remove(0);
    assert!(entry.summary.contains("cannot connect"), "{entry:?}");
    assert!(entry.summary.ends_with("nothing was changed"), "{entry:?}");
    assert_eq!(entry.details, json!({"account": "ops"}));
}

#[tokio::test]
async fn without_a_journal_nothing_is_written_and_a_refusal_still_holds() {
    let fixture = GateFixture::new();
    let url = fixture.down_url();
    let mut open = fixture.gate(&url, &[], None);
    let read_only = fixture.gate(&url, &[guard(&url, Mode::ReadOnly)], None);
    fixture.fill_disk();

    // Every write needs the id of its entry before it changes the broker.
    let error = open
        .record_start(&intent(Action::Bind), json!({}))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Journal);
    let advice = error.advice();
    assert!(advice.contains("Nothing is written to a broker without the journal"));

    let error = open.freeze().await.unwrap_err();
    assert!(error.to_string().contains("disk full"), "{error}");

    let why = refusal(read_only, Action::Bind).await.unwrap();
    assert!(
        why.contains("read-only") && why.contains("disk full"),
        "{why}"
    );
    assert!(fixture.recorded().is_empty());
}
