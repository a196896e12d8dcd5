//! `losses` without a broker: its table, its options, and the periods in which nothing was counted.

use std::path::Path;
use std::time::SystemTime;

use serde_json::{Value, json};
use unrouted_broker::history::History;
use unrouted_core::losses::Loss;

use crate::support::{Run, Scratch, Transcript, answer_once, data, items, unrouted};

/// A watcher's history, in which times are seconds before the test began.
struct Recording {
    folder: Scratch,
    now: i64,
}

impl Recording {
    /// A watcher has counted these losses ten minutes ago, and has run for an hour until now.
    fn of(losses: &[Value]) -> Self {
        Self::with_spans(losses, &[(3600, 0)])
    }

    fn with_spans(losses: &[Value], counted: &[(i64, i64)]) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
        let folder = Scratch::new();
        let history = History::open(Path::new(&folder.path("history"))).unwrap();
        let losses: Vec<Loss> = serde_json::from_value(json!(losses)).unwrap();
        history.add_losses(now - 600, &losses);
        for (start, end) in counted {
            history.add_counted(now - start, now - end, None, None);
        }
        history.record_noted().unwrap();
        Self { folder, now }
    }

    fn give_to(&self, command: Run) -> Run {
        command.args(["--history", &self.folder.path("history")])
    }

    fn losses(&self, options: &str) -> Run {
        self.give_to(unrouted(&format!("losses {options}")))
    }

    fn time(&self, seconds_ago: i64) -> String {
        let time = jiff::Timestamp::from_second(self.now - seconds_ago);
        time.unwrap().to_string()
    }
}

fn loss(vhost: &str, queue: &str, reason: &str, count: u64) -> Value {
    json!({
        "vhost": vhost, "queue": queue, "reason": reason, "count": count, "basis": "counters",
        "message": "what happened", "advice": "What to do.",
    })
}

fn one_of_each_shape() -> Vec<Value> {
    let mut expired = loss("shop", "cache.prices", "expired", 1200);
    expired["setting"] = json!("message-ttl = 60000 in policy \"cache\"");
    let mut lower_bound = loss("/", "mail", "dead-letter-unroutable", 30);
    lower_bound["at_least"] = json!(true);
    let mut unroutable = loss("shop", "", "unroutable", 7);
    unroutable["exchange"] = unroutable["queue"].take();
    let mut without_place = loss("", "", "rejected", 1);
    without_place["vhost"].take();
    without_place["queue"].take();
    vec![without_place, unroutable, expired, lower_bound]
}

fn queues_in(rows: &Value) -> Vec<&str> {
    let queues = items(rows).iter().filter_map(|row| row["queue"].as_str());
    queues.collect()
}

#[test]
fn the_table_as_users_see_it() {
    let mut transcript = Transcript::default();
    let lossy = Recording::of(&one_of_each_shape());
    for line in [
        "losses --since 30m",
        "losses --since 30m --format json",
        "losses --since 2h --vhost shop --ignore 'queue-loses-messages:queue=cache.*'",
        "losses --since 5m",
    ] {
        transcript.run_with(line, |run| lossy.give_to(run));
    }
    let one_row = Recording::of(&[loss("/", "mail", "expired", 1)]);
    for line in [
        "losses --since 30m",
        "losses --since 30m --ignore queue-loses-messages",
    ] {
        transcript.run_with(line, |run| one_row.give_to(run));
    }
    transcript.run("losses --from format-1/snapshot.json");
    transcript.run("losses --from format-1/snapshot.json --since 1h");
    transcript.run("losses --history format-1/history.sqlite --since 9000-01-01T00:00:00Z");
    insta::with_settings!({filters => [(r"2\d{3}-\d\d-\d\dT[\d:]{8}Z", "[time]")]}, {
        insta::assert_snapshot!(transcript.text());
    });
}

#[test]
fn each_part_of_the_period_without_a_watcher_is_named_and_is_never_ok() {
    let recording = Recording::with_spans(&[], &[(3000, 2000), (1000, 500)]);
    let since = recording.time(3600);
    let answer = recording.losses(&format!("--since {since}")).json();
    let answer = answer.exits(3).value();
    let spans = items(&answer["period"]["uncounted"]);
    let starts: Vec<&Value> = spans.iter().map(|span| &span["since"]).collect();
    assert_eq!(
        json!(starts),
        json!([3600, 2000, 500].map(|ago| recording.time(ago)))
    );
    assert_eq!(spans[0]["until"], recording.time(3000));
    assert_eq!(spans[1]["until"], recording.time(1000));
    assert_eq!(spans[2]["until"], answer["period"]["until"]);

    // The watcher had stopped before this period began.
    recording.losses("--since 1m").run().exits(3);
    Recording::of(&[]).losses("--since 50m").run().exits(0);
}

#[test]
fn the_config_file_can_ignore_a_loss_and_other_losses_still_fail() {
    let recording = Recording::of(&[
        loss("/", "cache.prices", "expired", 9),
        loss("/", "cache.stock", "rejected", 3),
    ]);
    let config = "ignore = ['queue-loses-messages:queue=cache.*:cause=expired']";
    let command = recording.losses("--since 30m").args(["--config"]);
    let answer = command.file("config.toml", config).json().exits(1).value();
    assert_eq!(queues_in(&answer["losses"]), ["cache.stock"]);
    assert_eq!(queues_in(&answer["ignored"]), ["cache.prices"]);
}

#[test]
fn a_connection_leads_to_its_history() {
    let recording = Recording::of(&[loss("/", "mail", "expired", 9)]);
    let config = "[connections.eu]\nctl = 'false'\nhistory = 'history'";
    let config = recording.folder.write("config.toml", config);
    let command = unrouted("losses --since 30m --connection eu --config").args([config]);
    let answer = command.json().exits(1).value();
    assert_eq!(queues_in(&answer["losses"]), ["mail"]);
}

#[test]
fn the_rows_that_the_text_leaves_out_are_in_its_total_and_in_the_json() {
    let rows = (1..=40).map(|count| loss("/", &format!("q{count}"), "expired", count));
    let recording = Recording::of(&Vec::from_iter(rows));
    let text = recording.losses("--since 30m").run();
    text.says(&["55  in 10 more rows", "820  in all"]);
    let answer = recording.losses("--since 30m").json().value();
    assert_eq!(items(&answer["losses"]).len(), 40);
}

#[test]
fn no_name_or_sentence_can_send_codes_to_the_terminal() {
    let odd = "a\u{1b}[2J\nOK: b";
    let mut row = loss(odd, odd, "expired", 1);
    row["setting"] = json!(odd);
    let recording = Recording::of(&[row]);
    let command = recording.losses("--since 30m").env("CLICOLOR_FORCE", "1");
    command.run().never_says("\u{1b}[2J").never_says("\nOK");
}

#[test]
fn a_history_of_format_1_gives_its_drops_and_stays_as_it_is() {
    let original = std::fs::read(data("format-1/history.sqlite")).unwrap();
    let folder = Scratch::new();
    let path = folder.write("history", &original);
    let command = unrouted("losses --since 2020-01-01T00:00:00Z --history").args([&path]);
    let answer = command.json().exits(1).value();
    assert_eq!(answer["complete"], false);
    for row in items(&answer["losses"]) {
        assert_eq!(row["reason"], "unroutable");
    }
    assert!(std::fs::read(path).unwrap() == original);
}

#[test]
fn with_prometheus_alone_the_error_is_about_prometheus() {
    let (url, server) = answer_once("HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n");
    let ran = unrouted("losses --prometheus").args([url]).run();
    ran.exits(2).says(&["503", "rabbitmq_prometheus"]);
    assert!(server.join().unwrap()[0].starts_with("GET /metrics"));
}

#[test]
fn a_file_without_counters_is_never_ok() {
    let ran = unrouted("losses").from([data("dumps/3.13.7-mnesia/healthy")]);
    assert_eq!(ran.json().exits(3).value()["losses"], json!([]));
}
