//! The patterns that users write for names, in `--ignore` and `--exclude`.

/// Whether the pattern matches all of the name. `*` stands for any characters, and `?` for one.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    // `fits[n]` says whether the pattern so far matches the first `n` characters.
    let mut fits = vec![false; name.len() + 1];
    fits[0] = true;
    for symbol in pattern.chars() {
        if symbol == '*' {
            for length in 1..=name.len() {
                fits[length] |= fits[length - 1];
            }
            continue;
        }
        for length in (1..=name.len()).rev() {
            fits[length] = fits[length - 1] && (symbol == '?' || symbol == name[length - 1]);
        }
        fits[0] = false;
    }
    fits[name.len()]
}
