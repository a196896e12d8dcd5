//! Picks from many names the few that a misspelt one could stand for.
//!
//! One typing mistake leaves the first half or the second half of a name as it was. So the right
//! name sorts near the wrong one, when they are read forwards or when they are read backwards.

use super::spelling::{lowercase, without_punctuation};

/// Up to this many names are all worth comparing.
pub(crate) const FEW_NAMES: usize = 256;
/// Among more, so many on each side are compared, in each of the two orders.
const NEIGHBOURS: usize = 12;

/// Things of type `T`, each under a name.
pub(crate) struct SpellingIndex<T> {
    forwards: Vec<(Vec<u8>, T)>,
    backwards: Vec<(Vec<u8>, T)>,
}

impl<T: Copy + Ord> SpellingIndex<T> {
    pub(crate) fn new(named: impl IntoIterator<Item = (impl AsRef<[u8]>, T)>) -> Self {
        let mut forwards: Vec<_> = named
            .into_iter()
            .map(|(name, thing)| (letters(name.as_ref()), thing))
            .collect();
        let mut backwards = forwards.clone();
        backwards.iter_mut().for_each(|(name, _)| name.reverse());
        forwards.sort_unstable();
        backwards.sort_unstable();
        Self {
            forwards,
            backwards,
        }
    }

    /// The things whose names are worth comparing with this one, sorted.
    pub(crate) fn near(&self, name: &[u8]) -> Vec<T> {
        let mut near = Vec::new();
        if self.forwards.len() <= FEW_NAMES {
            near.extend(self.forwards.iter().map(|(_, thing)| *thing));
        } else {
            let mut name = letters(name);
            near.extend(around(&self.forwards, &name));
            name.reverse();
            near.extend(around(&self.backwards, &name));
        }
        near.sort_unstable();
        near.dedup();
        near
    }
}

fn letters(name: &[u8]) -> Vec<u8> {
    without_punctuation(&lowercase(name))
}

fn around<T: Copy>(sorted: &[(Vec<u8>, T)], name: &[u8]) -> impl Iterator<Item = T> {
    let middle = sorted.partition_point(|(other, _)| **other < *name);
    let end = sorted.len().min(middle + NEIGHBOURS);
    let neighbours = &sorted[middle.saturating_sub(NEIGHBOURS)..end];
    neighbours.iter().map(|(_, thing)| *thing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_anywhere_in_a_name_finds_it_among_thousands() {
        let names = (0..5000).map(|number| (format!("shop.{number}.events"), number));
        let index = SpellingIndex::new(names);
        for misspelt in ["hsop.4711.events", "shop.4711.evnts", "SHOP_4711_EVENTS"] {
            let near = index.near(misspelt.as_bytes());
            assert!(near.contains(&4711), "{misspelt}");
            assert!(near.len() <= 4 * NEIGHBOURS);
        }
    }
}
