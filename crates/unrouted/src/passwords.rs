//! Keeps the passwords of a command line out of error messages, which often end up in a job's log.

/// An error quotes the word that it could not use, and that can be a broker's URL in the wrong
/// place. This takes each `USER:PASSWORD@` of the command line out of the text.
pub(crate) fn hide_in(mut text: String) -> String {
    for word in std::env::args_os() {
        let word = word.to_string_lossy();
        let after_scheme = word.split_once("://").map_or(&*word, |(_, rest)| rest);
        if let Some((account, _address)) = after_scheme.rsplit_once('@')
            && account.contains(':')
        {
            text = text.replace(&format!("{account}@"), "...@");
        }
    }
    text
}
