//! Listings, exports and API replies of one topology with awkward names must all read the same.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Run, data, read, text, unrouted};

/// Source, key, kind and destination of each binding that was read.
pub(crate) fn bindings(run: Run) -> BTreeSet<[String; 4]> {
    let snapshot = run.run().exits(0).value();
    let by_source = snapshot["vhosts"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|vhost| vhost[1]["bindings"].as_array().unwrap());
    let rows = by_source.flat_map(|entry| {
        entry[1]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| [&entry[0], &row[0], &row[1], &row[2]])
    });
    rows.map(|row| row.map(|cell| text(cell).to_owned()))
        .collect()
}

fn expected() -> BTreeSet<[String; 4]> {
    let listed: Vec<Value> =
        serde_json::from_str(&read("listings/4.2.5/api-bindings.json")).unwrap();
    let row = |binding: &Value| {
        ["source", "routing_key", "destination_type", "destination"]
            .map(|field| text(&binding[field]).to_owned())
    };
    listed
        .iter()
        .filter(|binding| binding["source"] != "")
        .map(row)
        .collect()
}

#[test]
fn every_format_gives_the_same_bindings() {
    for version in ["3.10.8", "3.13.7", "4.2.5"] {
        for file in [
            "list_bindings.txt",
            "list_bindings.json",
            "list_bindings.csv",
            "api-bindings.json",
            "definitions.json",
            "definitions-vhost.json",
        ] {
            if (version, file) == ("4.2.5", "list_bindings.csv") {
                continue;
            }
            let mut expected = expected();
            expected.retain(|row| !file.starts_with("definitions") || row[3] != "exclusive.q");
            assert_eq!(
                bindings(
                    unrouted("snapshot --output -")
                        .from([data(&format!("listings/{version}/{file}"))])
                ),
                expected,
                "{version} {file}"
            );
        }
    }
}

#[test]
fn three_listings_in_any_format_count_the_same() {
    for format in ["txt", "json", "csv"] {
        let files = ["queues", "bindings", "exchanges"]
            .map(|kind| data(&format!("listings/3.13.7/list_{kind}.{format}")));
        let counts = unrouted("check").from(files).json().exits(0).value()["counts"].clone();
        assert_eq!(
            [&counts["exchanges"], &counts["queues"], &counts["bindings"]],
            [&json!(14), &json!(13), &json!(expected().len())],
            "{format}"
        );
    }
}

#[test]
fn a_csv_listing_that_rabbitmqctl_abandoned_is_not_taken_for_whole() {
    let (partial, complaint) = (
        read("listings/4.2.5/list_bindings.csv"),
        read("listings/4.2.5/list_bindings.csv.stderr"),
    );
    unrouted("check --from -")
        .stdin(partial.clone() + &complaint)
        .run()
        .exits(2)
        .says(&["the command failed", "--formatter json"]);
    unrouted("check --from -")
        .stdin(partial)
        .run()
        .says(&["may be partial"]);
}

#[test]
fn columns_may_come_in_any_order_with_or_without_a_header() {
    let pastes = [
        "routing_key\tdestination_name\tsource_name\na.#\tq\tx\n",
        "$ rabbitmqctl -s list_bindings routing_key source_name destination_name\na.#\tx\tq\n$ ",
        "Listing bindings for vhost /...\nx\texchange\tq\tqueue\ta.#\t[]\n",
        "\"Friday's, all\",\"\",\"\"\n\"Source Name\",\" Destination Name \",\"Routing Key\"\n\"\",\"\",\"\"\n\"x\",\"q\",\"a.#\"\n",
        "Source Name\tDestination Name\tRouting Key\tdestination_kind \rx\tq\ta.#\tqueue  \r",
        "Bindings on Friday\n\nSource_Name;Destination_Name;Routing_Key\nx;q;a.#\n;;\n",
        "source_name     source_kind     destination_name        destination_kind        routing_key     arguments\n        exchange        q       queue   q       []\nx       exchange        q       queue   a.#     [{\"a b\",1}]\n",
    ];
    for paste in pastes {
        assert_eq!(
            bindings(unrouted("snapshot --output - --from -").stdin(paste)),
            [["x", "a.#", "queue", "q"].map(String::from)].into(),
            "{paste}"
        );
    }
}

#[test]
fn what_cannot_be_read_in_one_way_is_refused_with_the_cause() {
    let refusals = [
        (
            "source_name\tdestination_name\nx\tq\n",
            "`routing_key` is missing",
        ),
        (
            "source_name\tdestination_name\trouting_key\nx\tq\ta\tb\n",
            "two ways",
        ),
        ("x\texchange\tq\tqueue\ta\t[]\n", "columns are not known"),
        (
            r#"{"error":"not_authorised","reason":"Not administrator user"}"#,
            "Not administrator user",
        ),
        (
            r#"{"items":[{"name":"q","vhost":"/","durable":true}],"total_count":250}"#,
            "only 1 of its 250",
        ),
        (
            r#"{"exchanges":[{"name":"x","vhost":"/"}]}"#,
            "`type` is missing",
        ),
        (
            "{\"queues\":[{\"name\":\"q\",\n\"arguments\":{\"x-message-ttl\":${ttl}}}]}",
            "line 2: this is a template",
        ),
        (r#"{"format":"unrouted-snapshot","version":2}"#, "format 2"),
        (r#"{"name":"package","version":"1.0"}"#, "not recognised"),
        ("<html>502 Bad Gateway</html>", "not recognised"),
        (
            "name,messages,consumers\nq,3,1\n,3,1\n",
            "line 3: a queue has no name",
        ),
        (
            "name,type,messages\nq,classic,3\nTotal,,3\n",
            "line 3: the row has no `type`",
        ),
        ("[]", "nothing to say which table"),
        ("", "empty"),
    ];
    for (input, cause) in refusals {
        unrouted("check --from -")
            .stdin(input)
            .run()
            .exits(2)
            .says(&["stdin", cause]);
    }
}
