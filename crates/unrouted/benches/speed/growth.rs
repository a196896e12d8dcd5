//! How the CPU time of each offline command grows from 1,000 to 10,000 objects, in topologies of
//! many shapes.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::measure::run_expecting;
use crate::setup::UNROUTED;
use crate::support::Scratch;

/// Adds the objects with one number. Messages enter at `x0`, and only exchanges start with `x`.
type Shape = fn(&mut Export, usize);

const SHAPES: [(&str, Shape); 12] = [
    ("Unrelated exchanges", Export::unrelated),
    ("One exchange feeds all", Export::hub),
    ("All feed one exchange", Export::funnel),
    ("A chain", Export::chain),
    (
        "A chain beside unrelated exchanges",
        Export::chain_and_unrelated,
    ),
    ("A chain of alternates", Export::alternates),
    ("Keys to one queue", Export::keys),
    ("Headers to one queue", Export::headers),
    ("A policy for five queues", Export::policies),
    ("A dead-letter chain", Export::dead_letters),
    ("Retry queues", Export::retries),
    ("A vhost for each exchange", Export::vhosts),
];
const COMMANDS: [&str; 6] = ["check", "explain", "graph", "contracts", "diff", "losses"];
/// In these shapes, the answer for each miss lists every exchange.
const WITH_SQUARE_ANSWERS: [&str; 2] = ["A chain", "A chain of alternates"];

pub(crate) fn table() -> Result<()> {
    println!("CPU seconds at 10,000 objects, and how many times those at 1,000");
    println!("| Shape | {} |", COMMANDS.join(" | "));
    for (name, shape) in SHAPES {
        let [small, large] = [1000, 10_000].map(|size| Files::write(shape, size));
        let mut cells = Vec::new();
        for command in COMMANDS {
            if command == "explain" && WITH_SQUARE_ANSWERS.contains(&name) {
                cells.push(String::new());
                continue;
            }
            let seconds = large.cpu_seconds(command)?;
            let ratio = seconds / small.cpu_seconds(command)?;
            cells.push(format!("{seconds:.2} ({ratio:.0})"));
        }
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

struct Files {
    whole: String,
    one_binding_fewer: String,
    misses: String,
    _folder: Scratch,
}

impl Files {
    fn write(shape: Shape, size: usize) -> Self {
        let mut export = Export::default();
        (0..size).for_each(|number| shape(&mut export, number));
        let miss = |number| {
            let key = format!("a.c{number}");
            let headers = json!({"t": format!("w{number}")});
            format!(
                "{}\n",
                json!({"exchange": "x0", "routing_key": key, "headers": headers, "queue": "q0"})
            )
        };
        let folder = Scratch::new();
        let whole = folder.write("whole.json", export.to_json());
        export.bindings.pop();
        Self {
            whole,
            one_binding_fewer: folder.write("fewer.json", export.to_json()),
            misses: folder.write("misses.jsonl", (0..size / 10).map(miss).collect::<String>()),
            _folder: folder,
        }
    }

    /// The least of three runs.
    fn cpu_seconds(&self, command: &str) -> Result<f64> {
        let mut line = vec![UNROUTED, command];
        match command {
            "diff" => line.extend([&*self.whole, &self.one_binding_fewer]),
            "explain" => line.extend([
                "--from",
                &self.whole,
                "--format",
                "json",
                "--batch",
                &self.misses,
            ]),
            _ => line.extend(["--from", &self.whole]),
        }
        let mut first_run = Command::new(UNROUTED);
        first_run
            .args(&line[1..])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // Exit code 2 means that the command could not run.
        let exit_code = first_run.status()?.code().filter(|code| *code != 2);
        let exit_code = exit_code.with_context(|| format!("{line:?} failed"))?;
        let mut least = f64::MAX;
        for _ in 0..3 {
            least = least.min(run_expecting(exit_code as u8, &line)?.cpu_seconds);
        }
        Ok(least)
    }
}

#[derive(Default)]
struct Export {
    vhosts: Vec<String>,
    exchanges: Vec<Value>,
    queues: Vec<Value>,
    bindings: Vec<Value>,
    policies: Vec<Value>,
}

/// The shapes.
impl Export {
    fn unrelated(&mut self, n: usize) {
        self.exchange(&format!("x{n}"), "topic", json!({}));
        self.bound_queue(
            &format!("x{n}"),
            &format!("q{n}"),
            &format!("a.b{n}"),
            json!({}),
        );
    }

    fn hub(&mut self, n: usize) {
        self.exchange(&format!("x{n}"), "topic", json!({}));
        self.bound_queue(
            &format!("x{n}"),
            &format!("q{n}"),
            &format!("t{n}.a.*"),
            json!({}),
        );
        if n > 0 {
            self.bind("x0", &format!("x{n}"), &format!("t{n}.#"), json!({}));
        }
    }

    fn funnel(&mut self, n: usize) {
        self.exchange(&format!("x{n}"), "topic", json!({}));
        match n {
            0 => self.bound_queue("x0", "q0", "a.b.*", json!({})),
            _ => self.bind(&format!("x{n}"), "x0", &format!("a.b.k{n}"), json!({})),
        }
    }

    fn chain(&mut self, n: usize) {
        self.unrelated(n);
        if n > 0 {
            self.bind(&format!("x{}", n - 1), &format!("x{n}"), "a.#", json!({}));
        }
    }

    fn chain_and_unrelated(&mut self, n: usize) {
        self.unrelated(n);
        if n > 1 && n % 2 == 1 {
            self.bind(&format!("x{}", n - 2), &format!("x{n}"), "a.#", json!({}));
        }
    }

    fn alternates(&mut self, n: usize) {
        let next = json!({"alternate-exchange": format!("x{}", n + 1)});
        self.exchange(&format!("x{n}"), "topic", next);
        self.bound_queue(
            &format!("x{n}"),
            &format!("q{n}"),
            &format!("a.b{n}"),
            json!({}),
        );
    }

    fn keys(&mut self, n: usize) {
        match n {
            0 => self.unrelated(0),
            _ => self.bind("x0", "q0", &format!("a.b{n}.*"), json!({})),
        }
    }

    fn headers(&mut self, n: usize) {
        if n == 0 {
            self.exchange("x0", "headers", json!({}));
            self.queue("q0", json!({}));
        }
        self.bind("x0", "q0", "", json!({"t": format!("v{n}")}));
    }

    fn policies(&mut self, n: usize) {
        match n {
            0 => self.unrelated(0),
            _ => self.bound_queue("x0", &format!("q{n}"), &format!("a.b{n}"), json!({})),
        }
        if n.is_multiple_of(5) {
            self.policies.push(json!({
                "vhost": "/", "name": format!("p{n}"), "pattern": format!("^q{n}$"),
                "apply-to": "all", "priority": n % 3, "definition": {"max-length": 5},
            }));
        }
    }

    fn dead_letters(&mut self, n: usize) {
        if n == 0 {
            self.exchange("x0", "direct", json!({}));
        }
        let into_next = json!({
            "x-dead-letter-exchange": "x0",
            "x-dead-letter-routing-key": format!("k{}", n + 1),
            "x-message-ttl": 5,
        });
        self.bound_queue("x0", &format!("q{n}"), &format!("k{n}"), into_next);
    }

    fn retries(&mut self, n: usize) {
        if n == 0 {
            self.exchange("x0", "topic", json!({}));
            self.exchange("xretry", "topic", json!({}));
        }
        let key = format!("a.b{n}");
        let to_wait = json!({"x-dead-letter-exchange": "xretry"});
        self.bound_queue("x0", &format!("q{n}"), &key, to_wait);
        let back = json!({"x-dead-letter-exchange": "x0", "x-message-ttl": 5000});
        self.bound_queue("xretry", &format!("q{n}.wait"), &key, back);
    }

    fn vhosts(&mut self, n: usize) {
        if n > 0 {
            self.vhosts.push(format!("v{n}"));
        }
        self.unrelated(n);
    }
}

/// Objects go into the newest vhost.
impl Export {
    fn vhost(&self) -> &str {
        self.vhosts.last().map_or("/", String::as_str)
    }

    fn object(&self, name: &str, arguments: Value) -> Value {
        let mut object =
            json!({"vhost": self.vhost(), "name": name, "durable": true, "auto_delete": false});
        object["arguments"] = arguments;
        object
    }

    fn exchange(&mut self, name: &str, kind: &str, arguments: Value) {
        let mut exchange = self.object(name, arguments);
        exchange["type"] = kind.into();
        self.exchanges.push(exchange);
    }

    fn queue(&mut self, name: &str, arguments: Value) {
        self.queues.push(self.object(name, arguments));
    }

    fn bound_queue(&mut self, source: &str, queue: &str, key: &str, arguments: Value) {
        self.queue(queue, arguments);
        self.bind(source, queue, key, json!({}));
    }

    fn bind(&mut self, source: &str, destination: &str, key: &str, arguments: Value) {
        let kind = if destination.starts_with('x') {
            "exchange"
        } else {
            "queue"
        };
        let mut binding = json!({
            "vhost": self.vhost(), "source": source, "destination": destination,
            "destination_type": kind, "routing_key": key,
        });
        binding["arguments"] = arguments;
        self.bindings.push(binding);
    }

    fn to_json(&self) -> String {
        let names = self.vhosts.iter().map(String::as_str).chain(["/"]);
        let vhosts: Vec<Value> = names.map(|name| json!({"name": name})).collect();
        let export = json!({
            "rabbit_version": "3.13.7", "vhosts": vhosts, "exchanges": self.exchanges,
            "queues": self.queues, "bindings": self.bindings, "policies": self.policies,
        });
        export.to_string()
    }
}
