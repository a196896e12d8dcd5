//! Topic matching (`rabbit_db_topic_exchange`).
//!
//! The broker backtracks at each `#`. This walks all branches at once, so a key costs at most its words times
//! the places that are live, whatever the patterns.

use foldhash::HashMap;

use crate::Binding;

/// The words of a key. Empty words count, but the empty key has none.
pub(crate) fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    key.split(|byte| *byte == b'.').skip(usize::from(key.is_empty()))
}

/// The paths of a key's branches: `a`, `a.b` and `a.b.c` for `a.b.c`.
pub(crate) fn prefixes(key: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let ends = (0..=key.len()).filter(move |end| !key.is_empty() && key.get(*end).is_none_or(|byte| *byte == b'.'));
    ends.map(|end| &key[..end])
}

pub(crate) fn is_wildcard(word: &[u8]) -> bool {
    word == b"*" || word == b"#"
}

pub(crate) fn matches(pattern: &[u8], key: &[u8]) -> bool {
    let key: Vec<&[u8]> = words(key).collect();
    // Whether the pattern so far can account for exactly this many words.
    let mut fits = vec![false; key.len() + 1];
    fits[0] = true;
    for word in words(pattern) {
        if word == b"#" {
            (1..fits.len()).for_each(|count| fits[count] |= fits[count - 1]);
        } else {
            (1..fits.len())
                .rev()
                .for_each(|count| fits[count] = fits[count - 1] && (word == b"*" || word == key[count - 1]));
            fits[0] = false;
        }
    }
    fits[key.len()]
}

const ROOT: u32 = 0;
/// The root is nobody's child.
const NONE: u32 = ROOT;

#[derive(Clone, Copy, Default)]
struct Place {
    star: u32,
    hash: u32,
    /// Reached by `#`, so it takes any further word and stays.
    repeats: bool,
    has_words: bool,
    /// The bindings that end here, as a range of the sorted list.
    first: u32,
    end: u32,
}

/// The patterns of one exchange, as a trie.
pub(crate) struct Index<'a> {
    places: Vec<Place>,
    vocabulary: HashMap<&'a [u8], u32>,
    edges: HashMap<(u32, u32), u32>,
}

/// Buffers that are kept from one message to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    live: Vec<u32>,
    next: Vec<u32>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(sorted: &'a [Binding]) -> Self {
        let mut index =
            Self { places: vec![Place::default()], vocabulary: HashMap::default(), edges: HashMap::default() };
        let mut first = 0;
        for same_key in sorted.chunk_by(|left, right| left.key == right.key) {
            let place = words(&same_key[0].key).fold(ROOT, |place, word| index.child(place, word));
            let place = &mut index.places[place as usize];
            (place.first, place.end) = (first, first + same_key.len() as u32);
            first = place.end;
        }
        index
    }

    fn child(&mut self, parent: u32, word: &'a [u8]) -> u32 {
        let fresh = self.places.len() as u32;
        let place = &mut self.places[parent as usize];
        let slot = match word {
            b"*" => &mut place.star,
            b"#" => &mut place.hash,
            _ => {
                place.has_words = true;
                let size = self.vocabulary.len() as u32;
                self.edges.entry((parent, *self.vocabulary.entry(word).or_insert(size))).or_insert(NONE)
            }
        };
        if *slot != NONE {
            return *slot;
        }
        *slot = fresh;
        self.places.push(Place { repeats: word == b"#", ..Place::default() });
        fresh
    }

    /// Adds a place, and those that `#` reaches from it without a word.
    fn enter(&self, mut place: u32, live: &mut Vec<u32>) {
        loop {
            live.push(place);
            place = self.places[place as usize].hash;
            if place == NONE {
                return;
            }
        }
    }

    /// Appends the positions of the bindings that match.
    pub(crate) fn find(&self, key: &[u8], Scratch { live, next }: &mut Scratch, found: &mut Vec<u32>) {
        live.clear();
        self.enter(ROOT, live);
        for word in words(key) {
            let word = self.vocabulary.get(word);
            next.clear();
            for &here in live.iter() {
                let place = &self.places[here as usize];
                if place.repeats {
                    self.enter(here, next);
                }
                if place.star != NONE {
                    self.enter(place.star, next);
                }
                if let Some(child) = word.filter(|_| place.has_words).and_then(|word| self.edges.get(&(here, *word))) {
                    self.enter(*child, next);
                }
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(live, next);
        }
        found.extend(live.iter().map(|place| &self.places[*place as usize]).flat_map(|place| place.first..place.end));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Destination, Table};

    fn bindings(patterns: &[String]) -> Vec<Binding> {
        let bind = |pattern: &String| Binding::new(pattern.as_str(), Destination::queue("q"), Table::default());
        let mut bindings: Vec<Binding> = patterns.iter().map(bind).collect();
        bindings.sort();
        bindings
    }

    fn found(bindings: &[Binding], key: &str) -> Vec<u32> {
        let mut found = Vec::new();
        Index::new(bindings).find(key.as_bytes(), &mut Scratch::default(), &mut found);
        found.sort_unstable();
        found
    }

    #[test]
    fn the_empty_key_has_no_words_and_an_empty_word_is_one() {
        assert!(matches(b"#", b"") && !matches(b"*", b"") && matches(b"*.*", b".") && matches(b"a.*", b"a."));
        assert_eq!(prefixes(b".a.").collect::<Vec<_>>(), [&b""[..], b".a", b".a."]);
        assert_eq!(prefixes(b"").count(), 0);
    }

    #[test]
    fn a_pattern_full_of_hashes_is_decided() {
        let bindings = bindings(&[["#.a"; 60].join(".") + ".b"]);
        assert_eq!(found(&bindings, &["a"; 120].join(".")), [0; 0]);
        assert_eq!(found(&bindings, &(["a"; 120].join(".") + ".b")), [0]);
    }

    proptest! {
        #[test]
        fn the_index_finds_what_matching_one_by_one_finds(
            patterns in prop::collection::vec(r"([ab*#]?\.){0,4}[ab*#]?", 0..12),
            key in r"([abc*#]?\.){0,5}[abc]?",
        ) {
            let bindings = bindings(&patterns);
            let expected: Vec<u32> = (0..).zip(&bindings).filter(|(_, b)| matches(&b.key, key.as_bytes())).map(|(n, _)| n).collect();
            prop_assert_eq!(found(&bindings, &key), expected);
        }
    }
}
