//! Tests that terms survive encoding, and that damaged input is refused without a panic.

use proptest::prelude::*;
use proptest::sample::Index;

use super::{DecodeError, decode_prefix, inflate, tag};
use crate::read::term::Term;

fn sample() -> Term<'static> {
    // The integers cover all three encodings: one byte (0 to 255), 32 bits, and big.
    let numbers = [0, 255, 256, -1, 1 << 40, -(1 << 63), u64::MAX.into()].map(Term::Integer);
    let map = Term::Map(vec![(Term::atom("k"), Term::Float(1.5))]);
    Term::tuple([
        Term::List(numbers.into()),
        map,
        Term::binary(b"\xff"),
        Term::pid(b"a@b", 7),
        Term::List(vec![]),
    ])
}

#[test]
fn a_term_survives_encoding_with_and_without_compression() {
    for bytes in [sample().encode(), sample().encode_compressed()] {
        let plain = inflate(&bytes).unwrap();
        let (term, rest) = decode_prefix(&plain).unwrap();
        assert_eq!(term, sample());
        assert!(rest.is_empty());
    }
}

#[test]
fn every_truncation_is_an_error() {
    let bytes = sample().encode();
    for length in 0..bytes.len() {
        assert_eq!(decode_prefix(&bytes[..length]), Err(DecodeError::Truncated));
    }
}

#[test]
fn claimed_sizes_and_deep_nesting_are_not_trusted() {
    // Four bytes of 255 claim a length of about four billion, and no data follows.
    let huge_list = [tag::VERSION, tag::LIST, 255, 255, 255, 255];
    assert_eq!(decode_prefix(&huge_list), Err(DecodeError::Truncated));

    let huge_when_unpacked = [tag::VERSION, tag::COMPRESSED, 255, 255, 255, 255];
    assert_eq!(inflate(&huge_when_unpacked), Err(DecodeError::TooLarge));

    // Each pair of bytes opens a tuple of one item, far beyond the limit `MAX_DEPTH`.
    let mut nested_tuples = vec![tag::VERSION];
    nested_tuples.extend([tag::SMALL_TUPLE, 1].repeat(100_000));
    assert_eq!(decode_prefix(&nested_tuples), Err(DecodeError::TooLarge));
}

proptest! {
    #[test]
    fn a_damaged_term_is_refused_or_can_be_encoded_again(index: Index, byte: u8) {
        let mut bytes = sample().encode();
        *index.get_mut(&mut bytes) = byte;
        if let Ok((term, _)) = decode_prefix(&bytes) {
            prop_assert!(decode_prefix(&term.encode()).is_ok());
        }
    }
}
