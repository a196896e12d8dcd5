//! Terminal sessions, as people paste and save them.
//!
//! A dump is a routing table as `rabbitmqctl eval` prints it, and a listing is the output of
//! `rabbitmqctl list_bindings`.

use unrouted_core::import::{Chosen, ImportErrorKind, Importer};

use crate::dumps::truth;
use crate::limits::gzip;
use crate::support::{Ran, Scratch, read, texts, unrouted};

const DAMAGED: &str = "dumps/3.13.7-mnesia/damaged";
const HEALTHY: &str = "dumps/3.13.7-mnesia/healthy";
const EDGES: &str = "rabbit_topic_trie_edge";
const BINDINGS: &str = "rabbit_topic_trie_binding";
const PROMPT: &str = "[root@mq-0 ~]#";

/// The command that dumps a table, and its output from the samples in `folder`.
fn dump(prompt: &str, folder: &str, table: &str) -> String {
    let output = read(&format!("{folder}/{table}.txt"));
    format!("{prompt} rabbitmqctl eval 'ets:tab2list({table}).'\n{output}")
}

/// The command that lists the bindings, and its output from the samples in `folder`.
fn listing(prompt: &str, folder: &str) -> String {
    let output = read(&format!("{folder}/list_bindings.txt"));
    format!("{prompt} rabbitmqctl list_bindings -p lab\n{output}")
}

/// A session on a damaged node, with some lines and outputs that are of no use.
fn damaged_session() -> String {
    [
        "Last login: Fri Dec 25 02:14:07\n".to_owned(),
        dump(PROMPT, DAMAGED, BINDINGS),
        format!("{PROMPT} rabbitmqctl list_vhosts\nListing vhosts ...\nname\nlab\n"),
        listing(PROMPT, DAMAGED),
        format!("{PROMPT} \n"),
        dump(PROMPT, DAMAGED, "rabbit_khepri_topic_trie"),
        dump(PROMPT, DAMAGED, "rabbit_index_route"),
        dump(PROMPT, DAMAGED, EDGES),
        format!("{PROMPT} "),
    ]
    .concat()
}

fn healthy_session(prompt: &str) -> String {
    listing(prompt, HEALTHY) + &dump(prompt, HEALTHY, EDGES) + &dump(prompt, HEALTHY, BINDINGS)
}

fn check(paste: impl Into<Vec<u8>>) -> Ran {
    unrouted("check --from -").stdin(paste).run()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_session_reads_the_same_however_it_was_saved() {
    let plain = damaged_session();
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let coloured = plain.replace(PROMPT, "\x1b[1;32mPS C:\\Users\\ops>\x1b[0m");
    let variants = [
        ("plain", plain.clone().into_bytes()),
        ("byte order mark and CRLF", windows.clone().into_bytes()),
        ("UTF-16LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&windows, u16::to_be_bytes)),
        ("coloured PowerShell prompt", coloured.into_bytes()),
        ("tabs as spaces", plain.replace('\t', "    ").into_bytes()),
        ("gzip", gzip(plain.as_bytes())),
    ];
    for (variant, bytes) in variants {
        let ran = unrouted("check --from -").stdin(bytes).json().exits(1);
        assert_eq!(ran.damage_findings(), truth(DAMAGED), "{variant}");
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        check(utf16(&damaged_session(), to_bytes))
            .exits(2)
            .says(&["as UTF-8"]);
    }
}

#[test]
fn the_commands_say_which_node_each_dump_is_from() {
    let dump_in_pod = |pod, folder, table| {
        let prompt = format!("$ kubectl -n prod exec -it {pod} -c rabbitmq --");
        let output = read(&format!("{folder}/{table}.txt"));
        format!("{prompt} rabbitmqctl eval \"ets:tab2list({table}).\"\n{output}")
    };
    let paste = [
        dump_in_pod("mq-0", HEALTHY, EDGES),
        dump_in_pod("mq-1", DAMAGED, EDGES),
        dump_in_pod("mq-1", DAMAGED, BINDINGS),
        dump_in_pod("mq-0", HEALTHY, BINDINGS),
        read(&format!("{HEALTHY}/list_bindings.txt")),
    ];
    let dead = unrouted("check --from -")
        .stdin(paste.concat())
        .json()
        .exits(1)
        .findings("dead-binding");
    // The damaged sample has three dead topic bindings.
    assert_eq!(dead.len(), 3);
    for finding in dead {
        assert_eq!(texts(&finding["nodes"]), ["mq-1"]);
    }
}

fn check_two_files(mq1: String, mq2: String) -> Ran {
    let scratch = Scratch::new();
    let files = [scratch.write("mq1.txt", mq1), scratch.write("mq2.txt", mq2)];
    unrouted("check").from(files).run()
}

#[test]
fn a_prompt_or_an_ssh_command_names_the_node() {
    check_two_files(
        healthy_session("root@mq1:~#"),
        healthy_session("root@mq2:~#"),
    )
    .exits(0)
    .says(&["mq1 and mq2"]);
    check_two_files(
        healthy_session("$ ssh -i key -J bastion mq1 sudo"),
        healthy_session("$ ssh -i key -J bastion mq2 sudo"),
    )
    .exits(0)
    .says(&["mq1 and mq2"]);
}

#[test]
fn a_node_that_the_files_only_mention_is_never_taken_as_checked() {
    let check_mq1_with = |other_file| check_two_files(healthy_session("root@mq1:~#"), other_file);
    // The second file has no complete trie. If it is from mq2, the check is incomplete (exit 3).
    check_mq1_with(listing("root@mq1:~#", HEALTHY)).exits(0);
    check_mq1_with(listing("root@mq2:~#", HEALTHY))
        .exits(3)
        .says(&["listing from mq2"]);
    check_mq1_with(read(&format!("{HEALTHY}/rabbit_topic_trie_node.txt")))
        .exits(3)
        .says(&["mq2"]);
}

#[test]
fn a_listing_that_went_through_a_filter_is_not_taken_as_complete() {
    let piped_to =
        |program| damaged_session().replace("-p lab\n", &format!("-p lab | {program}\n"));
    check(piped_to("grep audit"))
        .exits(2)
        .says(&["went through grep"]);
    // `tee` removes no line, so the check runs, and finds the session's damage.
    check(piped_to("tee bindings.txt")).exits(1);
}

#[test]
fn a_cut_file_is_refused_with_its_name_the_line_and_the_cause() {
    let complete = read(&format!("{DAMAGED}/{EDGES}.txt"));
    let lines: Vec<&str> = complete.lines().collect();
    let scratch = Scratch::new();

    let head = scratch.write("edges.txt", lines[..7].join("\n"));
    unrouted("check")
        .from([&head])
        .run()
        .exits(2)
        .says(&[&format!("{head}, line 7"), "cut short"]);

    let tail = scratch.write("tail.txt", lines[3..].join("\n"));
    unrouted("check")
        .from([&tail])
        .run()
        .exits(2)
        .says(&["line 1", "cut short at the top"]);
}

#[test]
fn a_session_in_which_a_command_failed_is_refused() {
    let failure = "\n$ rabbitmqctl eval 'ets:tab2list(rabbit_topic_trie_edge).'\n\
                   Error: unable to perform an operation on node\n";
    check(damaged_session() + failure)
        .exits(2)
        .says(&["the command failed"]);
}

/// The kind of the error, if the importer refuses the bytes.
fn refusal(bytes: &[u8]) -> Option<ImportErrorKind> {
    let mut importer = Importer::default();
    if let Err(error) = importer.add("input", bytes.to_vec(), Chosen::ByName) {
        return Some(error.kind());
    }
    importer.finish(None).err().map(|error| error.kind())
}

#[test]
fn a_refusal_has_a_kind() {
    let newer_snapshot = br#"{"format":"unrouted-snapshot","version":2}"#;
    let key_with_tab = b"source_name\tdestination_name\trouting_key\nx\tq\ta\tb\n";
    assert_eq!(refusal(b"\n"), Some(ImportErrorKind::Empty));
    assert_eq!(refusal(b"caf\xe9\n"), Some(ImportErrorKind::NotText));
    assert_eq!(refusal(b"hello"), Some(ImportErrorKind::Unrecognised));
    assert_eq!(
        refusal(br#"{"queues":["#),
        Some(ImportErrorKind::Incomplete)
    );
    assert_eq!(
        refusal(br#"{"queues":[{}]}"#),
        Some(ImportErrorKind::Invalid)
    );
    assert_eq!(refusal(key_with_tab), Some(ImportErrorKind::Ambiguous));
    assert_eq!(
        refusal(newer_snapshot),
        Some(ImportErrorKind::UnsupportedVersion)
    );
}

/// A text or CSV listing that is cut between two rows is a valid, shorter listing.
fn is_between_rows(listing: &[u8], cut: usize) -> bool {
    let kept = &listing[..cut];
    listing[cut] == b'\n' || kept.trim_ascii_end().ends_with(b"]") || kept.ends_with(b"\"\n")
}

#[test]
fn no_cut_inside_a_row_or_a_term_is_accepted() {
    let files = [
        format!("{DAMAGED}/{EDGES}.txt"),
        format!("{DAMAGED}/list_bindings.txt"),
        format!("{DAMAGED}/definitions.json"),
        "dumps/4.2.5-khepri/damaged/rabbit_khepri_topic_trie_v3.txt".into(),
        "listings/3.13.7/list_bindings.json".into(),
        "listings/3.13.7/list_bindings.csv".into(),
    ];
    for file in files {
        let text = read(&file);
        let complete = text.trim_end().as_bytes();
        let is_text_or_csv = file.contains("list_bindings") && !file.ends_with("json");
        for cut in 0..complete.len() {
            let is_refused = refusal(&complete[..cut]).is_some();
            assert!(
                is_refused || (is_text_or_csv && is_between_rows(complete, cut)),
                "{file} was accepted when cut after {:?}",
                String::from_utf8_lossy(&complete[cut.saturating_sub(40)..cut])
            );
        }
    }
}
