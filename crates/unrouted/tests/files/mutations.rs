//! Real samples, damaged at random from a fixed seed. `scripts/fuzz` searches further.

use crate::parsers;
use crate::support::data;

const ROUNDS: usize = 300;

fn damage(sample: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..24));
        let elsewhere = &sample[random.usize(..sample.len())..];
        let replacement = match random.u8(..5) {
            0 => Vec::new(),
            1 => (start..end).map(|_| random.u8(..)).collect(),
            2 => elsewhere[..elsewhere.len().min(random.usize(..80))].to_vec(),
            3 => b"18446744073709551615".to_vec(),
            _ => random
                .choice(["é", "\n", "\t", "\"", "#.", "[", "}", "\\"])
                .unwrap()
                .into(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

#[test]
fn no_damage_to_a_sample_makes_a_parser_panic() {
    let file: fn(&[u8]) -> bool = parsers::file;
    for (parser, sample) in [
        (file, "format-1/snapshot.json"),
        (file, "listings/3.13.7/list_bindings.txt"),
        (file, "listings/3.13.7/list_bindings.csv"),
        (file, "listings/3.13.7/definitions.json"),
        (file, "wire/dumps.txt"),
        (parsers::contracts, "format-1/routes.toml"),
        (parsers::scrape, "wire/scrape.txt"),
        (parsers::frames, "wire/pages.etf"),
    ] {
        let (whole, mut random) = (
            std::fs::read(data(sample)).unwrap(),
            fastrand::Rng::with_seed(1),
        );
        assert!(parser(&whole), "{sample} is refused as it is");
        let refused = (0..ROUNDS)
            .filter(|_| !parser(&damage(&whole, &mut random)))
            .count();
        assert!(
            0 < refused && refused < ROUNDS,
            "{refused} damaged copies of {sample} are refused"
        );
    }
}
