//! Decodes what one node saw of one suspect, as `second_look.erl` sends it.
//!
//! A *suspect* is something that seemed wrong in the first read. A *sample* is one of the repeated
//! reads that a node makes of a suspect. A *link* is one key and one destination of an exchange.
//! Its bindings are *twins*: they differ only in their arguments. A *witness* is an example message
//! that the link matches.

use super::link_state::{LinkState, decode_arguments};
use crate::model::name::Name;
use crate::model::value::Table;
use crate::read::live::names_in;
use crate::read::term::Term;

pub(super) struct NodeAnswer {
    pub(super) node: Name,
    /// The position of the suspect in its batch.
    pub(super) suspect: usize,
    /// False if the node stopped sampling early.
    pub(super) is_complete: bool,
    /// Each different state, with the number of samples that showed it.
    samples: Vec<(SampledState, usize)>,
    /// Whether the node's own router takes the witness to the link's destination, if it was asked.
    pub(super) router_reaches: Option<bool>,
    /// The arguments of each of the link's bindings in the Khepri store.
    pub(super) in_store: Vec<Table>,
}

/// What one sample showed. The variant depends on the kind of suspect.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum SampledState {
    Link(LinkState),
    Branch {
        is_too_low: bool,
    },
    /// A hash of the object's settings. `None` if the node lacks the object.
    Object(Option<u64>),
    /// The nodes that this node works with.
    Peers(Vec<Name>),
}

impl NodeAnswer {
    pub(super) fn decode(node: &Name, term: &Term) -> Option<Self> {
        let [suspect, is_complete, sample_terms, router_reaches, in_store] = term.as_tuple()?;
        let mut samples = Vec::new();
        for sample in sample_terms.as_list()? {
            let [state, times] = sample.as_tuple()?;
            samples.push((SampledState::decode(state)?, times.as_integer()?));
        }
        Some(Self {
            node: node.clone(),
            suspect: suspect.as_integer()?,
            is_complete: is_complete.as_flag()?,
            samples,
            router_reaches: router_reaches.as_flag(),
            in_store: decode_arguments(in_store)?,
        })
    }

    /// Each different state that the node saw.
    pub(super) fn states(&self) -> impl Iterator<Item = &SampledState> {
        self.samples.iter().map(|(state, _)| state)
    }

    /// How many samples showed a state that passes the test.
    pub(super) fn count_samples(&self, test: impl Fn(&SampledState) -> bool) -> usize {
        self.samples
            .iter()
            .filter(|(state, _)| test(state))
            .map(|(_, times)| times)
            .sum()
    }

    /// The state, if every sample showed the same one.
    pub(super) fn only_state(&self) -> Option<&SampledState> {
        match self.samples.as_slice() {
            [(state, _)] => Some(state),
            _ => None,
        }
    }
}

impl SampledState {
    fn decode(term: &Term) -> Option<Self> {
        let [kind, value] = term.as_tuple()?;
        match kind.as_atom()? {
            b"link" => Some(Self::Link(LinkState::decode(value)?)),
            b"branch" => Some(Self::Branch {
                is_too_low: value.as_flag()?,
            }),
            b"object" => Some(Self::Object(value.as_integer())),
            b"peers" => Some(Self::Peers(names_in(value)?)),
            _ => None,
        }
    }
}
