//! How fast the console answers, and what open tabs cost the broker.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use unrouted_lab::Node;

use crate::measure::load_during;
use crate::support::{Service, http, unrouted};
use crate::{VHOST, dist};

const PAGES: [&str; 7] = [
    "?",
    "exchanges?",
    "bindings?exchange=x3&q=ent4&page=3&",
    "queues?sort=ready&",
    "queue?name=q7&",
    "findings?",
    "routing?through=x3&test=1&key=svc4.ent2.id7.act3&",
];
/// As often as a page asks for its live parts.
const REFRESH: Duration = Duration::from_secs(5);

pub(crate) async fn pages(node: &Node) -> Result<()> {
    let console = Service::start(
        unrouted("serve --listen 127.0.0.1:0 --interval 10s --api")
            .args([node.api_url()])
            .args(dist(node)),
    );
    let client = http().build()?;
    let signed_in = client
        .post(format!("{}/sign-in", console.url))
        .body("username=guest&password=guest")
        .send()
        .await?;
    let cookie = signed_in.headers()["set-cookie"]
        .to_str()?
        .split(';')
        .next()
        .unwrap_or_default()
        .to_owned();
    let open = async |page: &str| {
        let (started, url) = (
            Instant::now(),
            format!("{}/{page}vhost={VHOST}", console.url),
        );
        let response = client.get(url).header("cookie", &cookie).send().await?;
        ensure!(
            response.status() == 200,
            "{page} gave {}",
            response.status()
        );
        anyhow::Ok((response.text().await?, started.elapsed()))
    };
    crate::support::until("the first check has ended", async || {
        open(PAGES[0]).await.is_ok()
    })
    .await;
    ensure!(
        open(PAGES[6]).await?.0.contains("Routed"),
        "the key tester gave no route"
    );

    // Long enough for several checks to replace the state under the pages.
    let mut waits = PAGES.map(|_| Vec::new());
    for _ in 0..100 {
        for (page, waits) in PAGES.iter().zip(&mut waits) {
            waits.push(open(page).await?.1);
        }
        sleep(Duration::from_millis(300)).await;
    }
    for (page, mut waits) in PAGES.into_iter().zip(waits) {
        waits.sort();
        println!(
            "/{page:<52} median {:>7.1?}, slowest of 100 {:>7.1?}",
            waits[50], waits[99]
        );
    }
    for tabs in [1, 10] {
        let keep_open = async {
            for _ in 0..13 {
                for page in PAGES.iter().cycle().take(tabs) {
                    open(page).await.expect("it answered before");
                }
                sleep(REFRESH).await;
            }
        };
        println!(
            "{tabs:>2} open: the broker uses {:.1}% of a core",
            load_during(node.pid()?, keep_open).await?
        );
    }
    Ok(())
}
