//! Terminal sessions as people paste and save them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use unrouted_core::import::{Chosen, Importer};

use crate::dumps::truth;
use crate::support::{Scratch, read, set, texts, unrouted};

const DAMAGED: &str = "dumps/3.13.7-mnesia/damaged";

fn session() -> String {
    let dump = |table: &str| {
        format!(
            "[root@mq-0 ~]# rabbitmqctl eval 'ets:tab2list({table}).'\n{}",
            read(&format!("{DAMAGED}/{table}.txt"))
        )
    };
    [
        "Last login: Fri Dec 25 02:14:07\n".to_owned(),
        dump("rabbit_topic_trie_binding"),
        "[root@mq-0 ~]# rabbitmqctl list_vhosts\nListing vhosts ...\nname\nlab\n".to_owned(),
        format!(
            "[root@mq-0 ~]# rabbitmqctl list_bindings -p lab\n{}[root@mq-0 ~]# \n",
            read(&format!("{DAMAGED}/list_bindings.txt"))
        ),
        dump("rabbit_khepri_topic_trie"),
        dump("rabbit_index_route"),
        dump("rabbit_topic_trie_edge"),
        "[root@mq-0 ~]# ".to_owned(),
    ]
    .concat()
}

#[test]
fn a_session_reads_the_same_however_it_was_saved() {
    let (plain, windows) = (session(), session().replace('\n', "\r\n"));
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(plain.as_bytes()).unwrap();
    let variants = [
        plain.clone().into_bytes(),
        format!("\u{feff}{windows}").into_bytes(),
        format!("\u{feff}{windows}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        plain.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        plain
            .replace("[root@mq-0 ~]#", "\x1b[1;32mPS C:\\Users\\ops>\x1b[0m")
            .into_bytes(),
        plain.replace('\t', "    ").into_bytes(),
        packed.finish().unwrap(),
    ];
    for (number, variant) in variants.into_iter().enumerate() {
        assert_eq!(
            unrouted("check --from -")
                .stdin(variant)
                .json()
                .exits(1)
                .audit(),
            truth(DAMAGED),
            "variant {number}"
        );
    }
}

#[test]
fn the_commands_say_which_node_each_dump_is_from() {
    let dump = |pod, state, table| {
        let output = read(&format!(
            "dumps/3.13.7-mnesia/{state}/rabbit_topic_trie_{table}.txt"
        ));
        format!(
            "$ kubectl -n prod exec -it {pod} -c rabbitmq -- rabbitmqctl eval \"ets:tab2list(rabbit_topic_trie_{table}).\"\n{output}"
        )
    };
    let listing = read("dumps/3.13.7-mnesia/healthy/list_bindings.txt");
    let paste = [
        dump("mq-0", "healthy", "edge"),
        dump("mq-1", "damaged", "edge"),
        dump("mq-1", "damaged", "binding"),
        dump("mq-0", "healthy", "binding"),
        listing,
    ];
    let dead = unrouted("check --from -")
        .stdin(paste.concat())
        .json()
        .exits(1)
        .findings("dead-binding");
    assert_eq!(
        (
            dead.len(),
            set(dead.iter().flat_map(|finding| texts(&finding["nodes"])))
        ),
        (3, set(["mq-1"]))
    );
}

#[test]
fn a_node_that_the_files_mention_is_never_taken_as_examined() {
    let healthy = |file: &str| read(&format!("dumps/3.13.7-mnesia/healthy/{file}.txt"));
    let listing = |prompt: &str| {
        format!(
            "{prompt} rabbitmqctl list_bindings -p lab\n{}",
            healthy("list_bindings")
        )
    };
    let session = |prompt: &str| {
        let dump = |table| {
            format!(
                "{prompt} rabbitmqctl eval 'ets:tab2list({table}).'\n{}",
                healthy(table)
            )
        };
        listing(prompt) + &dump("rabbit_topic_trie_edge") + &dump("rabbit_topic_trie_binding")
    };
    let check = |first: &str, second: String| {
        let scratch = Scratch::new();
        unrouted("check")
            .from([
                scratch.write("mq1.txt", session(first)),
                scratch.write("mq2.txt", second),
            ])
            .run()
    };
    check("root@mq1:~#", session("root@mq2:~#"))
        .exits(0)
        .says(&["mq1 and mq2"]);
    check(
        "$ ssh -i key -J bastion mq1 sudo",
        session("$ ssh -i key -J bastion mq2 sudo"),
    )
    .exits(0)
    .says(&["mq1 and mq2"]);
    check("root@mq1:~#", listing("root@mq1:~#")).exits(0);
    check("root@mq1:~#", listing("root@mq2:~#"))
        .exits(3)
        .says(&["listing from mq2"]);
    check("root@mq1:~#", healthy("rabbit_topic_trie_node"))
        .exits(3)
        .says(&["mq2"]);
}

#[test]
fn a_listing_that_went_through_a_filter_is_not_taken_for_whole() {
    let check = |pipe| {
        let paste = session().replace("-p lab\n", &format!("-p lab | {pipe}\n"));
        unrouted("check --from -").stdin(paste).run()
    };
    check("grep audit").exits(2).says(&["went through grep"]);
    check("tee bindings.txt").exits(1);
}

#[test]
fn a_cut_file_is_refused_with_its_name_the_place_and_the_cause() {
    let scratch = Scratch::new();
    let whole = read(&format!("{DAMAGED}/rabbit_topic_trie_edge.txt"));
    let file = scratch.write(
        "edges.txt",
        whole.lines().take(7).collect::<Vec<_>>().join("\n"),
    );
    unrouted("check")
        .from([&file])
        .run()
        .exits(2)
        .says(&[&format!("{file}, line 7"), "cut short"]);
    let file = scratch.write(
        "tail.txt",
        whole.lines().skip(3).collect::<Vec<_>>().join("\n"),
    );
    unrouted("check")
        .from([&file])
        .run()
        .exits(2)
        .says(&["line 1", "cut short at the top"]);
    let failed = "$ rabbitmqctl eval 'ets:tab2list(rabbit_topic_trie_edge).'\nError: unable to perform an operation on node\n";
    unrouted("check --from -")
        .stdin(session() + "\n" + failed)
        .run()
        .exits(2)
        .says(&["the command failed"]);
}

/// A listing that is cut between two rows is a shorter listing, which nothing can tell.
#[test]
fn no_cut_inside_a_row_or_a_term_is_accepted() {
    let files = [
        format!("{DAMAGED}/rabbit_topic_trie_edge.txt"),
        format!("{DAMAGED}/list_bindings.txt"),
        format!("{DAMAGED}/definitions.json"),
        "dumps/4.2.5-khepri/damaged/rabbit_khepri_topic_trie_v3.txt".into(),
        "listings/3.13.7/list_bindings.json".into(),
        "listings/3.13.7/list_bindings.csv".into(),
    ];
    for file in files {
        let whole = read(&file).trim_end().as_bytes().to_vec();
        let is_listing = file.contains("list_bindings") && !file.ends_with("json");
        for cut in 0..whole.len() {
            let between_rows = is_listing
                && (whole[cut] == b'\n'
                    || whole[..cut].trim_ascii_end().ends_with(b"]")
                    || whole[..cut].ends_with(b"\"\n"));
            let mut importer = Importer::default();
            let result = importer
                .add("cut", whole[..cut].to_vec(), Chosen::ByName)
                .and_then(|()| importer.finish(None));
            assert!(
                result.is_err() || between_rows,
                "{file} was accepted when cut after {:?}",
                String::from_utf8_lossy(&whole[cut.saturating_sub(40)..cut])
            );
        }
    }
}
