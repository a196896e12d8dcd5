//! A real Prometheus with the shipped alert rules.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Scratch, Service, free_port, http, text};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

pub(crate) struct Prometheus {
    child: Child,
    address: String,
    _folder: Scratch,
}

impl Prometheus {
    pub(crate) fn scraping(watcher: &Service) -> Self {
        let (folder, address) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
        let targets = [watcher.url.trim_start_matches("http://")];
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{DEPLOY}/prometheus/alerts.yaml")],
            "scrape_configs": [{"job_name": "unrouted", "static_configs": [{"targets": targets}]}],
        });
        let child = Command::new("prometheus")
            .args([
                "--config.file",
                &folder.write("config.yaml", config.to_string()),
            ])
            .args([
                "--storage.tsdb.path",
                &folder.path("data"),
                "--web.listen-address",
                &address,
            ])
            .stderr(Stdio::null())
            .spawn()
            .expect("prometheus is installed, as scripts/test sees to");
        Self {
            child,
            address,
            _folder: folder,
        }
    }

    /// Nothing while it is still starting.
    pub(crate) async fn query(&self, expression: &str) -> Vec<Value> {
        let url = url::Url::parse_with_params(
            &format!("http://{}/api/v1/query", self.address),
            [("query", expression)],
        );
        let answer = async {
            http()
                .build()?
                .get(url.unwrap())
                .send()
                .await?
                .json::<Value>()
                .await
        }
        .await;
        let Ok(answer) = answer else {
            return Vec::new();
        };
        answer["data"]["result"]
            .as_array()
            .unwrap_or_else(|| panic!("{expression}: {answer}"))
            .clone()
    }

    /// Requires data in every panel, for a cluster that has dead bindings and has lost messages.
    pub(crate) async fn answers_the_dashboard(&self) {
        let dashboard = std::fs::read(format!("{DEPLOY}/grafana/dashboard.json")).unwrap();
        for panel in serde_json::from_slice::<Value>(&dashboard).unwrap()["panels"]
            .as_array()
            .unwrap()
        {
            let expression = text(&panel["targets"][0]["expr"])
                .replace("$job", ".*")
                .replace("$vhost", ".*");
            let expression = expression.replace("$__rate_interval", "1m");
            crate::support::until(&expression, async || {
                !self.query(&expression).await.is_empty()
            })
            .await;
        }
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
