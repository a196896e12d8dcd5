//! Finds the kinds and the fields that the topology operator does not have.
//!
//! Kubernetes refuses such a resource, or drops the field. One that looks like a known name is an
//! error, because the file would be misread. Any other may be from a newer operator.

use super::{Manifest, ManifestError};
use crate::model::file_fault::{DefinedObject, FileFault, FileFaultKind};
use crate::model::name::Name;
use crate::model::phrase::excerpt;
use crate::model::spelling::is_typo;

/// Each kind with the fields of its spec, apart from [`CLUSTER_FIELD`].
const KINDS: [(&str, &str); 12] = [
    (
        "Binding",
        "arguments destination destinationType routingKey source vhost",
    ),
    ("Exchange", "arguments autoDelete durable name type vhost"),
    (
        "Federation",
        "ackMode deletionPolicy exchange expires maxHops messageTTL name prefetch-count queue \
         queueType reconnectDelay resourceCleanupMode trustUserId uriSecret vhost",
    ),
    (
        "OperatorPolicy",
        "applyTo definition name pattern priority vhost",
    ),
    ("Permission", "permissions user userReference vhost"),
    ("Policy", "applyTo definition name pattern priority vhost"),
    (
        "Queue",
        "arguments autoDelete deleteIfEmpty deleteIfUnused deletionPolicy durable name type vhost",
    ),
    (
        "Shovel",
        "ackMode addForwardHeaders deleteAfter deletionPolicy destAddForwardHeaders \
         destAddTimestampHeader destAddress destApplicationProperties destExchange \
         destExchangeKey destMessageAnnotations destProperties destProtocol \
         destPublishProperties destQueue destQueueArgs name prefetchCount reconnectDelay \
         srcAddress srcConsumerArgs srcDeleteAfter srcExchange srcExchangeKey srcPrefetchCount \
         srcProtocol srcQueue srcQueueArgs uriSecret vhost",
    ),
    ("SuperStream", "name partitions routingKeys vhost"),
    ("TopicPermission", "permissions user userReference vhost"),
    ("User", "importCredentialsSecret limits tags"),
    (
        "Vhost",
        "defaultQueueType deletionPolicy limits name tags tracing",
    ),
];
const GROUP: &str = "rabbitmq.com/";
const CLUSTER_FIELD: &str = "rabbitmqClusterReference";
/// These are in the same API group, and declare no topology.
const OTHER_KINDS: [&str; 2] = ["RabbitmqCluster", "SchemaReplication"];

/// Also true for a resource that only the operator could take, but whose group is misspelt.
pub(super) fn is_meant_for_operator(resource: &Manifest) -> bool {
    let has_known_kind = KINDS.iter().any(|(kind, _)| *kind == resource.kind);
    resource.api_version.starts_with(GROUP)
        || (has_known_kind && resource.spec.get(CLUSTER_FIELD).is_some())
}

pub(super) fn check(
    resource: &Manifest,
    file_name: &str,
    faults: &mut Vec<FileFault>,
) -> Result<(), ManifestError> {
    if !resource.api_version.starts_with(GROUP) {
        return Err(ManifestError::WrongGroup);
    }
    let kind = resource.kind.as_str();
    let Some((_, fields)) = KINDS.into_iter().find(|(known, _)| *known == kind) else {
        // kubectl wraps resources in a kind such as `QueueList`.
        if OTHER_KINDS.contains(&kind) || kind.ends_with("List") {
            return Ok(());
        }
        if let Some(meant) = most_similar(kind, KINDS.map(|(known, _)| known)) {
            return Err(ManifestError::MisspeltKind(meant));
        }
        faults.push(fault(resource, file_name, "this kind"));
        return Ok(());
    };
    let known: Vec<&str> = fields.split(' ').chain([CLUSTER_FIELD]).collect();
    if let Some(field) = resource
        .other_fields
        .keys()
        .find(|it| known.contains(&it.as_str()))
    {
        return Err(ManifestError::OutsideSpec(field.clone()));
    }
    for field in resource
        .spec
        .as_object()
        .into_iter()
        .flat_map(|spec| spec.keys())
    {
        if known.contains(&field.as_str()) {
            continue;
        }
        if let Some(meant) = most_similar(field, known.iter().copied()) {
            let found = field.clone();
            return Err(ManifestError::MisspeltField { found, meant });
        }
        let field = format!("its field {}", Name::from(field.as_str()));
        faults.push(fault(resource, file_name, &field));
    }
    Ok(())
}

fn most_similar(name: &str, known: impl IntoIterator<Item = &'static str>) -> Option<&'static str> {
    let similar = known
        .into_iter()
        .filter(|it| is_typo(name.as_bytes(), it.as_bytes()));
    similar.min_by_key(|it| strsim::damerau_levenshtein(name, it))
}

fn fault(resource: &Manifest, file_name: &str, what: &str) -> FileFault {
    let label = excerpt(&resource.label(), 200);
    FileFault {
        kind: FileFaultKind::UnknownToOperator,
        vhost: resource.spec["vhost"].as_str().unwrap_or("/").into(),
        message: format!("{label} in {file_name} is not valid: the operator does not know {what}"),
        object: DefinedObject::Resource(label.into()),
    }
}
