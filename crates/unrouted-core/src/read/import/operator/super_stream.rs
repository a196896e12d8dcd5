//! The exchange, the streams and the bindings that the operator declares for a `SuperStream`.

use serde_json::{Value as Json, json};

use super::{DeclaredObjects, Manifest, ManifestError};

const DEFAULT_PARTITIONS: u64 = 3;
const MAX_PARTITIONS: u64 = 10_000;

impl DeclaredObjects {
    pub(super) fn add_super_stream(
        &mut self,
        resource: &Manifest,
        vhost: &str,
    ) -> Result<(), ManifestError> {
        // The operator takes the name of the resource, and not the name in its spec.
        let name = match resource.metadata["name"].as_str() {
            Some(name) => name,
            None => resource.required_text("name")?,
        };
        self.exchanges.push(json!({
            "vhost": vhost, "name": name, "type": "direct", "durable": true, "auto_delete": false,
        }));
        let keys = routing_keys(&resource.spec).ok_or(ManifestError::Partitions)?;
        for (order, key) in keys.iter().enumerate() {
            let stream = format!("{name}-{key}");
            self.queues.push(json!({
                "vhost": vhost,
                "name": stream,
                "durable": true,
                "auto_delete": false,
                "exclusive": false,
                "arguments": {"x-queue-type": "stream"},
            }));
            self.bindings.push(json!({
                "vhost": vhost,
                "source": name,
                "destination": stream,
                "destination_type": "queue",
                "routing_key": key,
                "arguments": {"x-stream-partition-order": order},
            }));
        }
        Ok(())
    }
}

/// One key for each partition. `None` if the operator would refuse the spec.
fn routing_keys(spec: &Json) -> Option<Vec<String>> {
    let partitions = match spec.get("partitions") {
        Some(number) => number.as_u64()?,
        None => DEFAULT_PARTITIONS,
    };
    if !(1..=MAX_PARTITIONS).contains(&partitions) {
        return None;
    }
    let keys: Option<Vec<String>> = serde_json::from_value(spec["routingKeys"].clone()).ok()?;
    let keys = keys.unwrap_or_default();
    if keys.is_empty() {
        return Some((0..partitions).map(|number| number.to_string()).collect());
    }
    (keys.len() as u64 == partitions).then_some(keys)
}
