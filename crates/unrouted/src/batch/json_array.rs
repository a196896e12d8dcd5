//! Reads a JSON array as if each of its items stood on a line of its own.
//!
//! It only looks for the commas between the items, so the array is never in memory as a whole.

use std::io::{self, BufRead, Read};

pub(super) struct ItemsAsLines<R> {
    array: R,
    /// 1 between the items of the array.
    depth: usize,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    OutsideStrings,
    InString,
    AfterBackslash,
    AfterArray,
}

/// Whether the text starts with an array of objects. Other text after the bracket may be a title
/// above the header of a CSV file.
pub(super) fn starts(text: &[u8]) -> bool {
    let Some(rest) = text.trim_ascii_start().strip_prefix(b"[") else {
        return false;
    };
    matches!(rest.trim_ascii_start().first(), None | Some(b'{' | b']'))
}

impl<R> ItemsAsLines<R> {
    pub(super) fn new(array: R) -> Self {
        Self {
            array,
            depth: 0,
            place: Place::OutsideStrings,
        }
    }

    /// What stands in place of the byte. `None` drops it.
    fn translate(&mut self, byte: u8) -> io::Result<Option<u8>> {
        match (self.place, byte) {
            (Place::InString, b'\\') => self.place = Place::AfterBackslash,
            (Place::InString, b'"') => self.place = Place::OutsideStrings,
            (Place::InString | Place::AfterBackslash, _) => self.place = Place::InString,
            // A space still parts two values that lack their comma, so that they stay an error.
            (Place::OutsideStrings, b'\n' | b'\r') if self.depth > 0 => return Ok(Some(b' ')),
            (_, _) if byte.is_ascii_whitespace() && self.depth == 0 => return Ok(None),
            (Place::AfterArray, _) => {
                return Err(io::Error::other(
                    "other text follows the JSON array. Remove it",
                ));
            }
            (_, b'"') => self.place = Place::InString,
            (_, b',') if self.depth == 1 => return Ok(Some(b'\n')),
            (_, b'[' | b'{') => {
                self.depth += 1;
                if self.depth == 1 {
                    return Ok(None);
                }
            }
            (_, b']') if self.depth == 1 => {
                self.depth = 0;
                self.place = Place::AfterArray;
                return Ok(Some(b'\n'));
            }
            (_, b']' | b'}') if self.depth > 1 => self.depth -= 1,
            _ => {}
        }
        Ok(Some(byte))
    }
}

impl<R: BufRead> Read for ItemsAsLines<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        // It stops after each item, so that an error further on comes after the items before it.
        while length < out.len() && !out[..length].ends_with(b"\n") {
            let Some(&byte) = self.array.fill_buf()?.first() else {
                if self.place == Place::AfterArray {
                    break;
                }
                return Err(io::Error::other(
                    "the JSON array is cut short. Copy all of it",
                ));
            };
            self.array.consume(1);
            if let Some(byte) = self.translate(byte)? {
                out[length] = byte;
                length += 1;
            }
        }
        Ok(length)
    }
}
