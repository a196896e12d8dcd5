//! Undoes what terminals, editors and Windows do to a file.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::ImportError;

/// Of a file, of what it unpacks to, and of a reply. A million bindings are about 400 MB of printed terms.
pub const LARGEST_INPUT: u64 = 1 << 30;
const UNPACKED_ON_TRUST: u64 = 32 << 20;

/// Gives plain text with `\n` line ends from gzip, UTF-16, a byte order mark, CRLF and colour codes.
pub fn decode(name: &str, mut bytes: Vec<u8>) -> Result<String, ImportError> {
    let fail = |cause: String| ImportError::in_input(name, cause);
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = unpack(&bytes).map_err(fail)?;
    }
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, _, 0, ..] => {
            utf16(&bytes, u16::from_le_bytes).ok_or_else(|| fail(BAD_UTF16.into()))?
        }
        [0xfe, 0xff, ..] | [0, 1..=255, 0, ..] => {
            utf16(&bytes, u16::from_be_bytes).ok_or_else(|| fail(BAD_UTF16.into()))?
        }
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let cause = match error.utf8_error().error_len() {
                None => "it is cut short in the middle of a character",
                Some(_) => "not recognised: it is neither UTF-8 nor UTF-16 text. If it is text, save it as UTF-8",
            };
            ImportError { line: Some(good.split(|byte| *byte == b'\n').count()), ..fail(cause.into()) }
        })?,
    };
    if text.contains('\r') {
        // A terminal session inside a terminal session doubles the CR.
        text = if text.contains("\r\n") || text.matches('\n').count() >= text.matches('\r').count()
        {
            text.replace("\r\r\n", "\n").replace("\r\n", "\n")
        } else {
            text.replace('\r', "\n")
        };
    }
    if text.contains("\n\u{feff}") {
        text = text.replace("\n\u{feff}", "\n");
    }
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(if text.contains("\x1b[") {
        without_colours(&text)
    } else {
        text
    })
}

/// What is large is first only counted, so that refusing it takes no memory.
fn unpack(packed: &[u8]) -> Result<Vec<u8>, String> {
    let damaged = |error: std::io::Error| format!("the gzip data is cut short or damaged: {error}");
    let (mut unpacker, mut plain) = (
        MultiGzDecoder::new(packed).take(LARGEST_INPUT + 1),
        Vec::new(),
    );
    (&mut unpacker)
        .take(UNPACKED_ON_TRUST)
        .read_to_end(&mut plain)
        .map_err(damaged)?;
    let rest = std::io::copy(&mut unpacker, &mut std::io::sink()).map_err(damaged)?;
    if rest + plain.len() as u64 > LARGEST_INPUT {
        return Err("it unpacks to more than 1 GiB".into());
    }
    if rest > 0 {
        plain
            .try_reserve_exact(rest as usize)
            .map_err(|_| "out of memory")?;
        plain.clear();
        MultiGzDecoder::new(packed)
            .read_to_end(&mut plain)
            .map_err(damaged)?;
    }
    Ok(plain)
}

const BAD_UTF16: &str = "the UTF-16 text is cut short or damaged";

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (units, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(units.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .ok()
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| {
        let after_parameters =
            piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == '?');
        after_parameters
            .strip_prefix(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(after_parameters)
    });
    std::iter::once(first).chain(rest).collect()
}
