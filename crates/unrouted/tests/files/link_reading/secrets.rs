//! No output holds a password, however the URI or the file is damaged.

use serde_json::json;

use super::{SECRET, export_with, parameter, snapshot_of, vhost};
use crate::support::{read, unrouted};

fn export_to(uri: &str) -> String {
    let definition = json!({"src-uri": "amqp:///a", "src-queue": "q", "dest-uri": uri});
    export_with(&[parameter("shovel", "s", definition)])
}

#[test]
fn a_uri_that_cannot_be_parsed_gives_no_address() {
    for uri in [
        "amqp://u:hunter2",
        "amqp://u:1/hunter2@eu.example.com",
        "amqp://u:p@hunter2/x@eu.example.com",
        "amqp://u:p@hunter2#x@eu.example.com",
        "amqp://u:hunter2?@eu.example.com",
        "amqp:/u:hunter2@eu.example.com",
        "u:hunter2@eu.example.com",
        "https://u:hunter2@eu.example.com",
        "amqp://u:hunter2@eu.example.com/%zz",
    ] {
        let snapshot = snapshot_of(&[("export.json", export_to(uri))]);
        let shovel = &vhost(&snapshot, "a")["links"]["shovels"][0];
        assert_eq!(shovel["destination"]["addresses"], json!([]), "{uri}");
    }
}

#[test]
fn no_command_prints_a_password() {
    let export = export_to("amqp://u:hunter2@eu.example.com/hq?password=hunter2");
    for command in [
        "check",
        "check --format json",
        "graph --vhost a --format dot",
        "explain --vhost a --exchange amq.default --routing-key q",
    ] {
        let run = unrouted(command).env("RUST_LOG", "trace");
        let ran = run.args(["--from"]).file("export.json", &export).run();
        assert_ne!(ran.code, 2, "{}", ran.stderr);
        ran.never_says(SECRET);
    }
}

#[test]
fn an_error_about_a_damaged_file_does_not_quote_a_password() {
    let unescaped = export_to("amqp://u:@hunter2").replace(":@", ":\"");
    let template = "{\"parameters\": [{\"value\": {\n\"uri\": \"amqp://u:hunter2@h\", \"n\": ${N}";
    let hash = "{\"users\": [{\"password_hash\": hunter2}]}";
    let yaml = read("links/secrets.yaml").replace("password: ", "password: [");
    for text in [&unescaped, template, hash, &yaml] {
        let ran = unrouted("check --from").file("damaged", text).run();
        ran.exits(2).never_says(SECRET);
    }
}
