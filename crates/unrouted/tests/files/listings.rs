//! Listings, exports and API replies of one topology with awkward names must all read the same.
//!
//! A listing is the output of a command such as `rabbitmqctl list_bindings`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Run, data, read, text, unrouted};

/// The source, key, destination kind and destination name of a binding.
type BindingRow = [String; 4];

/// Runs `snapshot --output -`, and returns the bindings in the snapshot.
pub(crate) fn bindings(run: Run) -> BTreeSet<BindingRow> {
    let snapshot = run.run().exits(0).value();
    let mut rows = BTreeSet::new();
    // A snapshot stores each map as a list of `[name, value]`.
    for vhost in snapshot["vhosts"].as_array().unwrap() {
        for source in vhost[1]["bindings"].as_array().unwrap() {
            for binding in source[1].as_array().unwrap() {
                // A binding starts with its key, the kind of its destination, and that
                // destination's name.
                let cells = [&source[0], &binding[0], &binding[1], &binding[2]];
                rows.insert(cells.map(|cell| text(cell).to_owned()));
            }
        }
    }
    rows
}

/// The bindings of the sample topology, without those of the default exchange.
fn expected_bindings() -> BTreeSet<BindingRow> {
    let reply = read("listings/4.2.5/api-bindings.json");
    let mut rows = BTreeSet::new();
    for binding in serde_json::from_str::<Vec<Value>>(&reply).unwrap() {
        if binding["source"] != "" {
            let fields = ["source", "routing_key", "destination_type", "destination"];
            rows.insert(fields.map(|field| text(&binding[field]).to_owned()));
        }
    }
    rows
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
            // rabbitmqctl failed partway through this listing, which has a test of its own below.
            if version == "4.2.5" && file == "list_bindings.csv" {
                continue;
            }
            let mut expected = expected_bindings();
            if file.starts_with("definitions") {
                // An export of definitions leaves out exclusive queues.
                expected.retain(|[.., destination]| destination != "exclusive.q");
            }
            let path = data(&format!("listings/{version}/{file}"));
            let found = bindings(unrouted("snapshot --output -").from([path]));
            assert_eq!(found, expected, "{version} {file}");
        }
    }
}

#[test]
fn three_listings_in_any_format_give_the_same_counts() {
    for format in ["txt", "json", "csv"] {
        let files = ["queues", "bindings", "exchanges"]
            .map(|kind| data(&format!("listings/3.13.7/list_{kind}.{format}")));
        let report = unrouted("check").from(files).json().exits(0).value();
        let counts = &report["counts"];
        assert_eq!(counts["exchanges"], 14, "{format}");
        assert_eq!(counts["queues"], 13, "{format}");
        assert_eq!(counts["bindings"], expected_bindings().len(), "{format}");
    }
}

#[test]
fn a_csv_listing_that_rabbitmqctl_abandoned_is_not_taken_as_complete() {
    let partial = read("listings/4.2.5/list_bindings.csv");
    let stderr = read("listings/4.2.5/list_bindings.csv.stderr");
    unrouted("check --from -")
        .stdin(partial.clone() + &stderr)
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
        // The header gives the columns.
        "routing_key\tdestination_name\tsource_name\na.#\tq\tx\n",
        // The command gives the columns.
        "$ rabbitmqctl -s list_bindings routing_key source_name destination_name\na.#\tx\tq\n$ ",
        // The banner implies the default columns.
        "Listing bindings for vhost /...\nx\texchange\tq\tqueue\ta.#\t[]\n",
        // A spreadsheet's CSV, with a title and an empty row.
        concat!(
            "\"Friday's, all\",\"\",\"\"\n",
            "\"Source Name\",\" Destination Name \",\"Routing Key\"\n",
            "\"\",\"\",\"\"\n",
            "\"x\",\"q\",\"a.#\"\n",
        ),
        // Lines that end in spaces and a carriage return.
        "Source Name\tDestination Name\tRouting Key\tdestination_kind \rx\tq\ta.#\tqueue  \r",
        // Semicolons.
        "Bindings on Friday\n\nSource_Name;Destination_Name;Routing_Key\nx;q;a.#\n;;\n",
        // Tabs that a terminal turned into spaces.
        concat!(
            "source_name     source_kind     destination_name        destination_kind        ",
            "routing_key     arguments\n",
            "        exchange        q       queue   q       []\n",
            "x       exchange        q       queue   a.#     [{\"a b\",1}]\n",
        ),
    ];
    let expected = BTreeSet::from([["x", "a.#", "queue", "q"].map(String::from)]);
    for paste in pastes {
        let found = bindings(unrouted("snapshot --output - --from -").stdin(paste));
        assert_eq!(found, expected, "{paste}");
    }
}

#[test]
fn an_input_that_cannot_be_read_is_refused_with_the_cause() {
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
        ("[]", "no command or file name says which table"),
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
