//! How fast the console answers, and what open tabs cost the broker.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use unrouted_lab::Node;

use crate::measure::load_during;
use crate::setup::{VHOST, dist_options};
use crate::support::{Service, http, unrouted, until};

// Each address ends in `?` or `&`, because `SignedInClient::open` appends `vhost=...`.
const OVERVIEW: &str = "?";
const KEY_TESTER: &str = "routing?through=x3&test=1&key=svc4.ent2.id7.act3&";
const PAGES: [&str; 7] = [
    OVERVIEW,
    "exchanges?",
    "bindings?exchange=x3&q=ent4&page=3&",
    "queues?sort=ready&",
    "queue?name=q7&",
    "findings?",
    KEY_TESTER,
];
/// How often an open page asks for its live parts.
const REFRESH: Duration = Duration::from_secs(5);

struct SignedInClient {
    client: reqwest::Client,
    console_url: String,
    cookie: String,
}

impl SignedInClient {
    async fn sign_in(console_url: &str) -> Result<Self> {
        let client = http().build()?;
        let response = client
            .post(format!("{console_url}/sign-in"))
            .body("username=guest&password=guest")
            .send()
            .await?;
        let set_cookie = response.headers()["set-cookie"].to_str()?;
        Ok(Self {
            client,
            console_url: console_url.to_owned(),
            cookie: set_cookie.split(';').next().unwrap_or_default().to_owned(),
        })
    }

    async fn open(&self, page: &str) -> Result<String> {
        let url = format!("{}/{page}vhost={VHOST}", self.console_url);
        let request = self.client.get(url).header("cookie", &self.cookie);
        let response = request.send().await?;
        let status = response.status();
        ensure!(status == 200, "{page} gave {status}");
        Ok(response.text().await?)
    }
}

pub(crate) async fn pages(node: &Node) -> Result<()> {
    let serve = unrouted("serve --listen 127.0.0.1:0 --interval 10s --api")
        .args([node.api_url()])
        .args(dist_options(node));
    let console = Service::start(serve);
    let client = SignedInClient::sign_in(&console.url).await?;
    let has_overview = async || client.open(OVERVIEW).await.is_ok();
    until("the first check has ended", has_overview).await;
    let tested_key = client.open(KEY_TESTER).await?;
    ensure!(
        tested_key.contains("Routed"),
        "the key tester gave no route"
    );

    print_page_times(&client).await?;
    for tabs in [1, 10] {
        let load = load_during(node.pid()?, keep_open(&client, tabs)).await?;
        println!("{tabs:>2} open: the broker uses {load:.1}% of a core");
    }
    Ok(())
}

/// Opens each page 100 times, and prints the times. The pauses make that last for several of the
/// console's checks, so that the times include pages served while its data is replaced.
async fn print_page_times(client: &SignedInClient) -> Result<()> {
    let mut times_by_page = PAGES.map(|_| Vec::new());
    for _ in 0..100 {
        for (page, times) in PAGES.iter().zip(&mut times_by_page) {
            let started = Instant::now();
            client.open(page).await?;
            times.push(started.elapsed());
        }
        sleep(Duration::from_millis(300)).await;
    }
    for (page, mut times) in PAGES.into_iter().zip(times_by_page) {
        times.sort();
        let median = times[50];
        let slowest = times[99];
        println!("/{page:<52} median {median:>7.1?}, slowest of 100 {slowest:>7.1?}");
    }
    Ok(())
}

/// Refreshes some tabs for about a minute.
async fn keep_open(client: &SignedInClient, tabs: usize) {
    // 13 rounds, 5 seconds apart.
    for _ in 0..13 {
        for page in PAGES.iter().cycle().take(tabs) {
            client.open(page).await.expect("it answered before");
        }
        sleep(REFRESH).await;
    }
}
