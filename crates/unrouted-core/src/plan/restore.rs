//! Declares again what is expected and missing. Nothing is deleted or changed.

use serde::Serialize;

use super::steps::{Step, Steps};
use crate::analysis::diff::{Difference, Effects, Object};
use crate::analysis::expect::Expected;
use crate::model::coverage::Gap;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Exchange, Queue, Vhost};
use crate::routing::keyset::Network;
use crate::routing::policy::{Origin, Setting};
use crate::routing::queue::QueueType;
use crate::routing::route::Router;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Declaration {
    Exchange(Name, Exchange),
    Queue(Name, Queue),
    Binding(Name, Binding),
}

/// What to declare in one vhost, in an order that works.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Declarations {
    pub vhost: Name,
    /// Each declaration in words.
    pub missing: Vec<String>,
    #[serde(flatten)]
    pub effects: Effects,
    #[serde(skip)]
    pub declarations: Vec<Declaration>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Restore {
    pub declare: Vec<Declarations>,
    /// What is not as expected and cannot be put right by declaring, with the reason.
    pub left_alone: Vec<String>,
    #[serde(skip)]
    pub gaps: Vec<Gap>,
}

impl Restore {
    pub fn plan(snapshot: &Snapshot, expected: &Expected) -> Self {
        let mut restore = Self::default();
        let departures = expected.departures(snapshot, &mut restore.gaps);
        for changes in departures.chunk_by(|left, right| left.vhost == right.vhost) {
            let name = &changes[0].vhost;
            let (Some(wanted), Some(held)) = (expected.vhosts.get(name), snapshot.vhosts.get(name))
            else {
                restore
                    .left_alone
                    .push(format!("there is no vhost {name}; create it first"));
                continue;
            };
            let (mut after, mut missing, mut declarations) = (held.clone(), Vec::new(), Vec::new());
            for change in changes
                .iter()
                .filter(|change| change.change != Difference::Added)
            {
                let own = &change.name;
                let mut subject = change.subject();
                let declaration = match (change.change, change.object, &change.binding) {
                    (Difference::Changed, ..) => {
                        Err("differs, and a repair changes nothing that exists")
                    }
                    (_, Object::Exchange, _) if wanted.exchanges[own].type_name.is_some() => {
                        after
                            .exchanges
                            .insert(own.clone(), wanted.exchanges[own].clone());
                        Ok(Declaration::Exchange(
                            own.clone(),
                            wanted.exchanges[own].clone(),
                        ))
                    }
                    (_, Object::Queue, _) if wanted.queues[own].durable.is_some() => {
                        with_type(&wanted.queues[own], wanted, held).map(|(queue, words)| {
                            after.queues.insert(own.clone(), queue.clone());
                            subject += &format!(" ({words})");
                            Declaration::Queue(own.clone(), queue)
                        })
                    }
                    (_, Object::Exchange | Object::Queue, _) => {
                        Err("is missing, and the file does not say how to declare it")
                    }
                    (.., Some(binding)) => {
                        let ends = [&Destination::exchange(own.clone()), &binding.destination]
                            .map(|end| after.has(end));
                        if ends == [Some(true); 2] {
                            after.bind(own, binding.clone());
                            Ok(Declaration::Binding(own.clone(), binding.clone()))
                        } else {
                            Err("is missing, and so is one of its ends, which no file declares")
                        }
                    }
                    _ => Err(
                        "is missing, and a repair sets no policy, since a limit or a TTL can remove messages",
                    ),
                };
                match declaration {
                    Ok(declaration) => {
                        missing.push(subject);
                        declarations.push(declaration);
                    }
                    Err(why) => restore
                        .left_alone
                        .push(format!("{subject} in vhost {name} {why}")),
                }
            }
            if !declarations.is_empty() {
                let routers = [held, &after].map(|vhost| Router::of(snapshot, name, vhost));
                let effects = Effects::between(name, routers.each_ref().map(Network::declared));
                restore.declare.push(Declarations {
                    vhost: name.clone(),
                    missing,
                    effects,
                    declarations,
                });
            }
        }
        restore
    }
}

/// The queue with the type that its application's own declare would give it, and its type and durability in words.
fn with_type(queue: &Queue, wanted: &Vhost, held: &Vhost) -> Result<(Queue, String), &'static str> {
    let by_file = wanted.default_queue_type.as_ref();
    let by_broker = held.default_queue_type.as_ref();
    let Setting::Set(kind, origin) = queue.type_under(by_broker.or(by_file)) else {
        return Err("is missing, and the file does not say which type it has");
    };
    if queue.type_under(by_file.or(by_broker)).value() != Some(kind) {
        return Err(
            "is missing and states no type, and the file and the broker give the vhost different default \
                    types; give the queue an x-queue-type, or correct the vhost's default",
        );
    }
    if kind == QueueType::MqttQos0 {
        return Err("is missing, and only its MQTT client can make it");
    }
    let mut words = if queue.durable == Some(true) {
        "durable"
    } else {
        "transient"
    }
    .to_owned();
    if queue.auto_delete == Some(true) {
        words += ", auto-delete";
    }
    words += &format!(", {kind}");
    if origin == Origin::Vhost {
        words += &format!(" by {origin}");
    }
    Ok((
        Queue {
            type_name: Some(kind.name().into()),
            ..queue.clone()
        },
        words,
    ))
}

impl Declarations {
    /// The declarations as calls on the node that the snapshot was read through.
    pub fn steps(&self, snapshot: &Snapshot) -> Option<Steps> {
        let step = |declaration: &Declaration| match declaration.clone() {
            Declaration::Exchange(name, exchange) => Step::DeclareExchange(name, exchange),
            Declaration::Queue(name, queue) => Step::DeclareQueue(
                name,
                queue.durable == Some(true),
                queue.auto_delete == Some(true),
                queue.arguments_to_declare(),
            ),
            Declaration::Binding(source, binding) => Step::Bind(source, binding),
        };
        let (node, steps) = (
            snapshot.nodes.first()?.name.clone(),
            self.declarations.iter().map(step).collect(),
        );
        Some(Steps {
            node,
            vhost: self.vhost.clone(),
            requires: None,
            steps,
        })
    }
}
