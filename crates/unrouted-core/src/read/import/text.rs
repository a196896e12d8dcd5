//! Turns a file's bytes into plain text, undoing what terminals, editors and Windows do to it.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::error::{ImportError, ImportErrorKind};
use super::input::line_at;

/// The most bytes in a file, in what a file unpacks to, and in a reply of the management API.
///
/// A million bindings are about 400 MB as printed Erlang terms.
pub const LARGEST_INPUT: u64 = 1 << 30;

/// Up to this many bytes are unpacked without first finding the total size.
const UNPACKED_WITHOUT_COUNTING: u64 = 32 << 20;
const GZIP_SIGNATURE: [u8; 2] = [0x1f, 0x8b];
/// The start of a terminal's escape sequence, such as one that sets a colour.
const ESCAPE_SEQUENCE: &str = "\x1b[";

/// Reads text as UTF-8. A byte order mark is dropped, and UTF-16 that has one is converted.
///
/// All other bytes pass unchanged, so the caller can refuse those that are not UTF-8.
pub fn utf8_reader(text: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(text)
}

/// Returns a file's text, with `\n` line ends and without colour codes.
///
/// The file can be gzipped. It must be UTF-8, or UTF-16 with a byte order mark. `name` is for the
/// error message.
pub fn decode(name: &str, mut bytes: Vec<u8>) -> Result<String, ImportError> {
    if bytes.starts_with(&GZIP_SIGNATURE) {
        bytes = gunzip(&bytes).map_err(|error| error.with_input(name))?;
    }
    let text = into_text(bytes).map_err(|error| error.with_input(name))?;
    let mut text = with_unix_line_ends(text);
    // Files that were joined with `cat` each bring their own byte order mark.
    if text.contains("\n\u{feff}") {
        text = text.replace("\n\u{feff}", "\n");
    }
    if text.contains(ESCAPE_SEQUENCE) {
        text = without_escape_sequences(&text);
    }
    Ok(text)
}

/// Names the cause of a syntax error at `offset`, if that is a character which only looks like a
/// space or a quote. Web pages, chats and word processors put those into text that is copied.
pub fn look_alike_at(text: &str, offset: usize) -> Option<String> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    // A parser may point at the character, or just past it.
    let mut nearby = after.chars().take(1).chain(before.chars().next_back());
    nearby.find_map(|character| {
        let (name, cure) = match character {
            '\u{a0}' | '\u{202f}' => ("a no-break space", "Replace it with an ordinary space"),
            '\u{200b}' | '\u{feff}' => ("an invisible character", "Remove it"),
            '“' | '”' | '„' | '‘' | '’' => {
                ("a curly quote", "Replace it with a straight quote")
            }
            _ => return None,
        };
        let code = u32::from(character);
        Some(format!("the line has {name} (U+{code:04X}). {cure}"))
    })
}

/// Unpacks gzip data. Large data is unpacked twice, first only to count its size, so that refusing
/// it takes little memory.
fn gunzip(packed: &[u8]) -> Result<Vec<u8>, ImportError> {
    // One byte more than the limit is enough to show that the data is too large.
    let mut decoder = MultiGzDecoder::new(packed).take(LARGEST_INPUT + 1);
    let mut unpacked = Vec::new();
    let mut first_part = decoder.by_ref().take(UNPACKED_WITHOUT_COUNTING);
    first_part
        .read_to_end(&mut unpacked)
        .map_err(damaged_gzip)?;
    let remaining_bytes = io::copy(&mut decoder, &mut io::sink()).map_err(damaged_gzip)?;
    if unpacked.len() as u64 + remaining_bytes > LARGEST_INPUT {
        let message = "it unpacks to more than 1 GiB, which is the limit for one input. Use a \
                       smaller input, such as an export of one vhost";
        return Err(ImportError::of(ImportErrorKind::TooLarge, message));
    }
    if remaining_bytes > 0 {
        unpacked
            .try_reserve_exact(remaining_bytes as usize)
            .map_err(out_of_memory)?;
        unpacked.clear();
        let mut decoder = MultiGzDecoder::new(packed);
        decoder.read_to_end(&mut unpacked).map_err(damaged_gzip)?;
    }
    Ok(unpacked)
}

fn into_text(bytes: Vec<u8>) -> Result<String, ImportError> {
    let mut utf8 = Vec::new();
    utf8.try_reserve_exact(bytes.len()).map_err(out_of_memory)?;
    // Reading from memory can fail only for lack of memory.
    utf8_reader(&bytes[..])
        .read_to_end(&mut utf8)
        .map_err(out_of_memory)?;
    let text = String::from_utf8(utf8).map_err(not_utf8)?;
    // The library puts U+FFFD in place of damaged UTF-16, which would silently change a name. If
    // the bytes end with the text, they were UTF-8 already, and the file itself has that character.
    if let Some(offset) = text.find(char::REPLACEMENT_CHARACTER)
        && !bytes.ends_with(text.as_bytes())
    {
        let message = "the UTF-16 text is cut short or damaged. Save it again, as UTF-8";
        let error = ImportError::of(ImportErrorKind::NotText, message);
        return Err(error.with_line(line_at(text.as_bytes(), offset)));
    }
    Ok(text)
}

fn with_unix_line_ends(text: String) -> String {
    if !text.contains('\r') {
        return text;
    }
    let lines_end_in_cr =
        !text.contains("\r\n") && text.matches('\r').count() > text.matches('\n').count();
    if lines_end_in_cr {
        return text.replace('\r', "\n");
    }
    // A terminal session inside another terminal session doubles the CR.
    text.replace("\r\r\n", "\n").replace("\r\n", "\n")
}

/// Removes each `ESC [`, the parameters after it, and the letter that ends the sequence.
fn without_escape_sequences(text: &str) -> String {
    let is_parameter = |c: char| c.is_ascii_digit() || c == ';' || c == '?';
    let mut pieces = text.split(ESCAPE_SEQUENCE);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(is_parameter);
        plain += rest
            .strip_prefix(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(rest);
    }
    plain
}

fn damaged_gzip(error: io::Error) -> ImportError {
    let message = format!("the gzip data is cut short or damaged ({error}). Copy the file again");
    ImportError::of(ImportErrorKind::Incomplete, message).caused_by(error)
}

fn out_of_memory(error: impl std::error::Error + Send + Sync + 'static) -> ImportError {
    let message = "unrouted ran out of memory while reading it. Give unrouted more memory, or use \
                   a smaller input";
    ImportError::of(ImportErrorKind::TooLarge, message).caused_by(error)
}

fn not_utf8(error: std::string::FromUtf8Error) -> ImportError {
    let cause = error.utf8_error();
    let line = line_at(error.as_bytes(), cause.valid_up_to());
    let error = match cause.error_len() {
        None => ImportError::of(
            ImportErrorKind::Incomplete,
            "the text is cut short in the middle of a character. Copy the file again",
        ),
        Some(_) => ImportError::of(
            ImportErrorKind::NotText,
            "this is not UTF-8 text. If the file is text, save it as UTF-8",
        ),
    };
    error.with_line(line).caused_by(cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str) -> Vec<u8> {
        let with_mark = format!("\u{feff}{text}");
        with_mark
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    }

    fn refusal(bytes: Vec<u8>) -> ImportErrorKind {
        decode("input", bytes).unwrap_err().kind()
    }

    #[test]
    fn a_byte_order_mark_says_the_encoding_and_is_dropped() {
        assert_eq!(decode("input", utf16("café\r\n")).unwrap(), "café\n");
        assert_eq!(decode("input", "\u{feff}café".into()).unwrap(), "café");
    }

    #[test]
    fn bytes_that_are_not_text_are_refused_and_never_replaced() {
        // `\xe9` is é in Latin-1, and is not valid UTF-8. The second text starts with UTF-8's byte
        // order mark, which must not make it acceptable.
        assert_eq!(refusal(b"caf\xe9\n".into()), ImportErrorKind::NotText);
        assert_eq!(
            refusal(b"\xef\xbb\xbfcaf\xe9\n".into()),
            ImportErrorKind::NotText
        );

        // Each of these characters is two bytes in UTF-16, so this leaves half of the last one.
        let mut cut_in_a_character = utf16("key");
        cut_in_a_character.pop();
        assert_eq!(refusal(cut_in_a_character), ImportErrorKind::NotText);
    }

    #[test]
    fn a_replacement_character_that_a_utf8_file_holds_is_kept() {
        assert_eq!(
            decode("input", "\u{feff}a\u{fffd}".into()).unwrap(),
            "a\u{fffd}"
        );
    }
}
