//! The last check's snapshot as a download, cut down to what the user may see.

use std::io::{BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::console::problem::Problem;
use crate::console::reply::{PageReply, PageResult};
use crate::console::vhost_view::VhostView;

pub(in crate::console) fn download(view: &VhostView) -> PageResult {
    if !view.may_monitor() {
        return Err(Problem::forbidden(
            "Your account needs the monitoring tag to download a snapshot, because a snapshot \
             holds the nodes' routing tables. A RabbitMQ administrator can add the tag.",
        ));
    }
    let mut snapshot = view.check.snapshot.clone();
    snapshot.restrict_to(|vhost| view.may_see(vhost));
    if !view.may_see_everything() {
        snapshot.notes.clear();
    }

    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    snapshot.write(&mut writer)?;
    writer.flush()?;
    let (encoder, _) = writer.into_parts();
    Ok(PageReply::Download {
        file_name: "snapshot.json.gz",
        content_type: "application/gzip",
        bytes: encoder.finish()?,
    })
}
