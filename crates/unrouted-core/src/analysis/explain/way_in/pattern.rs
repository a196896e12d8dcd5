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
    let pattern = str::from_utf8(pattern).ok()?;
    if has_loose_quantifier(pattern) {
        return None;
    }
    let regex = match Regex::new(pattern) {
        Ok(regex) => regex,
        Err(_) => Regex::new(&with_literal_hyphens(pattern)?).ok()?,
    };
    regex.is_match(name).ok()
}

/// Whether the pattern has braces such as `{,2}` or `{1, 2}`. They are a quantifier from PCRE2 10.43,
/// and plain text in the PCRE of Erlang 27 and older. The broker's Erlang is not known here.
fn has_loose_quantifier(pattern: &str) -> bool {
    // Mask escaped backslashes first, and then escaped braces, which start no quantifier.
    let unescaped = pattern.replace(r"\\", "_").replace(r"\{", "_");
    unescaped.split('{').skip(1).any(|rest| {
        let Some((inside, _)) = rest.split_once('}') else {
            return false;
        };
        let is_allowed = |character: char| matches!(character, '0'..='9' | ',' | ' ' | '\t');
        inside.chars().all(is_allowed)
            && inside.contains(|character: char| character.is_ascii_digit())
            && (inside.starts_with(',') || inside.contains([' ', '\t']))
    })
}

/// Escapes each hyphen that follows a class, as in `[\w-.]`. PCRE2 refuses that pattern, so a broker
/// that has accepted it runs the older PCRE, which takes the hyphen literally.
fn with_literal_hyphens(pattern: &str) -> Option<String> {
    // After `\Q`, a backslash is plain text.
    if pattern.contains(r"\Q") {
        return None;
    }
    // Split at escaped backslashes, so that `\\w` is not taken for the class `\w`.
    let mut parts: Vec<String> = pattern.split(r"\\").map(str::to_owned).collect();
    for part in &mut parts {
        for class in ['w', 'W', 'd', 'D', 's', 'S'] {
            *part = part.replace(&format!(r"\{class}-"), &format!(r"\{class}\-"));
        }
    }
    Some(parts.join(r"\\"))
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
