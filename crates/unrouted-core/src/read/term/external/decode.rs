//! Decodes a term (an Erlang value), as Erlang's `binary_to_term` does.
//!
//! Each encoded term starts with a tag, which is one byte that says what kind of term follows. A
//! handle is a pid, a port, a reference or a function, and is kept as its bytes.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::ZlibDecoder;

use super::tag;
use crate::read::term::{MAX_DEPTH, Term};

/// A node's usual message of 2,000 rows unpacks to about 300 kB, but one Khepri row can hold a
/// million bindings.
const MAX_UNPACKED_BYTES: usize = 512 << 20;

// The input can claim any length, so no more than this is reserved before the data has been seen.
const MAX_RESERVED_BYTES: usize = 1 << 20;
const MAX_RESERVED_ITEMS: usize = 4096;

/// Any integer of this many bytes fits in an `i128`.
const MAX_INTEGER_BYTES: u8 = 15;

/// Why bytes are not a term that this release can decode.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    #[error("the node's data is cut short or damaged. Try again")]
    Truncated,
    /// A term has this tag, which is not supported.
    #[error(
        "the node's data has a kind of value that this release cannot read (Erlang tag {0}). A \
         newer release of unrouted may read it"
    )]
    Tag(u8),
    #[error(
        "the node's data is too large or nested too deeply. If this happens again, report it as a \
         bug in unrouted"
    )]
    TooLarge,
}

/// Undoes the compression of `term_to_binary`. Bytes that are not compressed are returned as
/// they are.
pub fn inflate(bytes: &[u8]) -> Result<Cow<'_, [u8]>, DecodeError> {
    let Some(rest) = bytes.strip_prefix(&[tag::VERSION, tag::COMPRESSED]) else {
        return Ok(bytes.into());
    };
    let mut reader = TermReader { rest };
    let size = reader.length::<4>()?;
    if size > MAX_UNPACKED_BYTES {
        return Err(DecodeError::TooLarge);
    }
    let mut unpacked = Vec::with_capacity(1 + size.min(MAX_RESERVED_BYTES));
    unpacked.push(tag::VERSION);
    let mut decoder = ZlibDecoder::new(reader.rest).take(size as u64);
    match decoder.read_to_end(&mut unpacked) {
        Ok(read) if read == size => Ok(unpacked.into()),
        _ => Err(DecodeError::Truncated),
    }
}

/// Decodes the uncompressed term at the start of `bytes`. Returns it and the bytes after it.
pub fn decode_prefix(bytes: &[u8]) -> Result<(Term<'_>, &[u8]), DecodeError> {
    let mut reader = TermReader { rest: bytes };
    let [version] = reader.take_array()?;
    if version != tag::VERSION {
        return Err(DecodeError::Tag(version));
    }
    let term = reader.term(0)?;
    Ok((term, reader.rest))
}

/// Reads terms from the front of `rest`. Where a method has an `N`, the data starts with a length
/// of `N` bytes.
struct TermReader<'a> {
    rest: &'a [u8],
}

impl<'a> TermReader<'a> {
    fn term(&mut self, depth: usize) -> Result<Term<'a>, DecodeError> {
        if depth > MAX_DEPTH {
            return Err(DecodeError::TooLarge);
        }
        let start = self.rest;
        let [tag] = self.take_array()?;
        let term = match tag {
            tag::SMALL_ATOM | tag::SMALL_ATOM_UTF8 => Term::Atom(self.bytes::<1>()?),
            tag::ATOM | tag::ATOM_UTF8 => Term::Atom(self.bytes::<2>()?),
            tag::BINARY => Term::Binary(self.bytes::<4>()?),
            tag::STRING => Term::String(self.bytes::<2>()?),
            tag::SMALL_TUPLE => Term::Tuple(self.items::<1>(depth)?),
            tag::LARGE_TUPLE => Term::Tuple(self.items::<4>(depth)?),
            tag::NIL => Term::List(Vec::new()),
            tag::LIST => self.list(depth)?,
            tag::MAP => self.map(depth)?,
            tag::SMALL_INTEGER => Term::Integer(u8::from_be_bytes(self.take_array()?).into()),
            tag::INTEGER => Term::Integer(i32::from_be_bytes(self.take_array()?).into()),
            tag::SMALL_BIG => self.big_integer()?,
            tag::NEW_FLOAT => Term::Float(f64::from_be_bytes(self.take_array()?)),
            // A handle. `skip_handle` fails for any other tag.
            _ => {
                self.skip_handle(tag, depth)?;
                let length = start.len() - self.rest.len();
                Term::Handle(start[..length].into())
            }
        };
        Ok(term)
    }

    /// Reads a list. Its encoding ends with a tail, which is normally `[]`. Any other tail becomes
    /// the last item.
    fn list(&mut self, depth: usize) -> Result<Term<'a>, DecodeError> {
        let mut items = self.items::<4>(depth)?;
        let tail = self.term(depth + 1)?;
        if tail.as_list() != Some(&[]) {
            items.push(tail);
        }
        Ok(Term::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Term<'a>, DecodeError> {
        let mut fields = Vec::new();
        for _ in 0..self.length::<4>()? {
            let key = self.term(depth + 1)?;
            let value = self.term(depth + 1)?;
            fields.push((key, value));
        }
        Ok(Term::Map(fields))
    }

    /// Reads a length, a sign, and then the bytes of the magnitude, lowest first.
    fn big_integer(&mut self) -> Result<Term<'a>, DecodeError> {
        let [length, sign] = self.take_array()?;
        if length > MAX_INTEGER_BYTES {
            return Err(DecodeError::TooLarge);
        }
        let mut magnitude = 0;
        for &byte in self.take(length.into())?.iter().rev() {
            magnitude = magnitude << 8 | i128::from(byte);
        }
        Ok(Term::Integer(if sign == 0 {
            magnitude
        } else {
            -magnitude
        }))
    }

    /// Skips a pid, a port, a reference or a function.
    fn skip_handle(&mut self, tag: u8, depth: usize) -> Result<(), DecodeError> {
        // Each consists of some terms, such as its node's name, and then some plain bytes, such as
        // its id. The sizes are fixed by Erlang's external term format. A reference's id is a
        // counted series of 4-byte words.
        let (term_count, byte_count) = match tag {
            tag::PID => (1, 9),
            tag::NEW_PID | tag::V4_PORT => (1, 12),
            tag::NEW_PORT => (1, 8),
            tag::NEW_REFERENCE => (1, 1 + 4 * self.length::<2>()?),
            tag::NEWER_REFERENCE => (1, 4 + 4 * self.length::<2>()?),
            tag::EXPORT => (3, 0),
            // This length includes its own four bytes.
            tag::NEW_FUN => (0, self.length::<4>()?.saturating_sub(4)),
            other => return Err(DecodeError::Tag(other)),
        };
        for _ in 0..term_count {
            self.term(depth + 1)?;
        }
        self.take(byte_count)?;
        Ok(())
    }

    /// Reads a length, and then that many terms.
    fn items<const N: usize>(&mut self, depth: usize) -> Result<Vec<Term<'a>>, DecodeError> {
        let length = self.length::<N>()?;
        let mut items = Vec::with_capacity(length.min(MAX_RESERVED_ITEMS));
        for _ in 0..length {
            items.push(self.term(depth + 1)?);
        }
        Ok(items)
    }

    /// Reads a length, and then that many bytes.
    fn bytes<const N: usize>(&mut self) -> Result<Cow<'a, [u8]>, DecodeError> {
        let length = self.length::<N>()?;
        self.take(length).map(Cow::Borrowed)
    }

    /// Reads a big-endian number of `N` bytes.
    fn length<const N: usize>(&mut self) -> Result<usize, DecodeError> {
        let mut length = 0;
        for byte in self.take_array::<N>()? {
            length = length << 8 | usize::from(byte);
        }
        Ok(length)
    }

    fn take_array<const SIZE: usize>(&mut self) -> Result<[u8; SIZE], DecodeError> {
        let (first, rest) = self
            .rest
            .split_first_chunk()
            .ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*first)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or(DecodeError::Truncated)
    }
}
