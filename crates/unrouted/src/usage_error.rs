//! Keeps passwords out of the errors about a command line, which often end up in a job's log.

use clap::error::{ContextKind, ContextValue};

/// clap quotes the word that it could not use. That is a broker's URL if its option was forgotten.
pub(crate) fn without_passwords(mut error: clap::Error) -> clap::Error {
    for kind in [
        ContextKind::InvalidArg,
        ContextKind::InvalidValue,
        ContextKind::InvalidSubcommand,
    ] {
        if let Some(ContextValue::String(word)) = error.get(kind)
            && let Some((scheme, rest)) = word.split_once("://")
            && let Some((_account, address)) = rest.rsplit_once('@')
        {
            let word = format!("{scheme}://...@{address}");
            error.insert(kind, ContextValue::String(word));
            // A tip quotes the word too.
            error.remove(ContextKind::Suggested);
        }
    }
    error
}
