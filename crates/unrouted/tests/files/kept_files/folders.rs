//! A folder holds other files too.

use super::CLEAN;
use crate::support::{Scratch, read, texts, unrouted};

fn folder_with_topology() -> Scratch {
    let folder = Scratch::new();
    folder.write(CLEAN, read(&format!("inputs/{CLEAN}")));
    folder
}

#[test]
fn stray_files_are_passed_over_with_one_note() {
    let folder = folder_with_topology();
    folder.write("topology.tf", read("inputs/topology.tf"));
    folder.write("Makefile", "all:\n\tkubectl\tapply\n");
    folder.write("logo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff");
    folder.write(
        "dump.sh",
        "#!/bin/sh\nrabbitmqctl eval 'ets:tab2list(rabbit_route).'\n",
    );
    folder.write(
        "advanced.config",
        "[{rabbit,[{default_pass,<<\"hunter2\">>}]}].\n",
    );
    let named = unrouted("check")
        .from([folder.path("advanced.config")])
        .run();
    named.exits(2).never_says("hunter2");
    folder.write("pyproject.toml", "[project]\nname = \"shop\"\n");
    folder.write(
        "deployment.yaml",
        "apiVersion: v1\nkind: {{ .Values.kind }}\n  x: [\n",
    );
    let path = folder.path("");
    let clean = folder.path(CLEAN);
    for arguments in [
        vec!["--from", &path],
        vec!["--from", &clean, "--expect", &path],
    ] {
        let report = unrouted("check").args(arguments).json().exits(0).value();
        assert_eq!(report["counts"]["bindings"], 3);
        let [note] = texts(&report["notes"])[..] else {
            panic!("not one note: {}", report["notes"]);
        };
        assert!(note.starts_with("7 files were skipped"), "{note}");
        assert!(note.contains("terraform show -json"), "{note}");
    }
}

#[test]
fn a_diff_names_what_it_skipped_and_what_cannot_be_imported() {
    let folder = folder_with_topology();
    folder.write("Makefile", "all:\n");
    let diff = || unrouted("diff --fail-on effect").args([folder.path(CLEAN)]);
    diff()
        .args([folder.path("")])
        .run()
        .exits(0)
        .says(&["Makefile was skipped"]);
    let invalid = crate::support::data("inputs/definitions-ttl-as-text.json");
    diff()
        .args([invalid])
        .run()
        .exits(3)
        .says(&["`x-message-ttl` is the string"]);
}

#[test]
fn a_damaged_input_is_never_taken_for_a_stray_file() {
    let clean = read(&format!("inputs/{CLEAN}"));
    let utf16_without_mark: Vec<u8> = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        &clean.as_bytes()[..300],
        &clean.as_bytes()[300..],
        &utf16_without_mark,
        b"{\"queues\": [{\"name\": \"caf\xe9\"}]}",
        b"events\texchange\taudit\tqueue\tm.#\t[]\n",
        b"Error: unable to perform an operation on node\n",
        b"{\"error\":\"not_authorised\",\"reason\":\"Login failed\"}",
        b"",
        &clean.as_bytes()[..30],
        clean.replace('"', "'").as_bytes(),
        "{“queues”: []}".as_bytes(),
        format!("<<<<<<< HEAD\n{clean}\n=======\n{clean}\n>>>>>>> main\n").as_bytes(),
        b"apiVersion: v1\nkind: Secret\ndata:\n  definitions.json: eyJxdWV1Z\n",
    ] {
        let folder = folder_with_topology();
        folder.write("other.txt", content);
        let check = unrouted("check").from([folder.path("")]).run();
        check.exits(2).says(&["other.txt"]);
    }
}
