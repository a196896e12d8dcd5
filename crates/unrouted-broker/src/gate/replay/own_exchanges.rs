//! Temporary exchanges that each lead to one queue, whatever the routing key.
//!
//! A replay needs one if a message's key is the name of another queue, to which the default
//! exchange would send it too.

use std::collections::HashMap;

use unrouted_core::{Binding, Destination, Exchange, Name, Table, Value, Vhost};
use unrouted_publisher::Error as WireError;

use crate::gate::amqp_methods;
use crate::gate::outlet::Outlet;

pub(super) struct OwnExchanges {
    /// The start of the names for this source and this run.
    prefix: String,
    by_queue: HashMap<Name, Name>,
    /// These include what killed replays of the same source have left.
    to_delete: Vec<Name>,
}

impl OwnExchanges {
    pub(super) fn new(vhost: &Vhost, source: &Name, run_id: &str) -> Self {
        let mut checksum = flate2::Crc::new();
        checksum.update(source);
        let of_source = format!("unrouted.replay.{:08x}.", checksum.sum());
        let names = vhost.exchanges.keys();
        let left = names.filter(|name| name.starts_with(of_source.as_bytes()));
        Self {
            to_delete: left.cloned().collect(),
            prefix: format!("{of_source}{run_id}."),
            by_queue: HashMap::new(),
        }
    }

    pub(super) fn get(&self, queue: &Name) -> Option<&Name> {
        self.by_queue.get(queue)
    }

    pub(super) async fn declare<T>(
        &mut self,
        outlet: &mut Outlet<T>,
        queue: &Name,
    ) -> Result<(), WireError> {
        let name = Name::from(format!("{}{}", self.prefix, self.to_delete.len()));
        let mut exchange = Exchange::default();
        exchange.type_name = Some("fanout".into());
        // The arguments keep a policy's alternate exchange and federation away from it.
        let arguments = Table::default()
            .with("alternate-exchange", Value::text(name.clone()))
            .with("x-internal-purpose", Value::text("unrouted-replay"));
        exchange.arguments = Some(arguments);
        outlet
            .ask(amqp_methods::declare_exchange(&name, &exchange)?)
            .await?;
        self.to_delete.push(name.clone());
        let binding = Binding::new("", Destination::queue(queue.clone()), Table::default());
        outlet.ask(amqp_methods::bind(&name, &binding)?).await?;
        self.by_queue.insert(queue.clone(), name);
        Ok(())
    }

    pub(super) async fn delete_all<T>(&mut self, outlet: &mut Outlet<T>) -> Result<(), WireError> {
        while let Some(name) = self.to_delete.last() {
            outlet
                .ask(amqp_methods::delete_exchange(name, false)?)
                .await?;
            self.to_delete.pop();
        }
        Ok(())
    }

    pub(super) fn undeleted(&self) -> &[Name] {
        &self.to_delete
    }
}
