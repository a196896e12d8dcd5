//! What any input at all is put through, by the mutation test and by the fuzzer. Nothing here may panic.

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

/// Printed terms, listings, exports and snapshots. Each returns whether the input was accepted.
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

pub(crate) fn contracts(bytes: &[u8]) -> bool {
    let (mut expected, snapshot) = (
        Expected::default(),
        import(include_bytes!("../data/format-1/snapshot.json")).unwrap(),
    );
    expected
        .add("input", bytes.to_vec(), Chosen::ByName, None)
        .map(|()| expected.check(&snapshot, &mut check(&snapshot, &[])))
        .is_ok()
}

pub(crate) fn scrape(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let Ok(counters) = Counters::from_scrape(&text, &text) else {
        return false;
    };
    let mut ledger = Ledger::default();
    for now in [1.0, 2.0] {
        ledger.observe(now, std::slice::from_ref(&counters), 10);
    }
    true
}

/// Erlang terms one after another, as a distribution frame holds them, each taken for a page of a read.
pub(crate) fn frames(mut bytes: &[u8]) -> bool {
    let mut reading = Reading::default();
    while !bytes.is_empty() {
        // A packed page does not tell where it ends.
        let rest = decode_prefix(bytes).map_or(&[][..], |(_, rest)| rest);
        if reading.accept(&bytes[..bytes.len() - rest.len()]).is_err() {
            return false;
        }
        bytes = rest;
    }
    reading
        .finish(String::new())
        .map(|snapshot| analyse(&snapshot))
        .is_ok()
}
