//! What the lines above an output say about it: the prompt, the command and the banner.
//!
//! An output is what one command printed in a pasted terminal session. It is a listing, from
//! `rabbitmqctl list_*`, or a dump of a routing table, from `rabbitmqctl eval`.

use super::columns::ObjectKind;
use crate::model::name::Name;
use crate::read::runtime::BrokerTable;

/// What is known about the next output. The default is that nothing is known.
#[derive(Clone, Debug, Default)]
pub(super) struct OutputContext {
    /// The kind of object that the output lists.
    pub(super) kind: Option<ObjectKind>,
    pub(super) vhost: Option<Name>,
    /// The columns that the command asks for.
    pub(super) columns: Vec<String>,
    /// The routing table that the command dumps.
    pub(super) table: Option<BrokerTable>,
    /// Whether the command dumps a table to the terminal, so that some output must follow.
    pub(super) expects_dump: bool,
    /// Whether the output is of no use here, as that of `rabbitmqctl status` or `list_users` is.
    pub(super) is_unrelated: bool,
    /// The program that the output was piped through, if that program drops rows.
    pub(super) filter: Option<&'static str>,
    /// The node from `-n`, or else the pod, container or host that the command names.
    pub(super) node: Option<String>,
    /// The host in the prompt.
    pub(super) prompt_host: Option<String>,
}

impl OutputContext {
    pub(super) fn add_banner(&mut self, banner: &Banner<'_>) {
        // If the banner and the command above it name different kinds of object, they do not belong
        // together. What the command said is then forgotten.
        if banner.kind != self.kind {
            *self = Self {
                kind: banner.kind,
                ..Self::default()
            };
        }
        self.is_unrelated = banner.kind.is_none();
        if let Some(vhost) = banner.vhost {
            self.vhost = Some(vhost.into());
        }
    }
}

/// The line that rabbitmqctl prints above a listing, such as `Listing bindings for vhost /...`.
pub(super) struct Banner<'a> {
    /// `None` for a listing of other things, such as users.
    kind: Option<ObjectKind>,
    vhost: Option<&'a str>,
}

impl<'a> Banner<'a> {
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let subject = line.trim().strip_prefix("Listing ")?.strip_suffix("...")?;
        let Some((objects, vhost)) = subject.split_once(" for vhost ") else {
            return Some(Self {
                kind: ObjectKind::named(subject.trim()),
                vhost: None,
            });
        };
        // Some commands put a space before the dots, and some quote the vhost.
        let vhost = vhost.strip_suffix(' ').unwrap_or(vhost);
        Some(Self {
            kind: ObjectKind::named(objects.trim()),
            vhost: Some(inside_quotes(vhost).unwrap_or(vhost)),
        })
    }
}

fn inside_quotes(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"')
}
