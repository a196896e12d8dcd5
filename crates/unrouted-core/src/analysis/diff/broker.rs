//! What has changed about the broker itself.

use super::{BeforeAndAfter, FieldChange};
use crate::model::node::MetadataStore;
use crate::model::snapshot::Snapshot;

pub(super) fn changes(snapshots: BeforeAndAfter<&Snapshot>) -> Vec<FieldChange> {
    let versions = snapshots.map(|snapshot| snapshot.rabbitmq_version.as_deref());
    let stores = snapshots.map(|snapshot| {
        snapshot.metadata_store().map(|store| match store {
            MetadataStore::Mnesia => "Mnesia",
            MetadataStore::Khepri => "Khepri",
        })
    });
    let mut changes = Vec::new();
    for (field, values) in [("version", versions), ("store", stores)] {
        if let [Some(before), Some(after)] = values.both()
            && before != after
        {
            changes.push(FieldChange {
                field: field.into(),
                before: before.into(),
                after: after.into(),
            });
        }
    }
    changes
}
