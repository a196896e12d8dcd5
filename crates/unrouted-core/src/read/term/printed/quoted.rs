//! Reads the quoted text of a printed string, atom or binary, with its escape sequences.
//!
//! `rabbitmqctl eval` prints each byte as one Latin-1 character, with the Erlang format `~p`. Other
//! output has real Unicode characters. [`Characters`] says which of the two a text has.

use std::borrow::Cow;

use super::{Characters, Parsed, Parser};

impl<'a> Parser<'a> {
    /// Reads from the opening quote to the closing one, and returns the bytes that are meant.
    pub(super) fn quoted(&mut self, quote: char) -> Parsed<Cow<'a, [u8]>> {
        let start = self.offset;
        let bytes = self.decode_quoted(quote)?;
        // Names are UTF-8. If the Latin-1 reading is not, then a terminal or an editor has
        // already joined the bytes into characters.
        if self.characters == Characters::Latin1
            && !self.text[start..self.offset].is_ascii()
            && str::from_utf8(&bytes).is_err()
        {
            return Self::new(self.text, start, Characters::Unicode).decode_quoted(quote);
        }
        Ok(bytes)
    }

    fn decode_quoted(&mut self, quote: char) -> Parsed<Cow<'a, [u8]>> {
        self.offset += quote.len_utf8();
        // Most names are plain ASCII, and need no copy.
        let plain = self.take_while(|c| c.is_ascii() && c != quote && c != '\\' && c != '\n');
        let mut bytes = Cow::Borrowed(plain.as_bytes());
        loop {
            // `~p` never breaks a line inside quotes. A break there is from a terminal, and
            // reading on would change the name.
            let mut character = match self.rest().chars().next() {
                None | Some('\n') => {
                    return Err(self.unexpected("the closing quote on the same line"));
                }
                Some(character) => character,
            };
            self.offset += character.len_utf8();
            if character == quote {
                return Ok(bytes);
            }
            if character == '\\' {
                character = self.escaped_character()?;
            }
            self.characters.append(character, bytes.to_mut());
        }
    }

    /// Reads what follows a backslash.
    fn escaped_character(&mut self) -> Parsed<char> {
        let Some((character, length)) = unescape(self.rest()) else {
            return Err(self.unexpected("an escape sequence"));
        };
        self.offset += length;
        Ok(character)
    }
}

impl Characters {
    /// Adds the bytes that a character stands for.
    fn append(self, character: char, bytes: &mut Vec<u8>) {
        match u8::try_from(character) {
            Ok(byte) if self == Self::Latin1 => bytes.push(byte),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

/// The character that an escape sequence means, and how many bytes of `text` stand for it. `text`
/// starts after the backslash.
fn unescape(text: &str) -> Option<(char, usize)> {
    if let Some(rest) = text.strip_prefix("x{")
        && let Some((digits, _)) = rest.split_once('}')
    {
        return Some((character_with_code(digits, 16)?, digits.len() + "x{}".len()));
    }
    let octal_digits = text
        .bytes()
        .take(3)
        .take_while(|byte| matches!(byte, b'0'..=b'7'))
        .count();
    if octal_digits > 0 {
        return Some((character_with_code(&text[..octal_digits], 8)?, octal_digits));
    }
    let letter = text.chars().next()?;
    let character = match letter {
        'b' => '\x08',
        't' => '\t',
        'n' => '\n',
        'v' => '\x0b',
        'f' => '\x0c',
        'r' => '\r',
        'e' => '\x1b',
        's' => ' ',
        'd' => '\x7f',
        other => other,
    };
    Some((character, letter.len_utf8()))
}

fn character_with_code(digits: &str, radix: u32) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
