//! A fault in a file of definitions, which shows only while the file is read.

use serde::{Deserialize, Serialize};

use crate::model::finding::{Finding, Involved, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Destination};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileFault {
    pub(crate) kind: FileFaultKind,
    pub(crate) vhost: Name,
    pub(crate) object: DefinedObject,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FileFaultKind {
    /// The broker refuses the object, and stops the import there.
    Refused,
    /// The import takes a name or a key that AMQP cannot carry.
    TooLong,
    /// The topology operator has no such field or kind.
    UnknownToOperator,
    /// Two objects of one name differ.
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DefinedObject {
    Exchange(Name),
    Queue(Name),
    /// With its source exchange.
    Binding(Name, Binding),
    Policy(Name),
    OperatorPolicy(Name),
    /// A Kubernetes resource, by its kind and name.
    Resource(Name),
}

impl std::fmt::Display for DefinedObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exchange(name) => write!(f, "exchange {name}"),
            Self::Queue(name) => write!(f, "queue {name}"),
            Self::Binding(source, binding) => write!(f, "binding {binding} of exchange {source}"),
            Self::Policy(name) => write!(f, "policy {name}"),
            Self::OperatorPolicy(name) => write!(f, "operator policy {name}"),
            Self::Resource(label) => f.write_str(&label.lossy()),
        }
    }
}

impl FileFault {
    pub(crate) fn finding(&self) -> Finding {
        let (rule, advice) = match self.kind {
            FileFaultKind::Refused => (
                Rule::InvalidDefinition,
                "Correct the file before you import it. The broker stops at this object, and \
                 keeps what it has imported until then.",
            ),
            FileFaultKind::TooLong => (
                Rule::InvalidDefinition,
                "Shorten it before you import the file. The import accepts it, but no AMQP 0-9-1 \
                 client can then use it.",
            ),
            FileFaultKind::UnknownToOperator => (
                Rule::InvalidDefinition,
                "Correct or remove it. If your operator is newer and has it, ignore this finding.",
            ),
            FileFaultKind::Conflict => (
                Rule::ConflictingDefinition,
                "Give each its own name, or remove one. The broker keeps only one of them, and \
                 which one can differ from import to import.",
            ),
        };
        let finding = Finding::new(
            rule,
            Severity::Error,
            &self.vhost,
            self.message.clone(),
            advice,
        );
        match self.object.clone() {
            DefinedObject::Exchange(name) => finding.at_exchange(&name),
            DefinedObject::Queue(name) => finding.at_destination(&Destination::queue(name)),
            DefinedObject::Binding(source, binding) => finding.at_binding(&source, &binding),
            DefinedObject::Policy(name) => finding.involving(Involved::Policy(name)),
            DefinedObject::OperatorPolicy(name) => {
                finding.involving(Involved::OperatorPolicy(name))
            }
            DefinedObject::Resource(label) => finding.involving(Involved::Resource(label)),
        }
    }
}
