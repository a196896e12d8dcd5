//! Topic matching (`rabbit_db_topic_exchange`).
//!
//! The broker backtracks at each `#`. This walks all branches at once, so a key costs at most its words times
//! the places that are live, whatever the patterns.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use crate::model::topology::Binding;

/// The words of a key. Empty words count, but the empty key has none.
pub(crate) fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    key.split(|byte| *byte == b'.')
        .skip(usize::from(key.is_empty()))
}

/// The paths of a key's branches: `a`, `a.b` and `a.b.c` for `a.b.c`.
pub(crate) fn prefixes(key: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let ends = (0..=key.len())
        .filter(move |end| !key.is_empty() && key.get(*end).is_none_or(|byte| *byte == b'.'));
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
            (1..fits.len()).rev().for_each(|count| {
                fits[count] = fits[count - 1] && (word == b"*" || word == key[count - 1])
            });
            fits[0] = false;
        }
    }
    fits[key.len()]
}

/// What is left of the longer word without the start and the end that the two share. A cheap stand-in for an edit distance.
fn differing_bytes(left: &[u8], right: &[u8]) -> usize {
    let same = |(left, right): &(&u8, &u8)| left.eq_ignore_ascii_case(right);
    let shared = left.iter().zip(right).take_while(same).count()
        + left
            .iter()
            .rev()
            .zip(right.iter().rev())
            .take_while(same)
            .count();
    left.len().max(right.len()) - shared.min(left.len()).min(right.len())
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

/// An edge's word, and the place that it leads to.
type Child<'a> = (&'a [u8], u32);

/// The patterns of one exchange, as a trie.
pub(crate) struct Index<'a> {
    places: Vec<Place>,
    vocabulary: HashMap<&'a [u8], u32>,
    edges: HashMap<(u32, u32), u32>,
    /// The same edges by parent, for the search for near misses.
    children: OnceLock<Vec<Vec<Child<'a>>>>,
}

/// Buffers that are kept from one message to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    live: Vec<u32>,
    next: Vec<u32>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(sorted: &'a [Binding]) -> Self {
        let mut index = Self {
            places: vec![Place::default()],
            vocabulary: HashMap::default(),
            edges: HashMap::default(),
            children: OnceLock::new(),
        };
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
                self.edges
                    .entry((parent, *self.vocabulary.entry(word).or_insert(size)))
                    .or_insert(NONE)
            }
        };
        if *slot != NONE {
            return *slot;
        }
        *slot = fresh;
        self.places.push(Place {
            repeats: word == b"#",
            ..Place::default()
        });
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

    fn children(&self, place: u32) -> &[Child<'a>] {
        let children = self.children.get_or_init(|| {
            let spelling: HashMap<u32, &[u8]> = self
                .vocabulary
                .iter()
                .map(|(word, number)| (*number, *word))
                .collect();
            let mut children = vec![Vec::new(); self.places.len()];
            for ((parent, word), child) in &self.edges {
                children[*parent as usize].push((spelling[word], *child));
            }
            children.iter_mut().for_each(|words| words.sort_unstable());
            children
        });
        &children[place as usize]
    }

    /// Appends one binding for each of the nearest patterns that match if one word is changed, added or left out.
    pub(crate) fn find_near(&self, key: &[u8], most: usize, found: &mut Vec<u32>) {
        let key: Vec<&[u8]> = words(key).collect();
        // A place, how many words led to it, and the cost of the one edit if it has been made.
        let (mut work, mut seen, mut ends) = (
            vec![(ROOT, 0, None::<usize>)],
            HashSet::default(),
            Vec::new(),
        );
        while let Some((here, taken, edit)) = work.pop() {
            let (place, word) = (&self.places[here as usize], key.get(taken));
            if place.repeats && !seen.insert((here, taken, edit)) {
                continue;
            }
            let exact = word.and_then(|word| self.edges.get(&(here, *self.vocabulary.get(word)?)));
            let stepping = [
                exact.copied(),
                Some(place.star).filter(|star| *star != NONE),
                place.repeats.then_some(here),
            ];
            work.extend(
                stepping
                    .into_iter()
                    .flatten()
                    .filter(|_| word.is_some())
                    .map(|next| (next, taken + 1, edit)),
            );
            work.extend((place.hash != NONE).then_some((place.hash, taken, edit)));
            ends.extend((word.is_none() && place.end > place.first).then_some((edit, place.first)));
            if edit.is_none() {
                const WHOLE_WORD: usize = 4;
                work.extend(word.map(|_| (here, taken + 1, Some(WHOLE_WORD))));
                work.extend((place.star != NONE).then_some((place.star, taken, Some(WHOLE_WORD))));
                for (other, child) in self.children(here) {
                    work.push((*child, taken, Some(WHOLE_WORD)));
                    work.extend(
                        word.map(|word| (*child, taken + 1, Some(differing_bytes(word, other)))),
                    );
                }
            }
        }
        ends.sort_unstable();
        found.extend(ends.into_iter().take(most).map(|(_, first)| first));
    }

    /// Appends the positions of the bindings that match.
    pub(crate) fn find(
        &self,
        key: &[u8],
        Scratch { live, next }: &mut Scratch,
        found: &mut Vec<u32>,
    ) {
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
                if let Some(child) = word
                    .filter(|_| place.has_words)
                    .and_then(|word| self.edges.get(&(here, *word)))
                {
                    self.enter(*child, next);
                }
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(live, next);
        }
        found.extend(
            live.iter()
                .map(|place| &self.places[*place as usize])
                .flat_map(|place| place.first..place.end),
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::topology::Destination;
    use crate::model::value::Table;

    fn bindings(patterns: &[String]) -> Vec<Binding> {
        let bind = |pattern: &String| {
            Binding::new(pattern.as_str(), Destination::queue("q"), Table::default())
        };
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
        assert!(
            matches(b"#", b"")
                && !matches(b"*", b"")
                && matches(b"*.*", b".")
                && matches(b"a.*", b"a.")
        );
        assert_eq!(
            prefixes(b".a.").collect::<Vec<_>>(),
            [&b""[..], b".a", b".a."]
        );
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
