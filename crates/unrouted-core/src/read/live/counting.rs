//! Each node's counters, from the pages of the counting script.

use super::{LiveError, Page, declared};
use crate::analysis::traffic::{Counters, Drops, Measure, Span};
use crate::model::name::Name;
use crate::read::term::Term;

#[derive(Default)]
pub struct Counting {
    nodes: Vec<Counters>,
    /// The members that could not be read, with the reason.
    failures: Vec<(Name, String)>,
    finished: bool,
}

impl Counting {
    pub(super) const TAGS: [&[u8]; 4] = [
        b"counting",
        b"exchange_counts",
        b"queue_counts",
        b"without_replies",
    ];

    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| self.handle(page))
    }

    /// The nodes that answered. It is an error if none did.
    pub fn finish(mut self) -> Result<Vec<Counters>, LiveError> {
        match self.failures.pop().filter(|_| self.nodes.is_empty()) {
            Some((node, cause)) => Err(LiveError::Entry { node, cause }),
            None if self.finished => Ok(self.nodes),
            None => Err(LiveError::Unfinished),
        }
    }

    pub(super) fn nodes(&self) -> &[Counters] {
        &self.nodes
    }

    pub(super) fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        match page.tag {
            b"counting" => self.nodes.push(node(page)?),
            b"exchange_counts" | b"queue_counts" => {
                let counters = self.nodes.last_mut()?;
                page.body
                    .as_list()?
                    .iter()
                    .try_for_each(|row| add_row(counters, row))?;
            }
            b"without_replies" => {
                let counters = self.nodes.last_mut()?;
                for row in page.body.as_list()? {
                    let [vhost, are_all_open] = row.as_tuple()?;
                    let span = if are_all_open.as_flag()? {
                        Span::All
                    } else {
                        Span::Recent
                    };
                    counters.without_replies.insert(vhost.as_name()?, span);
                }
            }
            b"failed" => {
                self.nodes.retain(|counters| counters.node != page.node);
                self.failures.push((page.node.clone(), page.failure()));
            }
            tag => self.finished |= tag == b"finished",
        }
        Some(())
    }
}

fn node(page: &Page<'_>) -> Option<Counters> {
    let mut counters = Counters {
        node: page.node.clone(),
        version: Some(page.body.field("version")?.as_name()?.bare()),
        uptime: page.body.field("uptime")?.as_integer(),
        incarnation: page.body.field("incarnation")?.as_integer(),
        ..Counters::default()
    };
    for group in page.body.field("totals")?.as_list()? {
        let [dropped, returned] = group.as_tuple()?;
        *counters.totals.get_or_insert_default() +=
            Drops::new(dropped.as_integer()?, returned.as_integer()?);
    }
    if !page.body.field("collecting")?.as_flag()? {
        let node = page.node.bare();
        counters.notes.push(format!("{node} keeps no counters by exchange: enable rabbitmq_management or rabbitmq_prometheus, or set collect_statistics = fine"));
    }
    Some(counters)
}

fn add_row(counters: &mut Counters, row: &Term) -> Option<()> {
    let Term::Tuple(fields) = row else {
        return None;
    };
    let (channel, exchange, counts) = match &fields[..] {
        [channel, exchange, published, dropped, returned] => (
            channel,
            exchange,
            vec![
                (Measure::Published, published),
                (Measure::Dropped, dropped),
                (Measure::Returned, returned),
            ],
        ),
        // A direct reply goes to something that is no queue.
        [channel, exchange, queue, copies] => (
            channel,
            exchange,
            Vec::from_iter(
                declared::address(queue).map(|(_, queue)| (Measure::Routed(queue), copies)),
            ),
        ),
        _ => return None,
    };
    let (channel, (vhost, exchange)) = (Name::from(channel.encode()), declared::address(exchange)?);
    for (measure, value) in counts {
        counters.add(&channel, &vhost, &exchange, measure, value.as_integer()?);
    }
    Some(())
}
