//! Input beyond the limits is refused by name, within a small part of the memory that it would take.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{Run, Scratch, answer_once, data, unrouted_under};

/// 400 MB of address space and a minute of processor time.
fn capped(line: &str) -> Run {
    unrouted_under("ulimit -v 400000; ulimit -t 60", line)
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_file_that_is_or_unpacks_too_large_is_refused_unread() {
    let scratch = Scratch::new();
    let sparse = scratch.write("large.json", "");
    std::fs::File::options()
        .write(true)
        .open(&sparse)
        .unwrap()
        .set_len((1 << 30) + 1)
        .unwrap();
    capped("check")
        .from([&sparse])
        .run()
        .exits(2)
        .says(&["large.json", "larger than 1 GiB"]);
    let blanks = packed(&vec![b' '; 16 << 20]);
    capped("check --from -")
        .stdin(blanks.repeat(65))
        .run()
        .exits(2)
        .says(&["unpacks to more than 1 GiB"]);
    capped("check --from /dev/zero")
        .run()
        .exits(2)
        .says(&["out of memory"]);

    let snapshot = packed(&std::fs::read(data("format-1/snapshot.json")).unwrap());
    capped("check --from -")
        .stdin([snapshot, blanks.repeat(5)].concat())
        .run()
        .exits(1)
        .says(&["1 dead binding"]);
}

#[test]
fn deep_nesting_and_endless_repetition_are_refused() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let laughs: String = (1..12)
        .map(|level| {
            format!(
                "l{level}: &l{level} [{}]\n",
                format!("*l{},", level - 1).repeat(9)
            )
        })
        .collect();
    for (name, input, cause) in [
        (
            "terms.txt",
            format!("[{{route,{deep},undefined}}]."),
            "nested",
        ),
        (
            "export.json",
            format!(r#"{{"queues":[{{"name":"q","arguments":{{"a":{deep}}}}}]}}"#),
            "recursion limit",
        ),
        (
            "routes.toml",
            format!("[[route]]\nheaders = {{a = {deep}}}"),
            "recurs",
        ),
        (
            "queue.yaml",
            format!("apiVersion: rabbitmq.com/v1beta1\nkind: Queue\nl0: &l0 [a]\n{laughs}"),
            "queue.yaml",
        ),
        ("blank.txt", "\n".repeat(1_000_000), "it is empty"),
    ] {
        capped("check --expect")
            .file(name, input)
            .from([data("format-1/snapshot.json")])
            .run()
            .exits(2)
            .says(&[name, cause]);
    }
    let line = format!(r#"{{"exchange":"","routing_key":"","headers":{{"a":{deep}}}}}"#);
    capped("explain --batch -")
        .from([data("format-1/snapshot.json")])
        .stdin(line)
        .run()
        .exits(2)
        .says(&["line 1", "recursion limit"]);
}

#[test]
fn a_reply_that_is_too_large_is_refused_unread() {
    let (url, _server) = answer_once("HTTP/1.1 200 OK\r\nContent-Length: 1073741825\r\n\r\n{");
    capped("check --api")
        .args([url])
        .run()
        .exits(2)
        .says(&["more than 1 GiB in one reply"]);
    // A page that claims to unpack to 4 GB.
    let node = r#"sh -c 'echo unrouted-page:g1D/////eJw=' --"#;
    capped("check --ctl")
        .args([node])
        .run()
        .exits(2)
        .says(&["too large"]);
}
