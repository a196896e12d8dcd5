//! Keeps the passwords of a command line out of error messages, which often end up in a job's log.

/// An error quotes the word that it could not use, and that can be a broker's URL in the wrong
/// place. This takes each `USER:PASSWORD@` of the arguments and of our variables out of the text.
pub(crate) fn hide_in(mut text: String) -> String {
    let variables = std::env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"UNROUTED_"))
        .map(|(_, value)| value);
    for word in std::env::args_os().chain(variables) {
        let word = word.to_string_lossy();
        let after_scheme = word.split_once("://").map_or(&*word, |(_, rest)| rest);
        if let Some((account, _address)) = after_scheme.rsplit_once('@')
            && account.contains(':')
        {
            let in_quotes = format!("{account:?}");
            let escaped = &in_quotes[1..in_quotes.len() - 1];
            for spelling in [account, escaped] {
                text = text.replace(&format!("{spelling}@"), "...@");
            }
        }
    }
    text
}
