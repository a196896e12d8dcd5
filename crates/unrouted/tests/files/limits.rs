//! An input beyond a limit is refused with its name, in far less memory than reading it would take.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{Run, Scratch, answer_once, data, unrouted_under};

const SNAPSHOT: &str = "format-1/snapshot.json";

/// A command that gets 400 MB of address space and one minute of processor time.
fn limited(command_line: &str) -> Run {
    unrouted_under("ulimit -v 400000; ulimit -t 60", command_line)
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Gzip data that unpacks to 16 MiB of spaces. It can be repeated to make more.
fn gzipped_spaces() -> Vec<u8> {
    gzip(&vec![b' '; 16 << 20])
}

/// A list that is nested 100,000 deep. The syntax is the same in JSON, TOML and Erlang.
fn deep_list() -> String {
    "[".repeat(100_000) + &"]".repeat(100_000)
}

/// YAML in which each of eleven levels repeats the level before it nine times.
fn yaml_that_expands_hugely() -> String {
    let mut yaml = "apiVersion: rabbitmq.com/v1beta1\nkind: Queue\nl0: &l0 [a]\n".to_owned();
    for level in 1..12 {
        let aliases = format!("*l{},", level - 1).repeat(9);
        yaml += &format!("l{level}: &l{level} [{aliases}]\n");
    }
    yaml
}

#[test]
fn a_file_that_is_too_large_is_refused_unread() {
    let scratch = Scratch::new();
    let path = scratch.path("large.json");
    let sparse_file = std::fs::File::create(&path).unwrap();
    sparse_file.set_len((1 << 30) + 1).unwrap();
    limited("check")
        .from([&path])
        .run()
        .exits(2)
        .says(&["large.json", "larger than 1 GiB"]);
}

#[test]
fn a_file_without_an_end_is_refused() {
    limited("check --from /dev/zero")
        .run()
        .exits(2)
        .says(&["out of memory"]);
}

#[test]
fn gzip_is_refused_only_if_it_unpacks_to_too_much() {
    let spaces = gzipped_spaces();
    // 65 times 16 MiB is just over the limit of 1 GiB.
    limited("check --from -")
        .stdin(spaces.repeat(65))
        .run()
        .exits(2)
        .says(&["unpacks to more than 1 GiB"]);

    // 80 MiB of padding is within the limit, so the snapshot's dead binding is found.
    let snapshot = gzip(&std::fs::read(data(SNAPSHOT)).unwrap());
    limited("check --from -")
        .stdin([snapshot, spaces.repeat(5)].concat())
        .run()
        .exits(1)
        .says(&["1 dead binding"]);
}

#[test]
fn deep_nesting_and_endless_repetition_are_refused() {
    let assert_refused = |name: &str, content: String, cause: &str| {
        limited("check --expect")
            .file(name, content)
            .from([data(SNAPSHOT)])
            .run()
            .exits(2)
            .says(&[name, cause]);
    };
    let deep = deep_list();
    assert_refused(
        "terms.txt",
        format!("[{{route,{deep},undefined}}]."),
        "nested",
    );
    let export = format!(r#"{{"queues":[{{"name":"q","arguments":{{"a":{deep}}}}}]}}"#);
    assert_refused("export.json", export, "recursion limit");
    let contracts = format!("[[route]]\nheaders = {{a = {deep}}}");
    assert_refused("routes.toml", contracts, "recurs");
    assert_refused("queue.yaml", yaml_that_expands_hugely(), "queue.yaml");
    assert_refused("blank.txt", "\n".repeat(1_000_000), "it is empty");
}

#[test]
fn deep_nesting_in_a_batch_is_refused() {
    let deep = deep_list();
    let line = format!(r#"{{"exchange":"","routing_key":"","headers":{{"a":{deep}}}}}"#);
    limited("explain --batch -")
        .from([data(SNAPSHOT)])
        .stdin(line)
        .run()
        .exits(2)
        .says(&["line 1", "recursion limit"]);
}

#[test]
fn a_reply_that_is_too_large_is_refused_unread() {
    // The announced length is one byte more than 1 GiB.
    let (url, _server) = answer_once("HTTP/1.1 200 OK\r\nContent-Length: 1073741825\r\n\r\n{");
    limited("check --api")
        .args([url])
        .run()
        .exits(2)
        .says(&["more than 1 GiB in one reply"]);
}

#[test]
fn a_page_that_claims_to_unpack_to_4_gb_is_refused() {
    // A page is one piece of a node's reply. This one is a compressed Erlang term, in base64, whose
    // header gives the largest possible size.
    let fake_rabbitmqctl = "sh -c 'echo unrouted-page:g1D/////eJw=' --";
    limited("check --ctl")
        .args([fake_rabbitmqctl])
        .run()
        .exits(2)
        .says(&["too large"]);
}
