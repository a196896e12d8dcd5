//! A command that keeps running and serves HTTP, such as `watch` or `serve`.
//!
//! A watcher is such a command that checks a broker again and again. An event is one line of JSON
//! on its stdout.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, ChildStdout};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use url::Url;

use super::files::Scratch;
use super::run::Run;
use super::waiting::until;

/// A running server. Dropping it kills the command.
pub(crate) struct Service {
    pub(crate) child: Child,
    /// The scheme, host and port.
    pub(crate) url: String,
    events: Arc<Mutex<Vec<Value>>>,
    _home: Scratch,
}

/// An HTTP client that follows no redirect and uses no proxy.
pub(crate) fn http() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "the product is built with this provider")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        // No test needs the machine's root certificates, and loading them is slow.
        .tls_certs_only([])
}

impl Service {
    /// Starts the command, and returns when it has printed its address.
    pub(crate) fn start(run: Run) -> Self {
        let (mut child, home) = run.spawn();
        Self {
            events: collect_events(child.stdout.take().unwrap()),
            url: wait_for_address(child.stderr.take().unwrap()),
            child,
            _home: home,
        }
    }

    /// Returns the status and the body.
    pub(crate) async fn get(&self, path: &str) -> (u16, String) {
        let client = http().build().unwrap();
        let request = client.get(format!("{}{path}", self.url));
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub(crate) async fn status(&self, path: &str) -> u16 {
        let (status, _body) = self.get(path).await;
        status
    }

    /// The events with this name that the command has printed so far.
    pub(crate) fn events(&self, name: &str) -> Vec<Value> {
        let mut events = self.events.lock().unwrap().clone();
        events.retain(|event| event["event"] == name);
        events
    }

    /// The text of `/metrics`.
    pub(crate) async fn metrics(&self) -> String {
        let (_status, body) = self.get("/metrics").await;
        body
    }

    /// The sum of the metrics whose line contains every one of these parts.
    pub(crate) async fn metric(&self, parts: &[&str]) -> f64 {
        let mut sum = 0.0;
        for line in self.metrics().await.lines() {
            if !line.starts_with('#') && parts.iter().all(|part| line.contains(part)) {
                let (_series, value) = line.rsplit_once(' ').unwrap();
                sum += value.parse::<f64>().unwrap();
            }
        }
        sum
    }

    /// How many checks a watcher has made.
    pub(crate) async fn checks(&self) -> usize {
        self.metric(&["unrouted_checks_total"]).await as usize
    }

    /// Waits until a watcher has made this many checks since its start.
    pub(crate) async fn wait_for_checks(&self, checks: usize) {
        let what = format!("the watcher has made {checks} checks");
        until(&what, async || self.checks().await >= checks).await;
    }
}

/// Parses each line of stdout as JSON, on a thread of its own.
fn collect_events(stdout: ChildStdout) -> Arc<Mutex<Vec<Value>>> {
    let events = Arc::new(Mutex::new(Vec::new()));
    let collected = Arc::clone(&events);
    std::thread::spawn(move || {
        for line in BufReader::new(stdout).lines() {
            let event = serde_json::from_str(&line.unwrap()).unwrap();
            collected.lock().unwrap().push(event);
        }
    });
    events
}

/// Returns the address in the `serving:` line. All of stderr is copied to the test's output.
fn wait_for_address(stderr: ChildStderr) -> String {
    let mut lines = BufReader::new(stderr).lines().map_while(Result::ok);
    let address = loop {
        let line = lines.next().expect("the command ended before it served");
        eprintln!("{line}");
        if let Some(address) = line.strip_prefix("serving: ")
            && let Ok(address) = Url::parse(address)
        {
            break address;
        }
    };
    std::thread::spawn(move || {
        for line in lines {
            eprintln!("{line}");
        }
    });
    address.origin().ascii_serialization()
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
