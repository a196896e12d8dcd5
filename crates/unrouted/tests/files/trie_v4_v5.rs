//! The topic tables of RabbitMQ 4.3. These rows are written after its source: no such broker could be run.

use std::collections::BTreeSet;

use crate::support::{Ran, set, unrouted};

fn audit(version: u8, edit: impl Fn(&mut Vec<String>, &mut Vec<String>)) -> BTreeSet<String> {
    check(version, edit).audit()
}

fn check(version: u8, edit: impl Fn(&mut Vec<String>, &mut Vec<String>)) -> Ran {
    let source = r#"{<<"/">>,<<"x">>}"#;
    let root = if version == 4 { "root".to_owned() } else { format!("{{root,{source}}}") };
    let edge =
        |from: &str, word, to, children| format!(r#"{{{{{source},{from},<<"{word}">>}},#Ref<0.1.{to}>,{children}}}"#);
    let leaf =
        |place: &str, key, queue| format!(r#"{{{{{place},<<"{key}">>,{{resource,<<"/">>,queue,<<"{queue}">>}}}}}}"#);
    let mut edges = vec![edge(&root, "a", 1, 2), edge("#Ref<0.1.1>", "b", 2, 0), edge("#Ref<0.1.1>", "#", 3, 0)];
    let mut leaves =
        vec![leaf("#Ref<0.1.2>", "a.b", "one"), leaf("#Ref<0.1.3>", "a.#", "two"), leaf(&root, "", "three")];
    edit(&mut edges, &mut leaves);
    let listing = "source_name\tdestination_name\trouting_key\targuments\n\
        x\tone\ta.b\t[]\nx\tone\ta.b\t[{\"twin\",1}]\nx\ttwo\ta.#\t[]\nx\tthree\t\t[]\n";
    unrouted("check --from -").stdin(format!("{listing}[{}]\n[{}]\n", edges.join(",\n"), leaves.join(",\n"))).json()
}

#[test]
fn healthy_tables_give_no_finding() {
    for version in [4, 5] {
        assert_eq!(audit(version, |_, _| {}), set::<&str>([]));
    }
}

#[test]
fn each_kind_of_damage_is_found() {
    for version in [4, 5] {
        assert_eq!(audit(version, |edges, _| drop(edges.remove(2))), set(["dead-binding / x two a.#"]));
        assert_eq!(audit(version, |_, leaves| drop(leaves.remove(0))), set(["dead-binding / x one a.b"]));
        assert_eq!(audit(version, |_, leaves| drop(leaves.pop())), set(["dead-binding / x three "]));
        assert_eq!(
            audit(version, |_, leaves| leaves.push(leaves[1].replace("two", "old"))),
            set(["stale-route / x old a.#"])
        );
        let low = audit(version, |edges, _| edges[0] = edges[0].replace(",2}", ",1}"));
        assert_eq!(low, set(["fragile-binding / x one a.b", "fragile-binding / x two a.#"]));
    }
}

#[test]
fn a_stale_row_on_the_shared_root_is_found_though_it_names_no_exchange() {
    assert_eq!(
        audit(4, |_, leaves| leaves.push(leaves[2].replace("three", "old"))),
        set(["stale-route / amq.topic old "])
    );
}

#[test]
fn the_empty_key_is_a_risk_only_on_v4() {
    assert_eq!([4, 5].map(|version| check(version, |_, _| {}).findings("shared-empty-key").len()), [1, 0]);
}
