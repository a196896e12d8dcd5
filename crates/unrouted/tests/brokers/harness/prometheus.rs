//! A real Prometheus with the alert rules from `deploy`.
//!
//! The watcher that it scrapes is a running `unrouted watch`.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use url::Url;

use crate::support::{Scratch, Service, free_port, http, items, text, until};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

/// A running Prometheus. Dropping it stops the server.
pub(crate) struct Prometheus {
    child: Child,
    address: String,
    _folder: Scratch,
}

impl Prometheus {
    /// Starts a Prometheus that scrapes the watcher every second.
    pub(crate) fn scraping(watcher: &Service) -> Self {
        let targets = [watcher.url.trim_start_matches("http://")];
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{DEPLOY}/prometheus/alerts.yaml")],
            "scrape_configs": [{"job_name": "unrouted", "static_configs": [{"targets": targets}]}],
        });
        let folder = Scratch::new();
        let config_file = folder.write("config.yaml", config.to_string());
        let address = format!("127.0.0.1:{}", free_port());
        let child = Command::new("prometheus")
            .args(["--config.file", &config_file])
            .args(["--storage.tsdb.path", &folder.path("data")])
            .args(["--web.listen-address", &address])
            .stderr(Stdio::null())
            .spawn()
            .expect("cannot start prometheus, which scripts/test installs");
        Self {
            child,
            address,
            _folder: folder,
        }
    }

    /// The series that a PromQL expression gives. There are none while Prometheus is starting.
    pub(crate) async fn query(&self, expression: &str) -> Vec<Value> {
        let Ok(answer) = self.request(expression).await else {
            return Vec::new();
        };
        assert_eq!(answer["status"], "success", "{expression}: {answer}");
        items(&answer["data"]["result"]).to_vec()
    }

    async fn request(&self, expression: &str) -> reqwest::Result<Value> {
        let endpoint = format!("http://{}/api/v1/query", self.address);
        let url = Url::parse_with_params(&endpoint, [("query", expression)]).unwrap();
        http().build()?.get(url).send().await?.json().await
    }

    /// Waits until the expression gives exactly this many series.
    pub(crate) async fn wait_for_series(&self, expression: &str, series: usize) {
        let what = format!("{expression} gives {series} series");
        until(&what, async || self.query(expression).await.len() == series).await;
    }

    /// Waits until every panel of the Grafana dashboard has data, except the optional ones.
    ///
    /// That needs a cluster that has dead bindings and has dropped messages.
    pub(crate) async fn wait_for_data_in_every_panel(&self) {
        self.wait_for_data_in(|panel| !is_optional(panel)).await;
    }

    /// That needs a cluster with a link, a dead-letter queue, and a queue that can lose messages.
    pub(crate) async fn wait_for_data_in_optional_panels(&self) {
        self.wait_for_data_in(is_optional).await;
    }

    async fn wait_for_data_in(&self, is_wanted: fn(&Value) -> bool) {
        let dashboard = std::fs::read(format!("{DEPLOY}/grafana/dashboard.json")).unwrap();
        let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
        for panel in items(&dashboard["panels"])
            .iter()
            .filter(|panel| is_wanted(panel))
        {
            let expression = text(&panel["targets"][0]["expr"])
                .replace("$job", ".*")
                .replace("$connection", ".*")
                .replace("$vhost", ".*")
                .replace("$__rate_interval", "1m");
            let what = format!("{expression} has data");
            until(&what, async || !self.query(&expression).await.is_empty()).await;
        }
    }
}

/// A chart of objects that a cluster need not have. It has a text for that case.
fn is_optional(panel: &Value) -> bool {
    panel["type"] == "timeseries" && panel["fieldConfig"]["defaults"]["noValue"].is_string()
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
