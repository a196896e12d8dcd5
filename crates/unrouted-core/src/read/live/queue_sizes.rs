//! Decodes how many bytes wait in each queue, which `clients.erl` sends.

use super::Page;
use super::declared::ResourceName;
use crate::model::clients::QueueActivity;
use crate::model::snapshot::Snapshot;

pub(super) const TAG: &[u8] = b"ready_bytes";

/// `None` for a page that it does not understand.
pub(super) fn handle(page: &Page<'_>, snapshot: &mut Snapshot) -> Option<()> {
    if page.body.is_atom("unread") {
        return Some(());
    }
    for row in page.body.as_list()? {
        let [queue, bytes] = row.as_tuple()?;
        let queue = ResourceName::decode(queue)?;
        if let Some(vhost) = snapshot.vhosts.get_mut(&queue.vhost) {
            let activity = vhost.clients.queue_activity.get_or_insert_default();
            activity.push(QueueActivity {
                queue: queue.name,
                ready_bytes: bytes.as_integer(),
                ..QueueActivity::default()
            });
        }
    }
    for vhost in snapshot.vhosts.values_mut() {
        vhost.clients.restore_order();
    }
    Some(())
}
