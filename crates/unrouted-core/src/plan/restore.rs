//! Plans to declare the expected objects that are missing. Nothing is deleted or changed.
//!
//! The *expected objects* are the exchanges, queues, bindings and policies in the operator's files.

use serde::Serialize;

use super::steps::{Step, Steps};
use crate::analysis::diff::{BeforeAndAfter, Difference, Effects, Object, ObjectChange};
use crate::analysis::expect::Expected;
use crate::model::coverage::Gap;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Exchange, Queue, Vhost};
use crate::routing::keyset::Network;
use crate::routing::policy::{SetBy, Setting};
use crate::routing::route::Router;

/// One object to declare, with its name. For a binding, the name is that of its source exchange.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Declaration {
    Exchange(Name, Exchange),
    Queue(Name, Queue),
    Binding(Name, Binding),
}

/// What to declare in one vhost. Exchanges and queues come before the bindings that need them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Declarations {
    pub vhost: Name,
    /// Each declaration in words.
    pub missing: Vec<String>,
    /// Which queues gain or lose keys by the declarations.
    #[serde(flatten)]
    pub effects: Effects,
    #[serde(skip)]
    pub declarations: Vec<Declaration>,
}

/// The plan that gives a broker its expected objects back.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Restore {
    pub declare: Vec<Declarations>,
    /// What is not as expected and cannot be fixed by declaring, with the reason and what to do.
    pub left_alone: Vec<String>,
    /// What could not be compared.
    #[serde(skip)]
    pub gaps: Vec<Gap>,
}

/// Why declaring cannot make an object as expected.
#[derive(Clone, Copy)]
enum Undeclarable {
    Differs,
    NotDescribed,
    UnknownQueueType,
    ConflictingDefaultTypes,
    MqttQueue,
    /// The exchange or the destination of a binding is missing.
    MissingEnd,
    Policy,
    Link,
    FederationObject,
}

impl Undeclarable {
    /// The rest of a sentence that starts with the object.
    fn describe(self) -> &'static str {
        match self {
            Self::Differs => {
                "is not as expected, and a repair never changes an object that exists. To see the \
                 difference, run `unrouted check` with the same --expect. Then change the object \
                 or the file yourself"
            }
            Self::NotDescribed => {
                "is missing, and the file does not say how to declare it. Use a definitions \
                 export, or declare it yourself"
            }
            Self::UnknownQueueType => {
                "is missing, and the file does not say which type it has. Give the queue an \
                 x-queue-type in the file"
            }
            Self::ConflictingDefaultTypes => {
                "is missing and states no type, and the file and the broker give the vhost \
                 different default types. Give the queue an x-queue-type, or correct the vhost's \
                 default type"
            }
            Self::MqttQueue => {
                "is missing, and only its MQTT client can create it. Let the client subscribe again"
            }
            Self::MissingEnd => {
                "is missing, and cannot be declared because its exchange or its destination was \
                 not found either. Declare the missing exchange or queue first, or add it to the \
                 file"
            }
            Self::Policy => {
                "is missing, and a repair sets no policy, because a limit or a TTL can remove \
                 messages. Set the policy yourself"
            }
            Self::Link => {
                "is missing, and a repair declares no link, because unrouted keeps no \
                 credentials and a link starts to move messages at once. Declare it yourself"
            }
            Self::FederationObject => {
                "is missing, and only its federation link can declare it. Check that link on the \
                 downstream broker"
            }
        }
    }
}

impl Restore {
    /// Compares the snapshot with the expected objects, and plans to declare the missing ones.
    pub fn plan(snapshot: &Snapshot, expected: &Expected) -> Self {
        let mut restore = Self::default();
        let differences = expected.differences(snapshot, &mut restore.gaps);
        for in_vhost in differences.chunk_by(|left, right| left.vhost == right.vhost) {
            restore.add_vhost(snapshot, expected, in_vhost);
        }
        restore
    }

    /// Plans the declarations for one vhost, and records what must be left alone. `differences` are
    /// those of that vhost, and there is at least one.
    fn add_vhost(
        &mut self,
        snapshot: &Snapshot,
        expected: &Expected,
        differences: &[ObjectChange],
    ) {
        let name = &differences[0].vhost;
        let (Some(expected_vhost), Some(actual)) =
            (expected.vhosts.get(name), snapshot.vhosts.get(name))
        else {
            self.left_alone.push(format!(
                "there is no vhost {name}. Create it, and run the repair again"
            ));
            return;
        };

        let mut restored = RestoredVhost {
            expected: expected_vhost,
            after: actual.clone(),
            declarations: Vec::new(),
            descriptions: Vec::new(),
        };
        for difference in differences {
            if let Err(why) = restored.restore(difference) {
                let object = difference.subject();
                self.left_alone
                    .push(format!("{object} in vhost {name} {}", why.describe()));
            }
        }
        if restored.declarations.is_empty() {
            return;
        }

        let router_before = Router::of(snapshot, name, actual);
        let router_after = Router::of(snapshot, name, &restored.after);
        let networks = BeforeAndAfter {
            before: Network::declared(&router_before),
            after: Network::declared(&router_after),
        };
        self.declare.push(Declarations {
            vhost: name.clone(),
            effects: Effects::between(name, networks),
            missing: restored.descriptions,
            declarations: restored.declarations,
        });
    }
}

/// One vhost while its declarations are being collected.
struct RestoredVhost<'e> {
    expected: &'e Vhost,
    /// The broker's vhost, with the declarations so far.
    after: Vhost,
    declarations: Vec<Declaration>,
    /// Each declaration in words.
    descriptions: Vec<String>,
}

impl RestoredVhost<'_> {
    /// Adds a declaration if the object is missing. The expected vhost is the "before" of the
    /// comparison, so a missing object is `Removed`.
    fn restore(&mut self, difference: &ObjectChange) -> Result<(), Undeclarable> {
        match difference.change {
            Difference::Added => return Ok(()),
            Difference::Changed => return Err(Undeclarable::Differs),
            Difference::Removed => {}
        }
        let target = difference.target();
        if target.is_some_and(|target| self.expected.is_federation_object(&target)) {
            return Err(Undeclarable::FederationObject);
        }
        let name = &difference.name;
        let description = difference.subject();
        match (difference.object, &difference.binding) {
            (Object::Exchange, _) => self.declare_exchange(name, description),
            (Object::Queue, _) => self.declare_queue(name, description),
            (_, Some(binding)) => self.declare_binding(name, binding, description),
            (Object::Policy | Object::OperatorPolicy, None) => Err(Undeclarable::Policy),
            // What remains is a shovel, a federation upstream or an upstream set.
            (_, None) => Err(Undeclarable::Link),
        }
    }

    fn declare_exchange(&mut self, name: &Name, description: String) -> Result<(), Undeclarable> {
        let exchange = self.expected.exchanges[name].clone();
        if exchange.type_name.is_none() {
            return Err(Undeclarable::NotDescribed);
        }
        self.after.exchanges.insert(name.clone(), exchange.clone());
        self.add(Declaration::Exchange(name.clone(), exchange), description);
        Ok(())
    }

    /// The queue gets the type that its application's own declare would give it.
    fn declare_queue(&mut self, name: &Name, description: String) -> Result<(), Undeclarable> {
        let mut queue = self.expected.queues[name].clone();
        if queue.durable.is_none() {
            return Err(Undeclarable::NotDescribed);
        }
        let file_default = self.expected.default_queue_type.as_ref();
        let broker_default = self.after.default_queue_type.as_ref();
        let Setting::Set(kind, origin) = queue.type_under(broker_default.or(file_default)) else {
            return Err(Undeclarable::UnknownQueueType);
        };
        // The type must be the same whichever of the two defaults comes first.
        if queue.type_under(file_default.or(broker_default)).value() != Some(kind) {
            return Err(Undeclarable::ConflictingDefaultTypes);
        }
        if kind == QueueType::MqttQos0 {
            return Err(Undeclarable::MqttQueue);
        }

        let mut properties = describe_lifetime(&queue);
        properties += &format!(", {kind}");
        if origin == SetBy::Vhost {
            properties += &format!(" by {origin}");
        }
        let description = format!("{description} ({properties})");

        queue.type_name = Some(kind.name().into());
        self.after.queues.insert(name.clone(), queue.clone());
        self.add(Declaration::Queue(name.clone(), queue), description);
        Ok(())
    }

    fn declare_binding(
        &mut self,
        source: &Name,
        binding: &Binding,
        description: String,
    ) -> Result<(), Undeclarable> {
        let has_source = self.after.has(&Destination::exchange(source.clone())) == Some(true);
        let has_destination = self.after.has(&binding.destination) == Some(true);
        if !has_source || !has_destination {
            return Err(Undeclarable::MissingEnd);
        }
        self.after.bind(source, binding.clone());
        self.add(
            Declaration::Binding(source.clone(), binding.clone()),
            description,
        );
        Ok(())
    }

    fn add(&mut self, declaration: Declaration, description: String) {
        self.declarations.push(declaration);
        self.descriptions.push(description);
    }
}

/// Such as "durable" or "transient, auto-delete".
fn describe_lifetime(queue: &Queue) -> String {
    let durability = if queue.durable == Some(true) {
        "durable"
    } else {
        "transient"
    };
    if queue.auto_delete == Some(true) {
        format!("{durability}, auto-delete")
    } else {
        durability.to_owned()
    }
}

impl Declarations {
    /// The declarations as calls on the node that the snapshot was read through. `None` without
    /// node access.
    pub fn steps(&self, snapshot: &Snapshot) -> Option<Steps> {
        let node = snapshot.nodes.first()?;
        let steps = self.declarations.iter().map(Declaration::step).collect();
        Some(Steps::new(&node.name, &self.vhost, steps))
    }
}

impl Declaration {
    fn step(&self) -> Step {
        match self.clone() {
            Self::Exchange(name, exchange) => Step::DeclareExchange(name, exchange),
            Self::Queue(name, queue) => Step::DeclareQueue {
                name,
                durable: queue.durable == Some(true),
                auto_delete: queue.auto_delete == Some(true),
                arguments: queue.arguments_to_declare(),
            },
            Self::Binding(source, binding) => Step::Bind(source, binding),
        }
    }
}
