//! Gives each parser real samples that were damaged at random. `scripts/fuzz` searches further.

use fastrand::Rng;

use crate::parsers;
use crate::support::data;

const COPIES_PER_SAMPLE: usize = 300;
/// The seed is fixed, so that a failure can be repeated.
const SEED: u64 = 1;
const SPECIAL_TEXTS: [&str; 8] = ["é", "\n", "\t", "\"", "#.", "[", "}", "\\"];

/// A copy of the sample in which one to three short pieces are replaced.
fn damage(sample: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..24));
        let other_part = &sample[random.usize(..sample.len())..];
        // Nothing, random bytes, another part of the sample, a huge number, or a special character.
        let replacement = match random.u8(..5) {
            0 => Vec::new(),
            1 => (start..end).map(|_| random.u8(..)).collect(),
            2 => other_part
                .iter()
                .take(random.usize(..80))
                .copied()
                .collect(),
            3 => u64::MAX.to_string().into_bytes(),
            _ => random.choice(SPECIAL_TEXTS).unwrap().into(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

fn parse_damaged_copies(accepts: fn(&[u8]) -> bool, file: &str) {
    let sample = std::fs::read(data(file)).unwrap();
    assert!(accepts(&sample), "{file} is refused without any damage");

    let mut random = Rng::with_seed(SEED);
    let mut refused_count = 0;
    for _ in 0..COPIES_PER_SAMPLE {
        if !accepts(&damage(&sample, &mut random)) {
            refused_count += 1;
        }
    }
    // Both outcomes must occur, or the damage tests only one path through the parser.
    assert!(
        0 < refused_count && refused_count < COPIES_PER_SAMPLE,
        "{refused_count} damaged copies of {file} are refused"
    );
}

#[test]
fn no_damage_to_a_sample_makes_a_parser_panic() {
    parse_damaged_copies(parsers::file, "format-1/snapshot.json");
    parse_damaged_copies(parsers::file, "listings/3.13.7/list_bindings.txt");
    parse_damaged_copies(parsers::file, "listings/3.13.7/list_bindings.csv");
    parse_damaged_copies(parsers::file, "listings/3.13.7/definitions.json");
    parse_damaged_copies(parsers::file, "wire/dumps.txt");
    parse_damaged_copies(parsers::contracts, "format-1/routes.toml");
    parse_damaged_copies(parsers::scrape, "wire/scrape.txt");
    parse_damaged_copies(parsers::frames, "wire/pages.etf");
}
