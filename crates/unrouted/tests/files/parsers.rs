//! The entry points through which the mutation test and the fuzzer give arbitrary bytes to each
//! parser.
//!
//! Each returns whether the input was accepted. None may panic, whatever the input.

use unrouted_core::explain::{Explainer, Question};
use unrouted_core::import::{Chosen, ImportError, Importer};
use unrouted_core::live::Reading;
use unrouted_core::plan::{Filter, Repair};
use unrouted_core::term::decode_prefix;
use unrouted_core::traffic::{Counters, Ledger};
use unrouted_core::{Expected, Message, Snapshot, Table, check};

fn import(bytes: &[u8]) -> Result<Snapshot, ImportError> {
    let mut importer = Importer::default();
    importer.add("input", bytes.to_vec(), Chosen::ByName)?;
    importer.finish(None)
}

/// Runs the analyses, because a damaged input that is accepted must not make them panic either.
fn analyse(snapshot: &Snapshot) {
    check(snapshot, &[]);
    Repair::plan(snapshot, &Filter::default(), "id");
    let explainer = Explainer::new(snapshot);
    for (vhost, topology) in &snapshot.vhosts {
        for (exchange, binding) in topology.all_bindings().take(3) {
            let message = Message {
                exchange,
                routing_key: &binding.key,
                headers: &Table::default(),
            };
            explainer.explain(&Question {
                vhost,
                message,
                intended: Some(b"q"),
            });
        }
    }
}

/// Table dumps, listings, exports and snapshots.
pub(crate) fn file(bytes: &[u8]) -> bool {
    let Ok(snapshot) = import(bytes) else {
        return false;
    };
    analyse(&snapshot);
    let mut saved = Vec::new();
    snapshot.write(&mut saved).unwrap();
    import(&saved).expect("what was saved opens again");
    true
}

/// A file of contracts, or any other file that `--expect` takes.
pub(crate) fn contracts(bytes: &[u8]) -> bool {
    let mut expected = Expected::default();
    if expected
        .add("input", bytes.to_vec(), Chosen::ByName, None)
        .is_err()
    {
        return false;
    }
    let snapshot = import(include_bytes!("../data/format-1/snapshot.json")).unwrap();
    let mut report = check(&snapshot, &[]);
    expected.check(&snapshot, &mut report);
    true
}

/// A page of Prometheus metrics.
pub(crate) fn scrape(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let Ok(counters) = Counters::from_scrape(&text, &text) else {
        return false;
    };
    let mut ledger = Ledger::default();
    // Two reads, a second apart, so that the ledger also compares them. At most 10 exchanges get a
    // count of their own.
    for now in [1.0, 2.0] {
        ledger.observe(now, std::slice::from_ref(&counters), 10);
    }
    true
}

/// Encoded Erlang terms, one after another. Each is taken as one page from a live node.
pub(crate) fn frames(mut bytes: &[u8]) -> bool {
    let mut reading = Reading::default();
    while !bytes.is_empty() {
        // A compressed page does not say where it ends, so it gets all the remaining bytes.
        let page_length = match decode_prefix(bytes) {
            Ok((_, rest)) => bytes.len() - rest.len(),
            Err(_) => bytes.len(),
        };
        let (page, rest) = bytes.split_at(page_length);
        if reading.accept(page).is_err() {
            return false;
        }
        bytes = rest;
    }
    let Ok(snapshot) = reading.finish(String::new()) else {
        return false;
    };
    analyse(&snapshot);
    true
}
