//! Erlang's external term format.
//!
//! Written here because the crates at hand copy every atom and binary, trust claimed lengths, and panic on
//! some tags. This decoder borrows from its input and allocates no more than the input justifies.

use std::borrow::Cow;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use super::{MAX_DEPTH, Term};

const VERSION: u8 = 131;
const NEW_FLOAT: u8 = 70;
const COMPRESSED: u8 = 80;
const NEW_PID: u8 = 88;
const NEW_PORT: u8 = 89;
const NEWER_REFERENCE: u8 = 90;
const SMALL_INTEGER: u8 = 97;
const INTEGER: u8 = 98;
const ATOM: u8 = 100;
const PID: u8 = 103;
const SMALL_TUPLE: u8 = 104;
const LARGE_TUPLE: u8 = 105;
const NIL: u8 = 106;
const STRING: u8 = 107;
const LIST: u8 = 108;
const BINARY: u8 = 109;
const SMALL_BIG: u8 = 110;
const NEW_FUN: u8 = 112;
const EXPORT: u8 = 113;
const NEW_REFERENCE: u8 = 114;
const SMALL_ATOM: u8 = 115;
const MAP: u8 = 116;
const ATOM_UTF8: u8 = 118;
const SMALL_ATOM_UTF8: u8 = 119;
const V4_PORT: u8 = 120;

/// A page of 2,000 rows unpacks to about 300 kB; one Khepri row can hold a million bindings.
const MAX_UNPACKED: usize = 512 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    #[error("an Erlang term is cut short")]
    Truncated,
    #[error("an Erlang term has the unsupported tag {0}")]
    Tag(u8),
    #[error("an Erlang term is too large or nested too deeply")]
    TooLarge,
}

/// Undoes `term_to_binary`'s compression, if it was applied.
pub fn inflate(bytes: &[u8]) -> Result<Cow<'_, [u8]>, DecodeError> {
    let Some(rest) = bytes.strip_prefix(&[VERSION, COMPRESSED]) else {
        return Ok(bytes.into());
    };
    let mut input = Input(rest);
    let size = input.length::<4>()?;
    if size > MAX_UNPACKED {
        return Err(DecodeError::TooLarge);
    }
    let mut plain = Vec::with_capacity(1 + size.min(1 << 20));
    plain.push(VERSION);
    match ZlibDecoder::new(input.0)
        .take(size as u64)
        .read_to_end(&mut plain)
    {
        Ok(read) if read == size => Ok(plain.into()),
        _ => Err(DecodeError::Truncated),
    }
}

/// Decodes the uncompressed term at the start of `bytes`, and returns it with the bytes that follow.
pub fn decode_prefix(bytes: &[u8]) -> Result<(Term<'_>, &[u8]), DecodeError> {
    let mut input = Input(bytes);
    match input.array()? {
        [VERSION] => Ok((input.term(0)?, input.0)),
        [other] => Err(DecodeError::Tag(other)),
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..length).ok_or(DecodeError::Truncated)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (first, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*first)
    }

    fn length<const N: usize>(&mut self) -> Result<usize, DecodeError> {
        Ok(self
            .array::<N>()?
            .iter()
            .fold(0, |length, byte| length << 8 | usize::from(*byte)))
    }

    fn sized<const N: usize>(&mut self) -> Result<Cow<'a, [u8]>, DecodeError> {
        let length = self.length::<N>()?;
        self.take(length).map(Cow::Borrowed)
    }

    fn terms<const N: usize>(&mut self, depth: usize) -> Result<Vec<Term<'a>>, DecodeError> {
        let length = self.length::<N>()?;
        let mut items = Vec::with_capacity(length.min(4096));
        for _ in 0..length {
            items.push(self.term(depth + 1)?);
        }
        Ok(items)
    }

    fn term(&mut self, depth: usize) -> Result<Term<'a>, DecodeError> {
        if depth > MAX_DEPTH {
            return Err(DecodeError::TooLarge);
        }
        let start = self.0;
        let [tag] = self.array()?;
        Ok(match tag {
            SMALL_ATOM | SMALL_ATOM_UTF8 => Term::Atom(self.sized::<1>()?),
            ATOM | ATOM_UTF8 => Term::Atom(self.sized::<2>()?),
            BINARY => Term::Binary(self.sized::<4>()?),
            STRING => Term::String(self.sized::<2>()?),
            SMALL_TUPLE => Term::Tuple(self.terms::<1>(depth)?),
            LARGE_TUPLE => Term::Tuple(self.terms::<4>(depth)?),
            NIL => Term::List(Vec::new()),
            LIST => {
                let mut items = self.terms::<4>(depth)?;
                items
                    .extend(Some(self.term(depth + 1)?).filter(|tail| tail.as_list() != Some(&[])));
                Term::List(items)
            }
            MAP => {
                let size = self.length::<4>()?;
                let fields = (0..size).map(|_| Ok((self.term(depth + 1)?, self.term(depth + 1)?)));
                Term::Map(fields.collect::<Result<_, _>>()?)
            }
            SMALL_INTEGER => Term::Integer(self.array::<1>()?[0].into()),
            INTEGER => Term::Integer(i32::from_be_bytes(self.array()?).into()),
            SMALL_BIG => self.big_integer()?,
            NEW_FLOAT => Term::Float(f64::from_be_bytes(self.array()?)),
            _ => {
                self.skip_handle(tag, depth)?;
                Term::Handle(start[..start.len() - self.0.len()].into())
            }
        })
    }

    fn big_integer(&mut self) -> Result<Term<'a>, DecodeError> {
        let [length, negative] = self.array()?;
        if length > 15 {
            return Err(DecodeError::TooLarge);
        }
        let size = self
            .take(length.into())?
            .iter()
            .rev()
            .fold(0, |size, byte| size << 8 | i128::from(*byte));
        Ok(Term::Integer(if negative == 0 { size } else { -size }))
    }

    fn skip_handle(&mut self, tag: u8, depth: usize) -> Result<(), DecodeError> {
        let (terms, bytes) = match tag {
            PID => (1, 9),
            NEW_PID | V4_PORT => (1, 12),
            NEW_PORT => (1, 8),
            NEW_REFERENCE => (1, 1 + 4 * self.length::<2>()?),
            NEWER_REFERENCE => (1, 4 + 4 * self.length::<2>()?),
            EXPORT => (3, 0),
            NEW_FUN => (0, self.length::<4>()?.saturating_sub(4)),
            other => return Err(DecodeError::Tag(other)),
        };
        for _ in 0..terms {
            self.term(depth + 1)?;
        }
        self.take(bytes).map(drop)
    }
}

impl Term<'_> {
    /// The first process of a node that exists only at our end of a connection.
    pub fn pid(node: &[u8], creation: u32) -> Term<'static> {
        let mut bytes = vec![NEW_PID];
        Term::Atom(node.into()).write(&mut bytes);
        bytes.extend([1, 0, creation].into_iter().flat_map(u32::to_be_bytes));
        Term::Handle(bytes.into())
    }

    /// As `term_to_binary`.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        self.write(&mut bytes);
        bytes
    }

    /// As `term_to_binary` with `compressed`.
    pub fn encode_compressed(&self) -> Vec<u8> {
        let plain = self.encode();
        let mut header = vec![VERSION];
        write_length(&mut header, COMPRESSED, plain.len() - 1);
        let mut packer = ZlibEncoder::new(header, Compression::default());
        packer
            .write_all(&plain[1..])
            .and_then(|()| packer.finish())
            .unwrap_or(plain)
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Atom(name) => {
                out.push(ATOM_UTF8);
                out.extend((name.len() as u16).to_be_bytes());
                out.extend_from_slice(name);
            }
            Self::Integer(number) => write_integer(out, *number),
            Self::Float(number) => {
                out.push(NEW_FLOAT);
                out.extend(number.to_be_bytes());
            }
            Self::Binary(bytes) => {
                write_length(out, BINARY, bytes.len());
                out.extend_from_slice(bytes);
            }
            Self::String(bytes) => Self::List(
                bytes
                    .iter()
                    .map(|byte| Self::Integer((*byte).into()))
                    .collect(),
            )
            .write(out),
            Self::List(items) => {
                if !items.is_empty() {
                    write_length(out, LIST, items.len());
                    items.iter().for_each(|item| item.write(out));
                }
                out.push(NIL);
            }
            Self::Tuple(items) => {
                match u8::try_from(items.len()) {
                    Ok(size) => out.extend([SMALL_TUPLE, size]),
                    Err(_) => write_length(out, LARGE_TUPLE, items.len()),
                }
                items.iter().for_each(|item| item.write(out));
            }
            Self::Map(fields) => {
                write_length(out, MAP, fields.len());
                fields
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .for_each(|term| term.write(out));
            }
            Self::Handle(bytes) => out.extend_from_slice(bytes),
        }
    }
}

fn write_length(out: &mut Vec<u8>, tag: u8, length: usize) {
    out.push(tag);
    out.extend((length as u32).to_be_bytes());
}

fn write_integer(out: &mut Vec<u8>, number: i128) {
    if let Ok(byte) = u8::try_from(number) {
        out.extend([SMALL_INTEGER, byte]);
    } else if let Ok(word) = i32::try_from(number) {
        out.push(INTEGER);
        out.extend(word.to_be_bytes());
    } else {
        let size = number.unsigned_abs();
        let length = 16 - size.leading_zeros() as usize / 8;
        out.extend([SMALL_BIG, length as u8, u8::from(number < 0)]);
        out.extend(&size.to_le_bytes()[..length]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample() -> Term<'static> {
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
            assert_eq!(
                decode_prefix(&inflate(&bytes).unwrap()).unwrap(),
                (sample(), &[][..])
            );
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
        assert_eq!(
            decode_prefix(&[VERSION, LIST, 255, 255, 255, 255]),
            Err(DecodeError::Truncated)
        );
        assert_eq!(
            inflate(&[VERSION, COMPRESSED, 255, 255, 255, 255]),
            Err(DecodeError::TooLarge)
        );
        let nested = [&[VERSION][..], &[SMALL_TUPLE, 1].repeat(100_000)].concat();
        assert_eq!(decode_prefix(&nested), Err(DecodeError::TooLarge));
    }

    proptest! {
        #[test]
        fn a_damaged_term_is_refused_or_decodes_to_something_encodable(place: prop::sample::Index, byte: u8) {
            let mut bytes = sample().encode();
            *place.get_mut(&mut bytes) = byte;
            if let Ok((term, _)) = decode_prefix(&bytes) {
                prop_assert!(decode_prefix(&term.encode()).is_ok());
            }
        }
    }
}
