//! What goes wrong around a command, on the wire, on the disk and at the terminal. None of it may pass for a result.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use unrouted_lab::{Client, Node, teaching};

use crate::support::{Run, Scratch, Service, unrouted, unrouted_under, until};
use crate::{ANY, api, dist, start};

/// Reads a node through a relay that does something once so many bytes have come, and then passes on no more.
fn read_until(
    node: &Node,
    line: &str,
    bytes: u64,
    then: impl FnOnce(u64, &TcpStream) + Send + 'static,
) -> Run {
    let (listener, address) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        node.dist_address(),
    );
    let options = [
        "--dist".into(),
        listener.local_addr().unwrap().to_string(),
        "--cookie-file".into(),
        node.cookie_file().display().to_string(),
    ];
    std::thread::spawn(move || {
        let (client, server) = (
            listener.accept().unwrap().0,
            TcpStream::connect(address).unwrap(),
        );
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (
                    std::io::copy(&mut &client, &mut &server),
                    server.shutdown(Shutdown::Both),
                )
            });
            then(
                std::io::copy(&mut (&server).take(bytes), &mut &client).unwrap_or_default(),
                &client,
            );
        });
    });
    unrouted(line).args(options)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_does_not_end_gives_no_verdict() {
    let (cluster, scratch) = (start(ANY, None, 1).await, Scratch::new());
    let (node, (tell, told)) = (&cluster.nodes()[0], mpsc::channel());
    unrouted_lab::load(node, "many", 3000).await.unwrap();
    let teller = tell.clone();
    read_until(node, "check", u64::MAX, move |bytes, _| {
        teller.send(bytes).unwrap()
    })
    .run()
    .exits(0);
    let whole = told.recv().unwrap();

    for tenths in [0, 1, 3, 5] {
        let cut = read_until(node, "check", whole * tenths / 10, |_, client| {
            drop(client.shutdown(Shutdown::Both))
        });
        assert_eq!(cut.run().exits(2).stdout, "");
    }
    read_until(node, "check --timeout 1s", whole / 2, |_, _| {})
        .run()
        .exits(2)
        .says(&["timed out"]);
    let halved = format!(r#"sh -c 'sh "$0" "$@" | head -n 24' {:?}"#, node.ctl_path());
    unrouted("check --ctl")
        .args([halved])
        .run()
        .exits(2)
        .says(&["stopped before the end"]);

    let earlier = scratch.write("snapshot.json", "the earlier one");
    let stalled = read_until(node, "snapshot", whole / 2, move |bytes, _| {
        tell.send(bytes).unwrap()
    });
    let (child, _home) = stalled.args(["--output", &earlier]).spawn();
    told.recv().unwrap();
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.signal(), output.stdout),
        (Some(Signal::SIGINT as i32), Vec::new())
    );
    assert_eq!(std::fs::read_to_string(earlier).unwrap(), "the earlier one");
    unrouted("check").args(dist(node)).run().exits(0);

    let doomed = node.clone();
    let dying = read_until(node, "check", whole / 2, move |_, client| {
        doomed.signal("SIGKILL").unwrap();
        let _ = client.shutdown(Shutdown::Both);
    });
    dying.run().exits(2).says(&["lost the connection"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_stops_writes_and_no_secret_is_left_anywhere() {
    const PASSWORD: &str = "correct-horse";
    let (cluster, scratch) = (start(ANY, None, 1).await, Scratch::new());
    let (node, journal) = (&cluster.nodes()[0], scratch.path("journal.sqlite"));
    teaching::declare(node).await.unwrap();
    let mut client = Client::connect(node, "/").await.unwrap();

    let unbind = "unbind --source orders --destination billing --routing-key order.created.# --reason test --journal";
    unrouted("bind --source metrics --destination billing --journal")
        .args([&journal])
        .args(api(node))
        .run()
        .exits(0);
    // With 40 kB the file opens, and it is the entry that does not fit.
    for (blocks, reason) in [(0, "x".into()), (80, "x".repeat(100_000))] {
        let full = unrouted_under(
            &format!("trap '' XFSZ; ulimit -f {blocks}"),
            &unbind.replace("test", &reason),
        );
        full.args([&journal])
            .args(api(node))
            .run()
            .exits(2)
            .says(&["cannot use the journal"]);
    }
    assert!(
        client
            .reaches("orders", "order.created.eu", &Value::Null, "billing")
            .await
            .unwrap()
    );
    unrouted("snapshot --output /dev/full")
        .args(dist(node))
        .run()
        .exits(2)
        .says(&["No space left"]);
    unrouted(unbind)
        .args([&journal])
        .args(api(node))
        .run()
        .exits(0);

    node.api(
        "PUT",
        "users/keeper",
        Some(json!({"password": PASSWORD, "tags": "administrator"})),
    )
    .await
    .unwrap();
    node.api(
        "PUT",
        "permissions/%2F/keeper",
        Some(json!({"configure": ".*", "write": ".*", "read": ".*"})),
    )
    .await
    .unwrap();
    let cookie = std::fs::read_to_string(node.cookie_file()).unwrap();
    let spy = format!(
        r#"sh -c '(echo "$@"; env) >>{}; exec sh "$0" "$@"' {:?}"#,
        scratch.path("child"),
        node.ctl_path()
    );
    let with_secrets = |line: &str, user: &str| {
        let [api, amqp] = [node.api_url(), node.amqp_uri()]
            .map(|url| url.replace("guest:guest", &format!("{user}:{PASSWORD}")));
        let run = unrouted(line)
            .env("UNROUTED_API", api)
            .env("UNROUTED_AMQP", amqp)
            .env("UNROUTED_PASSWORD", PASSWORD);
        run.env("UNROUTED_COOKIE", cookie.trim())
            .env("UNROUTED_JOURNAL", &journal)
            .env("UNROUTED_HISTORY", scratch.path("history"))
    };
    let mut said = std::fs::File::create(scratch.path("said")).unwrap();
    for (line, exits) in [
        ("check --declared-only", [0, 2]),
        ("publish --exchange metrics --body b", [0, 2]),
        ("probe", [0, 2]),
        ("check --help", [0, 0]),
    ] {
        for (user, code) in ["keeper", "nobody"].into_iter().zip(exits) {
            write!(said, "{:?}", with_secrets(line, user).run().exits(code)).unwrap();
        }
    }
    for (line, code) in [
        ("snapshot --output -", 0),
        ("freeze", 0),
        ("repair --apply", 4),
    ] {
        write!(
            said,
            "{:?}",
            with_secrets(line, "keeper")
                .args(["--ctl", &spy])
                .run()
                .exits(code)
        )
        .unwrap();
    }
    let watcher = Service::start(
        with_secrets("watch --listen 127.0.0.1:0", "keeper").args(["--dist", &node.dist_address()]),
    );
    until("it has checked", async || {
        watcher.get("/readyz").await.0 == 200
    })
    .await;
    write!(said, "{:?}", watcher.get("/metrics").await).unwrap();

    let files: Vec<_> = std::fs::read_dir(scratch.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(
        ["child", "said", "history", "journal.sqlite"]
            .iter()
            .all(|name| files.iter().any(|file| file.ends_with(name)))
    );
    for file in files {
        let content = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert!(
            !content.contains(PASSWORD) && !content.contains(cookie.trim()),
            "{file:?}"
        );
    }
}
