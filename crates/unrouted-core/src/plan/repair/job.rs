//! The repair of one exchange: three runs of steps, with a look at every node between them.

use serde::Serialize;

use crate::analysis::audit::Audit;
use crate::analysis::bridge::{Bridge, BridgeState};
use crate::analysis::diff::Effects;
use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, DestinationKind};
use crate::plan::steps::{Step, Steps};
use crate::routing::keyset::Network;

/// One binding that a repair touches.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mend {
    pub routing_key: Name,
    pub destination: Name,
    pub destination_type: DestinationKind,
    /// With their exact types.
    pub arguments: crate::model::value::Table,
    /// `dead`, `fragile`, `unlisted`, `dormant`, `stale`, `neighbour` or `unfinished`.
    pub why: &'static str,
    #[serde(skip)]
    pub binding: Binding,
}

impl Mend {
    /// Whether the binding is healthy, and is made again only because an unbind could break it.
    pub fn is_neighbour(&self) -> bool {
        self.why == "neighbour"
    }

    pub(super) fn new(binding: &Binding, why: &'static str) -> Self {
        let Binding {
            key,
            destination,
            arguments,
        } = binding.clone();
        Self {
            routing_key: key,
            destination: destination.name,
            destination_type: destination.kind,
            arguments,
            why,
            binding: binding.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Job {
    pub vhost: Name,
    pub exchange: Name,
    pub bridge: Name,
    /// The bridge is there already, from a run that did not finish.
    pub resumed: bool,
    /// The node that makes the calls.
    pub node: Name,
    /// Made anew.
    pub rebind: Vec<Mend>,
    /// Stale routes, removed by binding and unbinding them.
    pub remove: Vec<Mend>,
    /// What an abandoned bridge covered. It goes with the bridge, and is kept here for the journal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) discarded: Vec<Mend>,
    /// What an operator should know before agreeing.
    pub notes: Vec<String>,
    /// Which queues gain or lose keys on some node.
    #[serde(flatten)]
    pub effects: Effects,
    /// Of the bridge that an earlier run left.
    #[serde(skip)]
    pub(super) left: Option<BridgeState>,
    /// The bindings from the exchange to the bridge.
    #[serde(skip)]
    pub(super) links: Vec<Binding>,
    /// Shows that the exchange is still the one that was read. Another of its name must not get the old bindings.
    #[serde(skip)]
    pub(super) before_building: Option<Step>,
    /// Shows that the bridge is still in place.
    #[serde(skip)]
    pub(super) before_mending: Step,
    #[serde(skip)]
    pub(super) building: Vec<Step>,
    #[serde(skip)]
    pub(super) mending: Vec<Step>,
}

impl Job {
    /// Removes an abandoned bridge, and leaves the exchange as it is.
    pub(super) fn discarding(audit: &Audit<'_>, bridge: &Bridge<'_>, node: &Name) -> Self {
        let discarded: Vec<Mend> = bridge
            .covered_bindings(audit.vhost)
            .map(|binding| Mend::new(binding, "unfinished"))
            .collect();
        let mut notes = vec![match audit.vhost.exchange(bridge.source) {
            None => "an earlier run left this bridge, and the exchange has been deleted since".to_owned(),
            Some(_) => {
                "an earlier run left this bridge without a link, or the exchange was declared again since".to_owned()
            }
        }];
        let bound = audit.vhost.bindings_from(bridge.source);
        let gone = list(
            discarded
                .iter()
                .map(|mend| &mend.binding)
                .filter(|old| bound.binary_search(old).is_err()),
        );
        if !gone.is_empty() {
            notes.push(format!(
                "the exchange no longer has {gone}, and the repair does not bring that back"
            ));
        }
        Self {
            vhost: audit.name.clone(),
            exchange: bridge.source.clone(),
            bridge: bridge.name.clone(),
            resumed: true,
            node: node.clone(),
            rebind: Vec::new(),
            remove: Vec::new(),
            discarded,
            notes,
            effects: Effects::default(),
            left: Some(BridgeState::Abandoned),
            links: Vec::new(),
            before_building: None,
            before_mending: Step::RequireBridge(bridge.name.clone()),
            building: Vec::new(),
            mending: Vec::new(),
        }
    }

    fn steps(&self, requires: Option<Step>, steps: Vec<Step>) -> Steps {
        Steps {
            node: self.node.clone(),
            vhost: self.vhost.clone(),
            requires,
            steps,
        }
    }

    pub(super) fn with_effects(
        mut self,
        audit: &Audit<'_>,
        router: &crate::routing::route::Router<'_>,
    ) -> Self {
        let mut overlays: Vec<_> = audit.overlays.iter().collect();
        overlays.dedup();
        for before in overlays {
            let mut after = before.clone();
            let patch = after.patch(&self.exchange);
            for mend in &self.rebind {
                patch.absent.remove(&mend.binding);
            }
            patch
                .extra
                .retain(|extra| self.remove.iter().all(|mend| mend.binding != *extra));
            self.effects.add(
                &self.vhost,
                [before, &after].map(|overlay| Network { router, overlay }),
            );
        }
        self
    }

    /// Puts the bridge in place. This changes no route.
    pub fn build(&self) -> Steps {
        self.steps(self.before_building.clone(), self.building.clone())
    }

    /// Unbinds and binds. Only to be run when [`Self::cover_routes`].
    pub fn mend(&self) -> Steps {
        self.steps(Some(self.before_mending.clone()), self.mending.clone())
    }

    /// Takes the bridge away. Only to be run when [`Self::bindings_route`].
    pub fn retire(&self) -> Steps {
        let source = self.exchange.clone();
        let bridge = self.bridge.clone();
        let step = match self.left {
            Some(BridgeState::Abandoned) => Step::Discard { source, bridge },
            _ => Step::Retire { source, bridge },
        };
        self.steps(None, vec![step])
    }

    /// What to tell an operator when a repair has ended and this job is still to be done.
    pub fn remedy(&self) -> &'static str {
        self.left.map_or(
            "Restarting the node builds its tables anew",
            BridgeState::describe,
        )
    }

    /// The five steps in words: build, check, mend, check, retire.
    pub fn describe(&self) -> [String; 5] {
        if self.left == Some(BridgeState::Abandoned) {
            return [
                "cover nothing".into(),
                "check that every node can be read".into(),
                "change no binding of the exchange".into(),
                "check that every node can still be read".into(),
                format!(
                    "remove {}, unless it has been linked meanwhile",
                    self.bridge
                ),
            ];
        }
        let (bridge, bindings) = (&self.bridge, count(self.rebind.len(), "binding"));
        let mend = [
            (!self.rebind.is_empty()).then(|| format!("unbind and bind {bindings}")),
            (!self.remove.is_empty()).then(|| {
                format!(
                    "bind and unbind {}",
                    count(self.remove.len(), "stale route")
                )
            }),
        ];
        let mend = Some(list(mend.into_iter().flatten()))
            .filter(|words| !words.is_empty())
            .unwrap_or("change nothing".into());
        [
            match self.links.is_empty() {
                true => format!("note the work in the internal exchange {bridge}"),
                false => format!("cover {bindings} through the internal exchange {bridge}"),
            },
            match self.links.is_empty() {
                true => "check that every node can be read and has that note".into(),
                false => "check that the cover is in place on every node".into(),
            },
            format!("{mend}, on {}", self.node.bare()),
            "check that every node routes the result".into(),
            format!("remove {bridge}"),
        ]
    }

    /// The act, and then its consequence.
    pub fn summary(&self) -> String {
        let effect = |mend: &Mend, verb| {
            format!(
                "messages matching {} are {verb} routed to {}",
                mend.routing_key, mend.binding.destination
            )
        };
        let restored = self
            .rebind
            .iter()
            .filter(|mend| mend.why != "neighbour")
            .map(|mend| effect(mend, "again safely"));
        let effects =
            list(restored.chain(self.remove.iter().map(|mend| effect(mend, "no longer"))));
        format!(
            "repair exchange {}: {}",
            self.exchange,
            if effects.is_empty() {
                "the bridge of an earlier run is gone"
            } else {
                &effects
            }
        )
    }

    /// Whether every node routes through the bridge. If not, what is missing.
    pub fn cover_routes(&self, snapshot: &Snapshot) -> Result<(), String> {
        self.routes(snapshot, &self.exchange, self.links.iter())?;
        self.routes(
            snapshot,
            &self.bridge,
            self.rebind.iter().map(|mend| &mend.binding),
        )
    }

    /// Whether every node routes the mended bindings themselves.
    pub fn bindings_route(&self, snapshot: &Snapshot) -> Result<(), String> {
        self.routes(
            snapshot,
            &self.exchange,
            self.rebind.iter().map(|mend| &mend.binding),
        )
    }

    fn routes<'b>(
        &self,
        snapshot: &Snapshot,
        source: &Name,
        bindings: impl Iterator<Item = &'b Binding> + Clone,
    ) -> Result<(), String> {
        super::blind_spot(snapshot, &self.vhost).map_or(Ok(()), Err)?;
        let vhost = snapshot
            .vhost(&self.vhost)
            .map_err(|error| error.to_string())?;
        let audit = Audit::without_faults(snapshot, &self.vhost, vhost);
        // A destination that its owner has deleted meanwhile needs no route. The bridge is no such thing.
        let wanted = bindings.filter(|binding| {
            vhost.has(&binding.destination) == Some(true) || binding.destination.name == self.bridge
        });
        for (position, node) in snapshot.nodes.iter().enumerate() {
            let view = node.view(&self.vhost, source, vhost.bindings_from(source));
            let rows = audit
                .role(source, position)
                .map(|role| view.rows(role))
                .unwrap_or_default();
            if let Some(missing) = wanted
                .clone()
                .find(|binding| rows.binary_search(binding).is_err())
            {
                return Err(format!(
                    "{} does not route the binding {missing} of exchange {source}",
                    node.name.bare()
                ));
            }
        }
        Ok(())
    }
}
