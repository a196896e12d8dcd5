//! Reads the output of `rabbitmqctl report`.
//!
//! A report has long sections about the node, and then the listings of each vhost. Each section
//! starts with a *heading*, which is a line that ends in three dots.

use std::sync::Arc;

use super::context::{Banner, OutputContext};
use super::error::{ImportError, ImportErrorKind};
use super::fields::SourceFormat;
use super::input::InputText;
use super::lines::{is_failure, is_timeout_notice};
use super::object_list::ObjectList;
use super::{Importer, listing};
use crate::model::phrase::excerpt;

const FIRST_HEADING: &str = "Reporting server status of node ";
/// The last section of each vhost.
const LAST_HEADING: &str = "Listing runtime parameters for vhost ";

pub(super) fn starts_at(line: &str) -> bool {
    line.starts_with(FIRST_HEADING)
}

/// Adds the listings of the report at `start`, and returns where the report's last heading ends.
pub(super) fn read(
    importer: &mut Importer,
    input: &Arc<InputText>,
    start: usize,
) -> Result<usize, ImportError> {
    let mut offset = start;
    while let Some(line) = input.lines_from(offset).next() {
        if is_failure(line) {
            let message = format!(
                "the report failed with `{}`, so it is not complete. Fix the cause, and run \
                 `rabbitmqctl report` again",
                excerpt(line, 100)
            );
            return Err(input.error(offset, ImportErrorKind::Incomplete, message));
        }
        offset += line.len();
        if line.starts_with(LAST_HEADING) && !has_further_vhost(input, offset) {
            return Ok(end_of_rows(input, offset));
        }
        if let Some(banner) = Banner::parse(line) {
            offset = read_section(importer, input, offset, &banner)?;
        } else if let Some(version) = line.strip_prefix("RabbitMQ version: ") {
            let version = excerpt(version, 40);
            importer.rabbitmq_version.get_or_insert(version);
        } else if let Some(name) = line.strip_prefix("Cluster name: ") {
            importer.cluster.get_or_insert(name.trim_end().into());
        }
    }
    let message = "the report is cut short. Copy all of the output of `rabbitmqctl report`";
    Err(input.error(offset, ImportErrorKind::Incomplete, message))
}

/// The end of the lines with tabs that start at `offset`.
fn end_of_rows(input: &InputText, offset: usize) -> usize {
    let lines = input.lines_from(offset);
    let rows = lines.take_while(|line| line.contains('\t') || line.trim().is_empty());
    offset + rows.map(str::len).sum::<usize>()
}

fn has_further_vhost(input: &InputText, offset: usize) -> bool {
    let next_line = input.lines_from(end_of_rows(input, offset)).next();
    next_line.is_some_and(|line| is_timeout_notice(line) || line.starts_with("Listing queues "))
}

/// Returns where to go on. A section that lists something else is left to be skipped.
fn read_section(
    importer: &mut Importer,
    input: &InputText,
    offset: usize,
    banner: &Banner<'_>,
) -> Result<usize, ImportError> {
    let mut context = OutputContext::default();
    context.add_banner(banner);
    let Some(kind) = context.kind else {
        return Ok(offset);
    };
    if let Some(listing) = listing::read(input, offset, &context)? {
        importer.lists.push(listing.objects);
        return Ok(listing.end);
    }
    // A report that is cut here is refused later, so a section without rows is an empty list.
    let mut lines = input
        .lines_from(offset)
        .filter(|line| !line.trim().is_empty());
    if let Some(line) = lines.next()
        && Banner::parse(line).is_none()
    {
        let message = "this section of the report is not a listing as rabbitmqctl prints it. Save \
                       the report straight to a file: `rabbitmqctl report > report.txt`";
        return Err(input.error(offset, ImportErrorKind::Invalid, message));
    }
    let empty = ObjectList::new(input, kind, SourceFormat::Listing, context.vhost);
    importer.lists.push(empty);
    Ok(offset)
}
