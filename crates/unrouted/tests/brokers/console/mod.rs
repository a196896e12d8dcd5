//! The console, in a real browser, against a real broker.

mod access;
mod browser;
mod guards;
mod incident;
mod markup;
mod removals;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::support::{Run, Service, unrouted};
use crate::{api, dist};

pub(crate) fn serve(node: &Node) -> Run {
    unrouted("serve --listen 127.0.0.1:0 --interval 1s")
        .args(api(node))
        .args(dist(node))
}

/// Its password is its name. `may` is what it may configure, write and read in the vhost `/`.
async fn add_user(node: &Node, name: &str, tags: &str, may: &str) {
    node.api(
        "PUT",
        &format!("users/{name}"),
        Some(json!({"password": name, "tags": tags})),
    )
    .await
    .unwrap();
    let permissions = json!({"configure": may, "write": may, "read": may});
    node.api("PUT", &format!("permissions/%2F/{name}"), Some(permissions))
        .await
        .unwrap();
}

/// Each entry as `actor action outcome`.
fn journal(path: &str) -> Vec<String> {
    let entries = unrouted("journal --journal")
        .args([path])
        .json()
        .exits(0)
        .value();
    let line = |entry: &Value| {
        ["actor", "action", "outcome"]
            .map(|field| entry[field].as_str().unwrap())
            .join(" ")
    };
    entries["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

/// Signed in without a browser, to send what no page offers.
pub(crate) struct Script {
    site: String,
    cookie: String,
    token: String,
}

impl Script {
    pub(crate) async fn sign_in(console: &Service, user: &str) -> Self {
        let mut script = Self {
            site: console.url.clone(),
            cookie: String::new(),
            token: String::new(),
        };
        let answer = script
            .request("POST", "/sign-in")
            .body(format!("username={user}&password={user}"))
            .send()
            .await
            .unwrap();
        script.cookie = answer.headers()["set-cookie"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .into();
        crate::support::until("the first check has ended", async || {
            script.get("/").await.0 == 200
        })
        .await;
        let (_, page) = script.get("/").await;
        script.token = page.split("name=\"token\" value=\"").nth(1).unwrap()[..64].into();
        script
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let client = crate::support::http().build().unwrap();
        client
            .request(method.parse().unwrap(), format!("{}{path}", self.site))
            .header("cookie", &self.cookie)
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, String) {
        answer(self.request("GET", path)).await
    }

    async fn post(&self, path: &str, fields: &str) -> (u16, String) {
        answer(
            self.request("POST", path)
                .body(format!("token={}&{fields}", self.token)),
        )
        .await
    }
}

async fn answer(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (
        response.status().as_u16(),
        String::from_utf8_lossy(&response.bytes().await.unwrap()).into(),
    )
}
