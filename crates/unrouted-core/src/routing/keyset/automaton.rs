//! Sets of keys as tries of words, one for each label, walked all at once.

use foldhash::HashMap;

use super::Keys;
use crate::model::name::Name;
use crate::routing::route::topic::words;

pub(crate) type Label = u32;
/// The places that some key leads to, sorted.
pub(super) type State = Vec<u32>;

#[derive(Default)]
struct Place {
    label: Label,
    accepts: bool,
    /// Reached by `#`, so it takes any further word and stays.
    repeats: bool,
    star: Option<u32>,
    hash: Option<u32>,
    /// A word's number, and where it leads.
    children: Vec<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct Automaton {
    places: Vec<Place>,
    /// For each label its root, and a place that stands for "every key from here on".
    roots: Vec<(u32, u32)>,
    words: Vec<Name>,
    numbers: HashMap<Name, u32>,
    edges: HashMap<(u32, u32), u32>,
}

impl Automaton {
    pub(super) fn size(&self) -> usize {
        self.places.len()
    }

    pub(super) fn labels(&self) -> usize {
        self.roots.len()
    }

    pub(super) fn word(&self, number: u32) -> &[u8] {
        &self.words[number as usize]
    }

    pub(super) fn label(&mut self) -> Label {
        let (label, root) = (self.roots.len() as Label, self.places.len() as u32);
        self.places.push(Place {
            label,
            ..Place::default()
        });
        self.places.push(Place {
            label,
            accepts: true,
            repeats: true,
            ..Place::default()
        });
        self.roots.push((root, root + 1));
        label
    }

    pub(super) fn add(&mut self, label: Label, keys: &Keys) {
        let is_pattern = matches!(keys, Keys::Pattern(_));
        let mut here = self.roots[label as usize].0;
        for word in words(keys.text()) {
            let (fresh, repeats) = (self.places.len() as u32, is_pattern && word == b"#");
            let next = if repeats {
                *self.places[here as usize].hash.get_or_insert(fresh)
            } else if is_pattern && word == b"*" {
                *self.places[here as usize].star.get_or_insert(fresh)
            } else {
                let number = self.number(word);
                let next = *self.edges.entry((here, number)).or_insert(fresh);
                self.places[here as usize]
                    .children
                    .extend((next == fresh).then_some((number, fresh)));
                next
            };
            self.places.extend((next == fresh).then(|| Place {
                label,
                repeats,
                ..Place::default()
            }));
            here = next;
        }
        self.places[here as usize].accepts = true;
    }

    fn number(&mut self, word: &[u8]) -> u32 {
        self.numbers.get(word).copied().unwrap_or_else(|| {
            self.words.push(word.into());
            self.numbers
                .insert(word.into(), self.words.len() as u32 - 1);
            self.words.len() as u32 - 1
        })
    }

    pub(super) fn start(&self) -> State {
        self.settle(self.roots.iter().map(|(root, _)| *root))
    }

    /// The state that these places make. A label that holds for every longer key too keeps only the place that says
    /// so, because what else it has matched can no longer matter.
    pub(super) fn settle(&self, places: impl Iterator<Item = u32>) -> State {
        let with_hashes =
            |place| std::iter::successors(Some(place), |place| self.places[*place as usize].hash);
        let mut state: State = places.flat_map(with_hashes).collect();
        let all = state.iter().map(|place| &self.places[*place as usize]);
        let mut certain: Vec<Label> = all
            .filter(|place| place.accepts && place.repeats)
            .map(|place| place.label)
            .collect();
        certain.sort_unstable();
        for place in &mut state {
            let label = self.places[*place as usize].label;
            if certain.binary_search(&label).is_ok() {
                *place = self.roots[label as usize].1;
            }
        }
        state.sort_unstable();
        state.dedup();
        state
    }

    /// Where any word leads, and where particular words lead besides, sorted by word.
    pub(super) fn moves(&self, state: &State) -> (Vec<u32>, Vec<(u32, u32)>) {
        let (mut by_any, mut by_word) = (Vec::new(), Vec::new());
        for &here in state {
            let place = &self.places[here as usize];
            by_any.extend(place.star.into_iter().chain(place.repeats.then_some(here)));
            by_word.extend(&place.children);
        }
        by_word.sort_unstable();
        (by_any, by_word)
    }

    pub(super) fn label_of(&self, place: u32) -> Label {
        self.places[place as usize].label
    }

    pub(super) fn accepted(&self, state: &State) -> impl Iterator<Item = Label> {
        state
            .iter()
            .map(|place| &self.places[*place as usize])
            .filter(|place| place.accepts)
            .map(|place| place.label)
    }

    /// A word that none of these moves names, and so stands for all the others.
    pub(super) fn other_word(&self, by_word: &[(u32, u32)]) -> String {
        let is_named = |word: &String| {
            let number = self.numbers.get(word.as_bytes());
            number.is_some_and(|number| {
                by_word
                    .binary_search_by_key(number, |(word, _)| *word)
                    .is_ok()
            })
        };
        let letters = ('x'..='z').chain('a'..='w').map(String::from);
        letters
            .chain((0..).map(|number| format!("x{number}")))
            .find(|word| !is_named(word))
            .unwrap_or_default()
    }
}
