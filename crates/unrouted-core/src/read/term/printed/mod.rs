//! Parses Erlang terms as `rabbitmqctl eval` prints them, with Erlang's format `~p`.
//!
//! The errors speak of a table dump, which is one of a node's routing tables printed in that way.

mod quoted;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use super::{MAX_DEPTH, Term};
use crate::model::phrase::excerpt;

/// Text that is not a complete Erlang term.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{kind}")]
pub(crate) struct SyntaxError {
    /// The position in the text, in bytes.
    pub(crate) offset: usize,
    pub(crate) kind: SyntaxErrorKind,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SyntaxErrorKind {
    #[error("the table dump is cut short. Copy all of the output")]
    CutShort,
    #[error("the table dump was abbreviated with `...`. Print it with `rabbitmqctl eval`")]
    Abbreviated,
    #[error(
        "the table dump is cut short or damaged: expected {expected}, found `{found}`. \
         Copy the output again"
    )]
    Unexpected { expected: String, found: String },
    #[error(
        "the table dump is nested more than {MAX_DEPTH} levels deep, which is the limit. No \
         routing table is that deep, so dump the table again"
    )]
    TooDeep,
}

/// What a character above ASCII stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Characters {
    /// One byte. `eval` prints each byte as a character, so `café` appears as `cafÃ©`.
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

    /// The position of the first byte that has not been read.
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn term(&mut self) -> Parsed<Term<'a>> {
        self.term_at_depth(0)
    }

    /// Reads the `[` of a list, and returns whether an item follows.
    ///
    /// Together with [`Self::continue_list`], it lets a large table be read one row at a time.
    pub(crate) fn start_list(&mut self) -> Parsed<bool> {
        self.expect("[")?;
        Ok(!self.skip_if_next("]"))
    }

    /// Reads the `,` or `]` after an item, and returns whether another item follows.
    pub(crate) fn continue_list(&mut self) -> Parsed<bool> {
        if self.skip_if_next(",") {
            self.skip_space();
            return Ok(true);
        }
        self.expect("]")?;
        Ok(false)
    }

    fn term_at_depth(&mut self, depth: usize) -> Parsed<Term<'a>> {
        if depth > MAX_DEPTH {
            return Err(self.error(SyntaxErrorKind::TooDeep));
        }
        self.skip_space();
        let item = |parser: &mut Self| parser.term_at_depth(depth + 1);
        match self.rest().as_bytes() {
            [b'{', ..] => self.sequence("{", "}", item).map(Term::Tuple),
            [b'[', ..] => self.sequence("[", "]", item).map(Term::List),
            [b'#', b'{', ..] => self.map(depth),
            [b'<', b'<', ..] => self.binary(),
            [b'#' | b'<', ..] => self.pid_or_reference(),
            [b'"', ..] => self.quoted('"').map(Term::String),
            [b'\'', ..] => self.quoted('\'').map(Term::Atom),
            [b'0'..=b'9' | b'-', ..] => self.number(),
            [b'a'..=b'z', ..] => {
                let name = self.take_while(|c| c.is_alphanumeric() || c == '_' || c == '@');
                Ok(Term::atom(name))
            }
            _ => Err(self.unexpected("a value")),
        }
    }

    /// `#{Key => Value, ...}`
    fn map(&mut self, depth: usize) -> Parsed<Term<'a>> {
        let fields = self.sequence("#{", "}", |parser| {
            let key = parser.term_at_depth(depth + 1)?;
            parser.expect("=>")?;
            let value = parser.term_at_depth(depth + 1)?;
            Ok((key, value))
        })?;
        Ok(Term::Map(fields))
    }

    /// `#Ref<0.1.2.3>`, `#Port<0.1>` or `<0.1.0>`
    fn pid_or_reference(&mut self) -> Parsed<Term<'a>> {
        let printed = self.take_while(|c| c != '>' && c != '\n');
        self.expect(">")?;
        Ok(Term::Handle(printed.as_bytes().into()))
    }

    fn number(&mut self) -> Parsed<Term<'a>> {
        let start = self.offset;
        let text = self.take_while(|c| c.is_ascii_digit() || matches!(c, '-' | '+' | '.' | 'e'));
        if let Ok(integer) = text.parse() {
            return Ok(Term::Integer(integer));
        }
        if let Ok(float) = text.parse::<f64>()
            && float.is_finite()
        {
            return Ok(Term::Float(float));
        }
        self.offset = start;
        Err(self.unexpected("a number"))
    }

    /// `<<Segment, ...>>`. The usual binary has one ASCII segment, which is not copied.
    fn binary(&mut self) -> Parsed<Term<'a>> {
        let mut bytes = Cow::Borrowed(&[][..]);
        self.sequence("<<", ">>", |parser| parser.add_segment(&mut bytes))?;
        Ok(Term::Binary(bytes))
    }

    /// Reads one segment of a binary into `bytes`. A segment is a byte's number, `"text"` or
    /// `"text"/utf8`.
    fn add_segment(&mut self, bytes: &mut Cow<'a, [u8]>) -> Parsed<()> {
        self.skip_space();
        if !self.rest().starts_with('"') {
            let Some(byte) = self.number()?.as_integer() else {
                return Err(self.unexpected("a byte"));
            };
            bytes.to_mut().push(byte);
            return Ok(());
        }
        let start = self.offset;
        let mut segment = self.quoted('"')?;
        // The suffix says that the text was Unicode, so it is read again as that.
        if self.skip_if_next("/utf8") {
            segment = Self::new(self.text, start, Characters::Unicode).quoted('"')?;
        }
        if bytes.is_empty() {
            *bytes = segment;
        } else {
            bytes.to_mut().extend_from_slice(&segment);
        }
        Ok(())
    }

    /// Reads `open`, then items with commas between them, then `close`.
    fn sequence<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        if self.skip_if_next(close) {
            return Ok(items);
        }
        items.push(item(self)?);
        while self.skip_if_next(",") {
            items.push(item(self)?);
        }
        self.expect(close)?;
        Ok(items)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn skip_space(&mut self) {
        self.offset = self.text.len() - self.rest().trim_start().len();
    }

    /// Skips white space, and then `token` if it comes next. Returns whether it did come next.
    fn skip_if_next(&mut self, token: &str) -> bool {
        self.skip_space();
        let is_next = self.rest().starts_with(token);
        if is_next {
            self.offset += token.len();
        }
        is_next
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.skip_if_next(token) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{token}`")))
        }
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !is_wanted(c)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    /// The error for not finding `expected` here: `CutShort` at the end of the text, `Abbreviated`
    /// at Erlang's `...`, and otherwise `Unexpected`.
    fn unexpected(&self, expected: &str) -> SyntaxError {
        let Some(line) = self.rest().lines().next() else {
            return self.error(SyntaxErrorKind::CutShort);
        };
        if line.starts_with("...") || line.starts_with("|...") {
            return self.error(SyntaxErrorKind::Abbreviated);
        }
        self.error(SyntaxErrorKind::Unexpected {
            expected: expected.into(),
            found: excerpt(line, 30),
        })
    }

    fn error(&self, kind: SyntaxErrorKind) -> SyntaxError {
        SyntaxError {
            offset: self.offset,
            kind,
        }
    }
}
