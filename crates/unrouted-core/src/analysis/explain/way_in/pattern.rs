//! The regular expressions of permissions (`rabbit_auth_backend_internal`, 3.8 to 4.3).

use pcre2::bytes::Regex;

use super::address::replace;
use crate::model::name::escape;

/// Whether the pattern matches anywhere in `name`. `None` if it cannot be evaluated here.
pub(super) fn matches(pattern: &[u8], name: &[u8]) -> Option<bool> {
    // The broker reads the empty pattern as `^$`.
    if pattern.is_empty() {
        return Some(name.is_empty());
    }
    let regex = Regex::new(str::from_utf8(pattern).ok()?).ok()?;
    regex.is_match(name).ok()
}

/// A pattern that matches this text literally.
pub(super) fn literal(text: &[u8]) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in text {
        if br"\^$.|?*+()[]{}".contains(&byte) {
            pattern.push(b'\\');
        }
        pattern.push(byte);
    }
    pattern
}

/// A pattern that matches what `pattern` does, and `name`, and nothing else.
pub(super) fn also_allowing(pattern: &[u8], name: &[u8]) -> Vec<u8> {
    let exact = [b"^", &literal(name)[..], b"$"].concat();
    if pattern.is_empty() || pattern == b"^$" {
        return exact;
    }
    // A flag such as `(?i)` holds to the end of a pattern, so the new branch stands first.
    [&exact[..], b"|", pattern].concat()
}

/// The pattern with a literal dot for each slash.
pub(super) fn with_dots(pattern: &[u8]) -> Vec<u8> {
    replace(&replace(pattern, br"\/", b"/"), b"/", br"\.")
}

/// A pattern in quotes and safe for a terminal. Unlike in a name, a backslash is not doubled, so
/// that the pattern can be copied.
pub(super) fn quoted(pattern: &[u8]) -> String {
    let parts: Vec<String> = pattern.split(|byte| *byte == b'\\').map(escape).collect();
    format!("\"{}\"", parts.join("\\"))
}
