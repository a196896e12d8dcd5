//! A queue's type: the stated one, or else the default of its vhost
//! (`rabbit_amqqueue:augment_declare_args`).
//!
//! A queue *states* its type if the broker or file that was read gives one, or if the queue has the
//! argument `x-queue-type`.

use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::topology::{Queue, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::policy::setting::{SetBy, Setting};

const TYPE_ARGUMENT: &str = "x-queue-type";

impl Queue {
    /// The queue's arguments with `x-queue-type` added, so that a vhost's default type cannot
    /// change what is declared.
    ///
    /// A queue that states no type is declared as classic. The queues of a `plan::Restore` all
    /// state their type.
    pub fn arguments_to_declare(&self) -> Table {
        let kind = match self.stated_type() {
            Some((kind, _)) => kind,
            None => QueueType::Classic,
        };
        let arguments = self.arguments.clone().unwrap_or_default();
        arguments.with(TYPE_ARGUMENT, Value::text(kind.name()))
    }

    pub(crate) fn states_type(&self) -> bool {
        self.stated_type().is_some()
    }

    /// Whether a broker holds the queue as classic although its declaration named no type.
    pub(crate) fn is_classic_by_omission(&self) -> bool {
        let is_on_a_broker = self.node.is_some();
        let is_classic = self.stated_type() == Some((QueueType::Classic, SetBy::Source));
        let lacks_type_argument = self
            .arguments
            .as_ref()
            .is_some_and(|arguments| arguments.get(TYPE_ARGUMENT).is_none());
        is_on_a_broker && is_classic && lacks_type_argument
    }

    fn stated_type(&self) -> Option<(QueueType<'_>, SetBy<'_>)> {
        if let Some(kind) = self.type_name.as_deref().and_then(QueueType::parse) {
            return Some((kind, SetBy::Source));
        }
        let argument = self.arguments.as_ref()?.get(TYPE_ARGUMENT)?.as_text()?;
        Some((QueueType::parse(argument)?, SetBy::Argument))
    }

    /// The type that the queue has in a vhost whose default queue type is `default`.
    pub(crate) fn type_under<'a>(
        &'a self,
        default: Option<&'a Name>,
    ) -> Setting<'a, QueueType<'a>> {
        if let Some((kind, set_by)) = self.stated_type() {
            return Setting::Set(kind, set_by);
        }
        // The arguments were not read, and they may state a type.
        if self.arguments.is_none() {
            return Setting::Unseen;
        }
        // Only a classic queue can be transient, exclusive or auto-delete, whatever the default.
        let must_be_classic = self.durable == Some(false)
            || self.exclusive == Some(true)
            || self.auto_delete == Some(true);
        match default.and_then(|name| QueueType::parse(name)) {
            Some(kind) if !must_be_classic => Setting::Set(kind, SetBy::Vhost),
            _ => Setting::Set(QueueType::Classic, SetBy::Version),
        }
    }
}

impl Vhost {
    pub(crate) fn queue_type<'a>(&'a self, queue: &'a Queue) -> Setting<'a, QueueType<'a>> {
        queue.type_under(self.default_queue_type.as_ref())
    }
}
