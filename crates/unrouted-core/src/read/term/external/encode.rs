//! Encodes a term (an Erlang value), as Erlang's `term_to_binary` does.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::tag;
use crate::read::term::Term;

impl Term<'_> {
    /// A pid for our end of a connection, where we act as a node that has one process. `creation`
    /// is the number by which Erlang tells apart the runs of a node with one name.
    pub fn pid(node: &[u8], creation: u32) -> Term<'static> {
        const ID: u32 = 1;
        const SERIAL: u32 = 0;
        let mut bytes = vec![tag::NEW_PID];
        Term::Atom(node.into()).write(&mut bytes);
        for number in [ID, SERIAL, creation] {
            bytes.extend(number.to_be_bytes());
        }
        Term::Handle(bytes.into())
    }

    /// Encodes the term as `term_to_binary` does.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![tag::VERSION];
        self.write(&mut bytes);
        bytes
    }

    /// Encodes the term as `term_to_binary` does with the option `compressed`.
    pub fn encode_compressed(&self) -> Vec<u8> {
        let plain = self.encode();
        // A node also accepts the plain encoding, so a failure to compress does no harm.
        compress(&plain[1..]).unwrap_or(plain)
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Atom(name) => {
                out.push(tag::ATOM_UTF8);
                out.extend((name.len() as u16).to_be_bytes());
                out.extend_from_slice(name);
            }
            Self::Integer(number) => write_integer(out, *number),
            Self::Float(number) => {
                out.push(tag::NEW_FLOAT);
                out.extend(number.to_be_bytes());
            }
            Self::Binary(bytes) => {
                write_tag_and_length(out, tag::BINARY, bytes.len());
                out.extend_from_slice(bytes);
            }
            Self::String(bytes) => {
                let integers = bytes.iter().map(|&byte| Self::Integer(byte.into()));
                Self::List(integers.collect()).write(out);
            }
            Self::List(items) => {
                if !items.is_empty() {
                    write_tag_and_length(out, tag::LIST, items.len());
                }
                for item in items {
                    item.write(out);
                }
                // `NIL` ends a list. Alone, it is the empty list.
                out.push(tag::NIL);
            }
            Self::Tuple(items) => {
                match u8::try_from(items.len()) {
                    Ok(size) => out.extend([tag::SMALL_TUPLE, size]),
                    Err(_) => write_tag_and_length(out, tag::LARGE_TUPLE, items.len()),
                }
                for item in items {
                    item.write(out);
                }
            }
            Self::Map(fields) => {
                write_tag_and_length(out, tag::MAP, fields.len());
                for (key, value) in fields {
                    key.write(out);
                    value.write(out);
                }
            }
            Self::Handle(bytes) => out.extend_from_slice(bytes),
        }
    }
}

/// Compresses `term`, which is an encoding without its version byte.
fn compress(term: &[u8]) -> io::Result<Vec<u8>> {
    let mut header = vec![tag::VERSION];
    write_tag_and_length(&mut header, tag::COMPRESSED, term.len());
    let mut encoder = ZlibEncoder::new(header, Compression::default());
    encoder.write_all(term)?;
    encoder.finish()
}

fn write_tag_and_length(out: &mut Vec<u8>, tag: u8, length: usize) {
    out.push(tag);
    out.extend((length as u32).to_be_bytes());
}

/// Writes a number in the shortest of the three forms that it fits in.
fn write_integer(out: &mut Vec<u8>, number: i128) {
    if let Ok(byte) = u8::try_from(number) {
        out.extend([tag::SMALL_INTEGER, byte]);
    } else if let Ok(word) = i32::try_from(number) {
        out.push(tag::INTEGER);
        out.extend(word.to_be_bytes());
    } else {
        let magnitude = number.unsigned_abs();
        let length = size_of::<u128>() - magnitude.leading_zeros() as usize / 8;
        out.extend([tag::SMALL_BIG, length as u8, u8::from(number < 0)]);
        out.extend(&magnitude.to_le_bytes()[..length]);
    }
}
