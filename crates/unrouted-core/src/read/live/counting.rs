//! Builds each node's message counters from the pages of the counting script.
//!
//! A page is one message from our Erlang script on a node: a tag and a body. A function that
//! returns `Option` gives `None` for data that it does not understand. A direct reply is a message
//! sent to `amq.rabbitmq.reply-to`.

use super::declared::ResourceName;
use super::{LiveError, NodeFailure, Page};
use crate::model::name::Name;
use crate::model::traffic::{Counters, DropPeriod, Drops, Measure};
use crate::read::term::Term;

/// A read of the counters that is in progress. Give it every page, and then call `finish`.
#[derive(Default)]
pub struct Counting {
    /// The counters of each node. The last entry is for the node whose pages are coming now.
    nodes: Vec<Counters>,
    last_failure: Option<NodeFailure>,
    is_finished: bool,
}

impl Counting {
    /// The tags of the pages that hold counters. The script that reads a snapshot sends them too.
    pub(super) const TAGS: [&[u8]; 4] = [
        b"counting",
        b"exchange_counts",
        b"queue_counts",
        b"without_replies",
    ];

    /// Reads the next page.
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| self.handle(page))
    }

    /// The counters of the nodes that answered. It is an error if every node failed.
    pub fn finish(self) -> Result<Vec<Counters>, LiveError> {
        if self.nodes.is_empty()
            && let Some(failure) = self.last_failure
        {
            return Err(failure.into_error());
        }
        if !self.is_finished {
            return Err(LiveError::Unfinished);
        }
        Ok(self.nodes)
    }

    pub(super) fn nodes(&self) -> &[Counters] {
        &self.nodes
    }

    pub(super) fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        match page.tag {
            b"counting" => self.nodes.push(decode_totals(page)?),
            b"exchange_counts" | b"queue_counts" => {
                let counters = self.nodes.last_mut()?;
                for row in page.body.as_list()? {
                    add_channel_counts(counters, row)?;
                }
            }
            b"without_replies" => {
                let counters = self.nodes.last_mut()?;
                for row in page.body.as_list()? {
                    add_vhost_without_replies(counters, row)?;
                }
            }
            b"failed" => {
                // The node may have sent only some of its counters, so drop them all.
                self.nodes.retain(|counters| counters.node != page.node);
                self.last_failure = Some(NodeFailure::of(page));
            }
            b"finished" => self.is_finished = true,
            _ => {}
        }
        Some(())
    }
}

/// Reads a node's first page, which has the counters of the whole node.
fn decode_totals(page: &Page<'_>) -> Option<Counters> {
    let mut counters = Counters {
        node: page.node.clone(),
        version: Some(page.body.field("version")?.as_name()?.bare()),
        uptime: page.body.field("uptime")?.as_integer(),
        incarnation: page.body.field("incarnation")?.as_integer(),
        ..Counters::default()
    };
    // The node sends one pair of totals for each protocol.
    for group in page.body.field("totals")?.as_list()? {
        let [dropped, returned] = group.as_tuple()?;
        let drops = Drops::new(dropped.as_integer()?, returned.as_integer()?);
        *counters.totals.get_or_insert_default() += drops;
    }
    let repaired = page.body.field("repaired").and_then(Term::as_list);
    for exchange in repaired.unwrap_or_default() {
        let ResourceName { vhost, name } = ResourceName::decode(exchange)?;
        counters.repaired_exchanges.push((vhost, name));
    }
    if !page.body.field("collecting")?.as_flag()? {
        counters.notes.push(format!(
            "{} keeps no counters by exchange, so unrouted cannot tell which exchanges drop \
             messages there. To get the counters, enable the plugin rabbitmq_management or \
             rabbitmq_prometheus, or set collect_statistics = fine in rabbitmq.conf",
            page.node.bare()
        ));
    }
    Some(counters)
}

/// Adds what one channel has published to one exchange, or routed from it to one queue.
fn add_channel_counts(counters: &mut Counters, row: &Term) -> Option<()> {
    let Term::Tuple(fields) = row else {
        return None;
    };
    let [channel, exchange, counts @ ..] = &fields[..] else {
        return None;
    };
    // A channel is only told apart from others, so its encoded term serves as its name.
    let channel = Name::from(channel.encode());
    let exchange = ResourceName::decode(exchange)?;
    let mut add = |measure, value: &Term| {
        counters.add(
            &channel,
            &exchange.vhost,
            &exchange.name,
            measure,
            value.as_integer()?,
        );
        Some(())
    };
    // A row of `exchange_counts` has three counts. One of `queue_counts` has a queue and a count.
    match counts {
        [published, dropped, returned] => {
            add(Measure::Published, published)?;
            add(Measure::Dropped, dropped)?;
            add(Measure::Returned, returned)
        }
        [queue, copies] => match ResourceName::decode(queue) {
            Some(queue) => add(Measure::Routed(queue.name), copies),
            // A direct reply goes to something that is not a queue.
            None => Some(()),
        },
        _ => None,
    }
}

/// Adds a vhost in which the counted drops cannot be direct replies.
fn add_vhost_without_replies(counters: &mut Counters, row: &Term) -> Option<()> {
    let [vhost, open_channels_have_all_drops] = row.as_tuple()?;
    // The flag says that channels which are still open account for all of the vhost's drops.
    let period = if open_channels_have_all_drops.as_flag()? {
        DropPeriod::All
    } else {
        DropPeriod::Recent
    };
    counters.without_replies.insert(vhost.as_name()?, period);
    Some(())
}
