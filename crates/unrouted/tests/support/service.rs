//! A command that keeps running and serves HTTP.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Run, Scratch};

pub(crate) struct Service {
    pub(crate) child: Child,
    /// Scheme, host and port.
    pub(crate) url: String,
    lines: Arc<Mutex<Vec<Value>>>,
    _home: Scratch,
}

/// A client that follows no redirect and uses no proxy.
#[allow(deprecated, reason = "it is the provider that the product builds in")]
pub(crate) fn http() -> reqwest::ClientBuilder {
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
}

pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// Waits for something that takes its own time. The limit only keeps a failure from hanging.
pub(crate) async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "it never came true that {what}"
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

impl Service {
    /// Returns once the command has said where it serves.
    pub(crate) fn start(run: Run) -> Self {
        let (mut child, _home) = run.spawn();
        let (stdout, lines) = (
            BufReader::new(child.stdout.take().unwrap()),
            Arc::<Mutex<Vec<Value>>>::default(),
        );
        let written = Arc::clone(&lines);
        std::thread::spawn(move || {
            stdout.lines().for_each(|line| {
                written
                    .lock()
                    .unwrap()
                    .push(serde_json::from_str(&line.unwrap()).unwrap())
            });
        });
        let mut remarks = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap)
            .inspect(|line| eprintln!("{line}"));
        let address =
            remarks.find_map(|line| url::Url::parse(line.strip_prefix("serving: ")?).ok());
        std::thread::spawn(move || remarks.count());
        Self {
            child,
            url: address.expect("it ended").origin().ascii_serialization(),
            lines,
            _home,
        }
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, String) {
        let response = http()
            .build()
            .unwrap()
            .get(format!("{}{path}", self.url))
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// The lines on stdout so far that are this event.
    pub(crate) fn events(&self, name: &str) -> Vec<Value> {
        self.lines
            .lock()
            .unwrap()
            .iter()
            .filter(|line| line["event"] == name)
            .cloned()
            .collect()
    }

    /// The sum of the series whose line holds every one of these parts.
    pub(crate) async fn metric(&self, parts: &[&str]) -> f64 {
        let (_, text) = self.get("/metrics").await;
        let chosen = text
            .lines()
            .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        chosen
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
