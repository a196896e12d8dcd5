//! `history` and `explain --at` on stored histories, and the step from format 1 to format 2.

use rusqlite::Connection;
use rusqlite::types::Value as Column;
use serde_json::{Value, json};

use crate::support::{Ran, Scratch, Service, Transcript, data, items, read, text, unrouted};

/// A copy of a stored history, which a test may change.
struct StoredHistory {
    scratch: Scratch,
    path: String,
}

impl StoredHistory {
    fn of_format(format: u32) -> Self {
        let scratch = Scratch::new();
        let bytes = std::fs::read(data(&format!("format-{format}/history.sqlite"))).unwrap();
        let path = scratch.write("history.sqlite", bytes);
        Self { scratch, path }
    }

    fn run(&self, line: &str) -> Ran {
        unrouted(line).args(["--history", &self.path]).run()
    }

    fn show(&self, options: &str) -> Ran {
        self.run(&format!("history --since 2026-01-01 {options}"))
            .exits(0)
    }

    fn select(&self, query: &str) -> Vec<Vec<Column>> {
        let file = Connection::open(&self.path).unwrap();
        let mut statement = file.prepare(query).unwrap();
        let columns = statement.column_count();
        let rows = statement.query_map([], |row| (0..columns).map(|i| row.get(i)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    }

    fn format(&self) -> Column {
        self.select("PRAGMA user_version").remove(0).remove(0)
    }
}

const ORDER: &str = "explain --exchange orders --routing-key order.created.eu --queue billing";
/// The broker cannot be read, so the watcher adds no state.
const WATCH: &str = "watch --listen 127.0.0.1:0 --ctl false --retention 100y";

#[test]
fn reading_a_history_of_format_1_leaves_it_as_it_is() {
    let history = StoredHistory::of_format(1);
    let before = std::fs::read(&history.path).unwrap();
    history.show("");
    let answer = history.run(&format!("{ORDER} --at 2026-12-25T09:17:32Z"));
    answer
        .exits(0)
        .says(&["This answer rests on", "2026-12-25T09:17:31Z"]);
    assert!(std::fs::read(&history.path).unwrap() == before);
    assert_eq!(
        std::fs::read_dir(history.scratch.path("")).unwrap().count(),
        1
    );
}

#[test]
fn a_watcher_brings_a_history_to_format_2_with_all_that_it_held() {
    let history = StoredHistory::of_format(1);
    // The watcher adds events of its own, and writes its counts again.
    let queries = [
        "SELECT * FROM events WHERE event ->> 'time' LIKE '2026-12-25T09:%'",
        "SELECT * FROM states",
        "SELECT * FROM drops",
        "SELECT json_array_length(value) FROM memory WHERE name = 'findings'",
    ];
    let before = queries.map(|query| history.select(query));
    assert!(before.iter().all(|rows| !rows.is_empty()));
    let _watcher = Service::start(unrouted(WATCH).args(["--history", &history.path]));
    assert_eq!(history.format(), Column::Integer(2));
    assert!(queries.map(|query| history.select(query)) == before);
    let answer = history.run(&format!("{ORDER} --at 2026-12-25T09:17:42Z"));
    answer
        .exits(1)
        .says(&["was dead on rabbit-0@localhost since"]);
}

#[test]
fn a_history_that_an_older_watcher_is_writing_keeps_its_format() {
    let history = StoredHistory::of_format(1);
    let lock = std::fs::File::create(format!("{}.lock", history.path)).unwrap();
    lock.lock().unwrap();
    history
        .run(WATCH)
        .exits(2)
        .says(&["another `watch` or `serve`"]);
    assert_eq!(history.format(), Column::Integer(1));
}

#[test]
fn events_of_format_1_are_chosen_by_their_fields_and_not_by_their_sentences() {
    let history = StoredHistory::of_format(1);
    let shown = |filter: &str| history.show(&format!("{filter} --format json"));
    let of_queue = shown("--queue billing")
        .says(&["only in its message"])
        .value();
    let events = items(&of_queue["events"]);
    assert!(events.iter().any(|event| event["rule"] == "dead-binding"));
    assert!(events.iter().all(|event| event["destination"] == "billing"));
    assert_eq!(of_queue["drops"], json!([]));

    let of_exchange = shown("--exchange metrics").value();
    assert_eq!(items(&of_exchange["events"]).len(), 2);
    assert_eq!(items(&of_exchange["drops"]).len(), 1);
    let of_both = shown("--exchange metrics --queue billing").value();
    assert_eq!(of_both["events"], json!([]));
}

#[test]
fn every_removal_that_an_event_of_format_1_lists_gets_a_line() {
    let history = StoredHistory::of_format(1);
    let removed = |number| {
        let name = format!("q{number}");
        json!({"vhost": "/", "object": "queue", "change": "removed", "name": name})
    };
    let event = json!({
        "time": "2026-12-25T09:18:00Z", "event": "topology-changed", "vhost": "/",
        "message": "53 changes: queue \"q0\" was removed and 52 more",
        "count": 53, "changes": Vec::from_iter((0..50).map(removed)),
    });
    let insert = "INSERT INTO events (time, event) VALUES (1798190280, ?)";
    let file = Connection::open(&history.path).unwrap();
    file.execute(insert, [event.to_string()]).unwrap();

    let unlisted = "3 other objects were added, changed or removed";
    let all = history
        .show("")
        .says(&["queue \"q49\" was removed", unlisted]);
    assert_eq!(all.stdout.matches(" was removed").count(), 50);
    let one = history
        .show("--queue q7")
        .says(&["queue \"q7\" was removed", unlisted]);
    assert_eq!(one.stdout.lines().count(), 2);
}

#[test]
fn a_history_of_format_2_opens_with_nothing_lost() {
    let history = StoredHistory::of_format(2);
    let stored: Value = serde_json::from_str(&read("format-2/history.json")).unwrap();
    let shown = history.show("--format json").value();
    assert_eq!(shown, stored);

    // The binding of this key was away for one second.
    let mut changes = items(&shown["events"]).iter();
    let removal = changes
        .find(|event| event["routing_key"] == "payment.#")
        .unwrap();
    assert_eq!(removal["user"], "deployer");
    let line = |offset_ms: i64| {
        let time = removal["time_ms"].as_i64().unwrap() + offset_ms;
        json!({"exchange": "orders", "routing_key": "payment.made", "time": time}).to_string()
    };
    let batch = [-1, 0, 900, 1500].map(line).join("\n");
    let run = unrouted("explain --batch - --history").args([&history.path]);
    let answers = run.stdin(batch).json().exits(0).lines();
    let outcomes = Vec::from_iter(answers.iter().map(|answer| text(&answer["outcome"])));
    assert_eq!(outcomes, ["routed", "unroutable", "unroutable", "routed"]);
}

#[test]
fn the_text_of_a_history() {
    let history = StoredHistory::of_format(2);
    let mut transcript = Transcript::default();
    for filter in ["", " --queue billing", " --exchange orders"] {
        let line = format!("history --since 2026-01-01T00:00:00Z{filter}");
        transcript.run_with(&line, |run| run.args(["--history", &history.path]));
    }
    insta::assert_snapshot!(transcript.text());
}

#[test]
fn the_verdict_itself_says_when_only_checks_vouch_for_it() {
    let verdict = |format, line: &str| {
        let answer = StoredHistory::of_format(format).run(line).exits(0);
        answer.stdout.lines().next().unwrap().to_owned()
    };
    let by_checks = verdict(1, &format!("{ORDER} --at 2026-12-25T09:17:32Z"));
    assert!(by_checks.contains("the route is not known"), "{by_checks}");
    let payment = "explain --exchange orders --routing-key payment.made";
    let by_events = verdict(2, &format!("{payment} --at 2026-12-31T06:54:24Z"));
    assert!(!by_events.contains("not known"), "{by_events}");
}

#[test]
fn a_check_that_the_changes_do_not_explain_gives_a_span_with_missed_events() {
    let history = StoredHistory::of_format(2);
    let spans = || {
        let shown = history.show("--format json").value();
        let events = items(&shown["events"]).iter();
        Vec::from_iter(events.filter(|it| it["why"] == "unexplained").cloned())
    };
    assert_eq!(spans().len(), 0);

    // Queue "audit" went while no watcher ran. Now it looks as if one had followed all the time.
    let file = Connection::open(&history.path).unwrap();
    let close_the_gap = "UPDATE followed SET until_ms = (SELECT max(until_ms) FROM followed)";
    file.execute(close_the_gap, []).unwrap();
    let spans = spans();
    assert_eq!(spans.len(), 1, "{spans:?}");
    assert!(text(&spans[0]["message"]).contains("found about queue \"audit\""));
    history
        .show("--queue billing")
        .says(&["were missed between"]);
}
