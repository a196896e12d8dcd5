//! What one node saw of one suspect, as `second_look.erl` sends it.

use super::link_state::LinkState;
use crate::model::name::Name;
use crate::model::value::Table;
use crate::read::term::Term;

pub(super) struct Answer {
    pub(super) node: Name,
    /// False if the node stopped sampling early.
    pub(super) is_complete: bool,
    /// Each different sample, and how often it was seen.
    pub(super) samples: Vec<(Sample, usize)>,
    /// Whether the node's own router takes the witness to the link's destination.
    pub(super) reaches: Option<bool>,
    /// The arguments of the link's bindings in the Khepri store.
    pub(super) in_store: Vec<Table>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sample {
    Link(LinkState),
    Undercounted(bool),
    /// A hash of the object's settings, if the node has the object.
    Object(Option<u64>),
    Peers(Vec<Name>),
}

impl Answer {
    /// Also gives the position of the suspect in its batch.
    pub(super) fn decode(node: &Name, term: &Term) -> Option<(usize, Self)> {
        let [number, is_complete, samples, reaches, in_store] = term.as_tuple()?;
        let sample = |term: &Term| {
            let [sample, times] = term.as_tuple()?;
            Some((Sample::decode(sample)?, times.as_integer()?))
        };
        let answer = Self {
            node: node.clone(),
            is_complete: is_complete.as_flag()?,
            samples: samples
                .as_list()?
                .iter()
                .map(sample)
                .collect::<Option<_>>()?,
            reaches: reaches.as_flag(),
            in_store: in_store
                .as_list()?
                .iter()
                .map(|term| Some(term.as_table()?.sorted()))
                .collect::<Option<_>>()?,
        };
        Some((number.as_integer()?, answer))
    }

    pub(super) fn times(&self, counts: impl Fn(&Sample) -> bool) -> usize {
        self.samples
            .iter()
            .filter(|(sample, _)| counts(sample))
            .map(|(_, times)| times)
            .sum()
    }

    /// The sample, if there was never another.
    pub(super) fn steady(&self) -> Option<&Sample> {
        match self.samples.as_slice() {
            [(only, _)] => Some(only),
            _ => None,
        }
    }
}

impl Sample {
    fn decode(term: &Term) -> Option<Self> {
        let [kind, value] = term.as_tuple()?;
        Some(match kind.as_atom()? {
            b"link" => Self::Link(LinkState::decode(value)?),
            b"branch" => Self::Undercounted(value.as_flag()?),
            b"object" => Self::Object(value.as_integer()),
            b"peers" => Self::Peers(
                value
                    .as_list()?
                    .iter()
                    .map(Term::as_name)
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }
}
