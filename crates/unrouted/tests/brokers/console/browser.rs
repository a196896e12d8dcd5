//! A real Chromium, controlled through chromedriver.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fantoccini::elements::Element;
use fantoccini::wd::{Capabilities, WindowHandle};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};

use crate::support::{Scratch, Service, free_port, until};

/// `Browser::sees` looks this often, for a minute in all.
const MAX_LOOKS: usize = 300;
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// The width and the height of the window.
pub(crate) const DESKTOP: (u32, u32) = (1400, 980);
pub(crate) const PHONE: (u32, u32) = (390, 844);

struct ChromeDriver {
    process: Child,
    port: u16,
    _profile: Scratch,
}

impl ChromeDriver {
    async fn start() -> Self {
        let port = free_port();
        let profile = Scratch::new();
        let process = Command::new("chromedriver")
            .arg(format!("--port={port}"))
            .env("TMPDIR", profile.path(""))
            .stdout(Stdio::null())
            // With a process group of its own, one signal also ends Chromium.
            .process_group(0)
            .spawn()
            .expect("chromedriver must be installed");
        let driver = Self {
            process,
            port,
            _profile: profile,
        };
        let is_listening = async || TcpStream::connect(("127.0.0.1", port)).is_ok();
        until("chromedriver listens", is_listening).await;
        driver
    }
}

impl Drop for ChromeDriver {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.id() as i32), Signal::SIGKILL);
        let _ = self.process.wait();
    }
}

/// A Chromium without a window, which can reach only 127.0.0.1.
fn capabilities() -> Capabilities {
    let mut arguments = vec![
        "--headless",
        "--window-size=1400,980",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ];
    // Chromium refuses to start its sandbox as root.
    if geteuid().is_root() {
        arguments.push("--no-sandbox");
    }
    let mut capabilities = Capabilities::new();
    capabilities.insert("goog:chromeOptions".into(), json!({"args": arguments}));
    capabilities
}

pub(crate) struct Browser {
    client: Client,
    /// The console that [`Self::open`] uses: scheme, host and port.
    site: String,
    _driver: ChromeDriver,
}

impl Browser {
    pub(crate) async fn start(console: &Service) -> Self {
        let driver = ChromeDriver::start().await;
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities())
            .connect(&format!("http://127.0.0.1:{}", driver.port))
            .await
            .unwrap();
        Self {
            client,
            site: console.url.clone(),
            _driver: driver,
        }
    }

    pub(crate) async fn open(&self, path: &str) {
        let url = format!("{}{path}", self.site);
        self.client.goto(&url).await.unwrap();
    }

    pub(crate) async fn sign_in(&self, console: &Service, user: &str) {
        let url = format!("{}/sign-in", console.url);
        self.client.goto(&url).await.unwrap();
        self.send_sign_in_form(user).await;
    }

    /// Signs in with the user's name as the password.
    pub(crate) async fn send_sign_in_form(&self, user: &str) {
        self.fill("username", user).await;
        self.fill("password", user).await;
        self.submit().await;
        self.sees(".account", &[user]).await;
    }

    pub(crate) async fn reload(&self) {
        self.client.refresh().await.unwrap();
    }

    /// Opens another tab, and goes to it.
    pub(crate) async fn new_tab(&self) -> WindowHandle {
        let tab = self.client.new_window(true).await.unwrap().handle;
        self.go_to_tab(&tab).await;
        tab
    }

    pub(crate) async fn current_tab(&self) -> WindowHandle {
        self.client.window().await.unwrap()
    }

    pub(crate) async fn go_to_tab(&self, tab: &WindowHandle) {
        self.client.switch_to_window(tab.clone()).await.unwrap();
    }

    pub(crate) async fn resize(&self, width: u32, height: u32) {
        self.client.set_window_size(width, height).await.unwrap();
    }

    /// The session's cookie, as `name=value`.
    pub(crate) async fn cookie(&self) -> String {
        let cookies = self.client.get_all_cookies().await.unwrap();
        format!("{}={}", cookies[0].name(), cookies[0].value())
    }

    /// As when the cookie expires.
    pub(crate) async fn forget_cookies(&self) {
        self.client.delete_all_cookies().await.unwrap();
    }

    /// What the form field that has this name holds.
    pub(crate) async fn value(&self, field: &str) -> String {
        let selector = format!("[name={field}]:not([type=hidden])");
        let value = self.find(&selector).await.prop("value").await;
        value.unwrap().unwrap()
    }

    /// Returns when the page has updated itself.
    pub(crate) async fn wait_for_refresh(&self) {
        self.run_script(
            "window.isUpdated = false;
            document.addEventListener('page-updated', () => { window.isUpdated = true })",
        )
        .await;
        let is_updated = async || self.run_script("return window.isUpdated").await == true;
        until("the page has updated itself", is_updated).await;
    }

    pub(crate) async fn run_script(&self, script: &str) -> Value {
        self.client.execute(script, Vec::new()).await.unwrap()
    }

    async fn find(&self, selector: &str) -> Element {
        let found = self.client.find(Locator::Css(selector)).await;
        found.unwrap_or_else(|error| panic!("{selector}: {error}"))
    }

    /// The visible text of every element that the selector finds. Empty while a page is loading.
    pub(crate) async fn text(&self, selector: &str) -> String {
        // SVG elements have no `innerText`. That of a hidden element holds all its text.
        let script = r"return [...document.querySelectorAll(arguments[0])]
            .filter((element) => !element.closest('body') || element.checkVisibility())
            .map((element) => element.innerText ?? element.textContent)
            .join('\n')";
        let result = self.client.execute(script, vec![selector.into()]).await;
        let text = result.unwrap_or_default();
        text.as_str().unwrap_or_default().into()
    }

    /// Waits until the elements show all the phrases. The page is not reloaded, so it must keep
    /// itself up to date.
    pub(crate) async fn sees(&self, selector: &str, phrases: &[&str]) {
        for _ in 0..MAX_LOOKS {
            let text = self.text(selector).await;
            if phrases.iter().all(|phrase| text.contains(phrase)) {
                return;
            }
            tokio::time::sleep(PAUSE_BETWEEN_LOOKS).await;
        }
        let page = self.text("body").await;
        panic!("{selector} does not show {phrases:?}. The page is:\n{page}");
    }

    /// Replaces the text in the form field that has this name.
    pub(crate) async fn fill(&self, field: &str, text: &str) {
        let selector = format!("[name={field}]:not([type=hidden])");
        let input = self.find(&selector).await;
        input.clear().await.unwrap();
        input.send_keys(text).await.unwrap();
    }

    pub(crate) async fn type_into(&self, selector: &str, keys: &str) {
        self.find(selector).await.send_keys(keys).await.unwrap();
    }

    /// Clicks something that does not load another page.
    pub(crate) async fn click(&self, selector: &str) {
        self.find(selector).await.click().await.unwrap();
    }

    /// Clicks something that loads another page, and waits for that page.
    pub(crate) async fn click_through(&self, selector: &str) {
        self.navigate_by(Locator::Css(selector)).await;
    }

    /// Follows the first link whose text starts like this, unless it is in a closed menu.
    pub(crate) async fn follow(&self, text: &str) {
        let is_visible = "not(ancestor::details[not(@open)])";
        let link = format!("//a[starts-with(normalize-space(), '{text}') and {is_visible}]");
        self.navigate_by(Locator::XPath(&link)).await;
    }

    pub(crate) async fn submit(&self) {
        self.click_through("#submit").await;
    }

    /// Submits the form even if a required field is empty, to test the server's own check.
    pub(crate) async fn submit_without_validation(&self) {
        let script = "for (const form of document.forms) form.noValidate = true";
        self.run_script(script).await;
        self.submit().await;
    }

    async fn navigate_by(&self, locator: Locator<'_>) {
        // A newly loaded page lacks this variable, which is how `has_loaded` tells the two apart.
        self.run_script("window.isOldPage = true").await;
        let click = async || self.client.find(locator).await?.click().await;
        // A refresh can replace the element between finding and clicking it, so try twice.
        if click().await.is_err()
            && let Err(error) = click().await
        {
            let page = self.text("body").await;
            panic!("{locator:?}: {error}. The page is:\n{page}");
        }
        let has_loaded = async || {
            let script = "return !window.isOldPage && document.readyState == 'complete'";
            let result = self.client.execute(script, Vec::new()).await;
            result.is_ok_and(|has_loaded| has_loaded == true)
        };
        until("the next page has loaded", has_loaded).await;
    }

    /// Saves pictures of the page, if `UNROUTED_SCREENSHOTS` names a folder: of the window, and of
    /// the whole page in the dark theme and at a phone's width.
    pub(crate) async fn screenshot(&self, name: &str) {
        let Ok(folder) = std::env::var("UNROUTED_SCREENSHOTS") else {
            return;
        };
        for (suffix, theme, (width, height)) in [
            ("-dark", "dark", (DESKTOP.0, 1800)),
            ("-phone", "light", (PHONE.0, 2600)),
            ("", "light", DESKTOP),
        ] {
            self.resize(width, height).await;
            let set_theme = format!("document.documentElement.dataset.theme = '{theme}'");
            self.run_script(&set_theme).await;
            let picture = self.client.screenshot().await.unwrap();
            std::fs::write(format!("{folder}/{name}{suffix}.png"), picture).unwrap();
        }
    }
}
