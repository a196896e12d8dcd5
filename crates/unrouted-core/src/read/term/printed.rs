//! Erlang terms as `~p` prints them.

use std::borrow::Cow;

use super::{MAX_DEPTH, Term};

/// What went wrong, and at which byte of the text.
#[derive(Debug, PartialEq)]
pub(crate) struct SyntaxError {
    pub(crate) offset: usize,
    pub(crate) cause: String,
}

/// What a character above ASCII stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Characters {
    /// One byte: `eval` prints `café` as `cafÃ©`.
    Latin1,
    /// Its UTF-8 encoding, as in the arguments column of a listing.
    Unicode,
}

pub(crate) struct Parser<'a> {
    text: &'a str,
    offset: usize,
    characters: Characters,
}

type Parsed<T> = Result<T, SyntaxError>;

impl<'a> Parser<'a> {
    pub(crate) fn new(text: &'a str, offset: usize, characters: Characters) -> Self {
        Self {
            text,
            offset,
            characters,
        }
    }

    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn term(&mut self) -> Parsed<Term<'a>> {
        self.nested(0)
    }

    /// Parses a list and hands over one element at a time, so that a table is never held as terms.
    pub(crate) fn each_row(
        &mut self,
        mut row: impl FnMut(Term<'a>) -> Result<(), String>,
    ) -> Parsed<()> {
        self.expect("[")?;
        self.separated("]", |parser| {
            parser.skip_space();
            let offset = parser.offset;
            row(parser.term()?).map_err(|cause| SyntaxError { offset, cause })
        })
        .map(drop)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn skip_space(&mut self) {
        self.offset = self.text.len() - self.rest().trim_start().len();
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        let found = self.rest().starts_with(token);
        self.offset += if found { token.len() } else { 0 };
        found
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{token}`")))
        }
    }

    fn unexpected(&self, wanted: &str) -> SyntaxError {
        let rest = self.rest();
        let cause = match rest.lines().next() {
            None => "the Erlang term is cut short".to_owned(),
            Some(_) if rest.starts_with("...") || rest.starts_with("|...") => {
                "the Erlang term was abbreviated with `...`; print it with `rabbitmqctl eval`"
                    .to_owned()
            }
            Some(line) => format!(
                "the Erlang term is cut short or damaged: expected {wanted}, found `{}`",
                crate::model::phrase::excerpt(line, 30)
            ),
        };
        SyntaxError {
            offset: self.offset,
            cause,
        }
    }

    fn separated<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        if self.eat(close) {
            return Ok(items);
        }
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.expect(close).map(|()| items);
            }
        }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest
            .find(|character| !wanted(character))
            .unwrap_or(rest.len())];
        self.offset += taken.len();
        taken
    }

    fn nested(&mut self, depth: usize) -> Parsed<Term<'a>> {
        if depth > MAX_DEPTH {
            return Err(SyntaxError {
                offset: self.offset,
                cause: "the Erlang term is nested too deeply".into(),
            });
        }
        self.skip_space();
        let inner = |parser: &mut Self| parser.nested(depth + 1);
        match self.rest().as_bytes() {
            [b'{', ..] => self
                .expect("{")
                .and_then(|()| self.separated("}", inner))
                .map(Term::Tuple),
            [b'[', ..] => self
                .expect("[")
                .and_then(|()| self.separated("]", inner))
                .map(Term::List),
            [b'#', b'{', ..] => {
                self.offset += 2;
                let field = |parser: &mut Self| {
                    let key = inner(parser)?;
                    parser.expect("=>")?;
                    Ok((key, inner(parser)?))
                };
                self.separated("}", field).map(Term::Map)
            }
            [b'<', b'<', ..] => self.binary(),
            [b'#' | b'<', ..] => {
                let handle = self.take_while(|character| character != '>' && character != '\n');
                self.expect(">")
                    .map(|()| Term::Handle(handle.as_bytes().into()))
            }
            [b'"', ..] => self.quoted('"').map(Term::String),
            [b'\'', ..] => self.quoted('\'').map(Term::Atom),
            [b'0'..=b'9' | b'-', ..] => self.number(),
            [b'a'..=b'z', ..] => {
                Ok(Term::atom(self.take_while(|c| {
                    c.is_alphanumeric() || c == '_' || c == '@'
                })))
            }
            _ => Err(self.unexpected("a value")),
        }
    }

    fn number(&mut self) -> Parsed<Term<'a>> {
        let start = self.offset;
        let text = self.take_while(|c| c.is_ascii_digit() || matches!(c, '-' | '+' | '.' | 'e'));
        let float = || {
            text.parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(Term::Float)
        };
        text.parse()
            .ok()
            .map(Term::Integer)
            .or_else(float)
            .ok_or_else(|| {
                self.offset = start;
                self.unexpected("a number")
            })
    }

    fn binary(&mut self) -> Parsed<Term<'a>> {
        self.offset += 2;
        let mut bytes = Cow::Borrowed(&[][..]);
        self.separated(">>", |parser| {
            parser.skip_space();
            let start = parser.offset;
            if !parser.rest().starts_with('"') {
                let byte = parser.number()?.as_integer::<u8>();
                bytes
                    .to_mut()
                    .push(byte.ok_or_else(|| parser.unexpected("a byte"))?);
                return Ok(());
            }
            let mut segment = parser.quoted('"')?;
            if parser.eat("/utf8") {
                segment = Self::new(parser.text, start, Characters::Unicode).quoted('"')?;
            }
            if bytes.is_empty() {
                bytes = segment
            } else {
                bytes.to_mut().extend_from_slice(&segment)
            }
            Ok(())
        })?;
        Ok(Term::Binary(bytes))
    }

    fn quoted(&mut self, quote: char) -> Parsed<Cow<'a, [u8]>> {
        let start = self.offset;
        let bytes = self.quoted_as_told(quote)?;
        // Names are UTF-8. If this is not, a terminal or an editor has already put the bytes back together.
        if self.characters == Characters::Latin1
            && !self.text[start..self.offset].is_ascii()
            && str::from_utf8(&bytes).is_err()
        {
            return Self::new(self.text, start, Characters::Unicode).quoted_as_told(quote);
        }
        Ok(bytes)
    }

    fn quoted_as_told(&mut self, quote: char) -> Parsed<Cow<'a, [u8]>> {
        self.offset += 1;
        let plain = self.take_while(|c| c.is_ascii() && c != quote && c != '\\' && c != '\n');
        let mut bytes = Cow::Borrowed(plain.as_bytes());
        loop {
            // `~p` never breaks a line inside quotes, so a break there is a terminal's, and would change a name.
            let character = match self.rest().chars().next() {
                None | Some('\n') => {
                    return Err(self.unexpected("the closing quote on the same line"));
                }
                Some(character) => character,
            };
            self.offset += character.len_utf8();
            let character = match character {
                '\\' => self.escaped()?,
                end if end == quote => return Ok(bytes),
                other => other,
            };
            match u8::try_from(character) {
                Ok(byte) if self.characters == Characters::Latin1 => bytes.to_mut().push(byte),
                _ => bytes
                    .to_mut()
                    .extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
    }

    fn escaped(&mut self) -> Parsed<char> {
        let rest = self.rest();
        let octal = rest
            .bytes()
            .take(3)
            .take_while(|byte| (b'0'..=b'7').contains(byte))
            .count();
        let hexadecimal = rest
            .strip_prefix("x{")
            .and_then(|rest| rest.split_once('}'));
        let (length, code) = match (rest.chars().next(), hexadecimal) {
            (_, Some((digits, _))) => (digits.len() + 3, u32::from_str_radix(digits, 16).ok()),
            _ if octal > 0 => (octal, u32::from_str_radix(&rest[..octal], 8).ok()),
            (Some(letter), _) => {
                let control = "btnvfr".find(letter).map(|place| 8 + place as u32);
                let code = match letter {
                    'e' => 27,
                    's' => 32,
                    'd' => 127,
                    other => control.unwrap_or(other.into()),
                };
                (letter.len_utf8(), Some(code))
            }
            (None, _) => (0, None),
        };
        let character = code
            .and_then(char::from_u32)
            .ok_or_else(|| self.unexpected("an escape sequence"))?;
        self.offset += length;
        Ok(character)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Parsed<Term<'_>> {
        Parser::new(text, 0, Characters::Latin1).term()
    }

    #[test]
    fn every_spelling_of_a_binary_gives_its_bytes() {
        for text in [
            "<<\"cafÃ©\">>",
            "<<\"café\">>",
            "<<\"café\"/utf8>>",
            "<<99,97,\n 102,195,169>>",
            "<<\"caf\\303\\251\">>",
        ] {
            assert_eq!(parse(text), Ok(Term::binary("café".as_bytes())), "{text}");
        }
        assert_eq!(
            parse(r#"<<"\b\t\n\v\f\r\e\"\\">>"#),
            Ok(Term::binary(b"\x08\t\n\x0b\x0c\r\x1b\"\\"))
        );
    }

    #[test]
    fn references_and_maps_are_read() {
        let reference = Term::Handle(b"#Ref<1.2.3"[..].into());
        assert_eq!(
            parse("#{#Ref<1.2.3> => -1.5e3}"),
            Ok(Term::Map(vec![(reference, Term::Float(-1500.0))]))
        );
    }

    #[test]
    fn an_abbreviated_or_wrapped_term_is_refused() {
        assert!(
            parse("[{a,1},{...}|...]")
                .unwrap_err()
                .cause
                .contains("abbreviated")
        );
        assert!(
            parse("<<\"ord\ners\">>")
                .unwrap_err()
                .cause
                .contains("closing quote")
        );
    }

    proptest! {
        #[test]
        fn an_error_points_into_the_text(text in r#"[\[\]{}<>#"'\\,=a-cx0-9é. \n/-]{0,40}"#) {
            if let Err(error) = parse(&text) {
                prop_assert!(text.is_char_boundary(error.offset));
            }
        }
    }
}
