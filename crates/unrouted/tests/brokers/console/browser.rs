//! A real Chromium, steered through chromedriver.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Scratch, Service, free_port, until};

pub(super) struct Browser {
    client: Client,
    site: String,
    _driver: Driver,
}

struct Driver {
    child: Child,
    _profile: Scratch,
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

impl Browser {
    pub(super) async fn start(console: &Service) -> Self {
        let (port, profile) = (free_port(), Scratch::new());
        let mut command = Command::new("chromedriver");
        command
            .arg(format!("--port={port}"))
            .env("TMPDIR", profile.path(""))
            .stdout(Stdio::null())
            .process_group(0);
        let driver = Driver {
            child: command.spawn().expect("chromedriver is installed"),
            _profile: profile,
        };
        until("chromedriver listens", async || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        let mut arguments = vec![
            "--headless",
            "--window-size=1400,980",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium does not start its sandbox for root.
        arguments.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(
            [("goog:chromeOptions".into(), json!({"args": arguments}))]
                .into_iter()
                .collect(),
        );
        let client = builder
            .connect(&format!("http://127.0.0.1:{port}"))
            .await
            .unwrap();
        Self {
            client,
            site: console.url.clone(),
            _driver: driver,
        }
    }

    pub(super) async fn open(&self, path: &str) {
        self.client
            .goto(&format!("{}{path}", self.site))
            .await
            .unwrap();
    }

    /// Every account in these tests has its name for its password.
    pub(super) async fn sign_in(&self, console: &Service, user: &str) {
        self.client
            .goto(&format!("{}/sign-in", console.url))
            .await
            .unwrap();
        self.fill("username", user).await;
        self.fill("password", user).await;
        self.press("#submit").await;
        self.sees(".account", &[user]).await;
    }

    pub(super) async fn run(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }

    async fn find(&self, selector: &str) -> Element {
        self.client
            .find(Locator::Css(selector))
            .await
            .unwrap_or_else(|error| panic!("{selector}: {error}"))
    }

    /// What is visible of all that the selector finds.
    pub(super) async fn text(&self, selector: &str) -> String {
        let script = "return [...document.querySelectorAll(arguments[0])].map(own => own.innerText ?? own.textContent).join('\\n')";
        let text = self
            .client
            .execute(script, vec![selector.into()])
            .await
            .unwrap_or_default();
        text.as_str().unwrap_or_default().into()
    }

    /// Waits for the phrases without reloading, so the page has to keep itself current.
    pub(super) async fn sees(&self, selector: &str, phrases: &[&str]) {
        for _ in 0..300 {
            let text = self.text(selector).await;
            if phrases.iter().all(|phrase| text.contains(phrase)) {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        panic!(
            "{selector} does not show {phrases:?}. The page is:\n{}",
            self.text("body").await
        );
    }

    pub(super) async fn fill(&self, field: &str, text: &str) {
        let input = self
            .find(&format!("[name={field}]:not([type=hidden])"))
            .await;
        input.clear().await.unwrap();
        input.send_keys(text).await.unwrap();
    }

    pub(super) async fn keys(&self, selector: &str, keys: &str) {
        self.find(selector).await.send_keys(keys).await.unwrap();
    }

    /// For what leads to no other page.
    pub(super) async fn click(&self, selector: &str) {
        self.find(selector).await.click().await.unwrap();
    }

    pub(super) async fn press(&self, selector: &str) {
        self.leave_by(Locator::Css(selector)).await;
    }

    pub(super) async fn follow(&self, link: &str) {
        let visible = "not(ancestor::details[not(@open)])";
        self.leave_by(Locator::XPath(&format!(
            "//a[starts-with(normalize-space(), '{link}') and {visible}]"
        )))
        .await;
    }

    async fn leave_by(&self, locator: Locator<'_>) {
        self.run("window.isOld = true").await;
        // A refresh may replace the element between finding and clicking it.
        let click = async || self.client.find(locator).await?.click().await;
        if click().await.is_err()
            && let Err(error) = click().await
        {
            panic!(
                "{locator:?}: {error}. The page is:\n{}",
                self.text("body").await
            );
        }
        let is_new = async || {
            self.client
                .execute(
                    "return !window.isOld && document.readyState == 'complete'",
                    Vec::new(),
                )
                .await
        };
        until("the next page has loaded", async || {
            is_new().await.is_ok_and(|is_new| is_new == true)
        })
        .await;
    }

    /// Sends the form as someone would who had taken the browser's own checks out.
    pub(super) async fn force(&self, selector: &str) {
        self.run("for (const form of document.forms) form.noValidate = true")
            .await;
        self.press(selector).await;
    }

    /// Only when `UNROUTED_SCREENSHOTS` names a folder.
    pub(super) async fn photograph(&self, name: &str) {
        if let Ok(folder) = std::env::var("UNROUTED_SCREENSHOTS") {
            std::fs::write(
                format!("{folder}/{name}.png"),
                self.client.screenshot().await.unwrap(),
            )
            .unwrap();
        }
    }
}
