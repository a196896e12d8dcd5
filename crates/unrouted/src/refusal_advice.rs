//! What the command line tells its user to do when the gate refuses a write.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use unrouted_broker::gate::RefusalKind;

/// The advice has no last full stop, because more follows it.
pub(crate) fn for_refusal(kind: RefusalKind) -> Option<&'static str> {
    match kind {
        RefusalKind::Frozen => Some("When it is safe to write again, run `unrouted thaw`"),
        RefusalKind::ReadOnly => Some(
            "If you mean another broker, add a connection for it to the config file, and \
                choose that with --connection",
        ),
        RefusalKind::NeedsReason => Some("Give one with --reason"),
        RefusalKind::ExchangeInUse => Some("To delete it anyway, add --even-if-used"),
        RefusalKind::NeedsNodeAccess => Some("Add --dist or --ctl"),
        RefusalKind::AmbiguousBinding => {
            Some("Add --dist or --ctl, or give the types with --argument NAME:TYPE=VALUE")
        }
        _ => None,
    }
}
