//! What someone at a web page can do about an error or a refusal.
//!
//! The libraries name no form and no option. The reader often did not start the console, so advice
//! about its options says whom to ask.

use unrouted_broker::ErrorKind;
use unrouted_broker::gate::RefusalKind;

/// `None` where the error's own advice is enough.
pub(super) fn for_error(kind: ErrorKind) -> Option<&'static str> {
    let advice = match kind {
        ErrorKind::ApiUnreachable
        | ErrorKind::AmqpUnreachable
        | ErrorKind::DistUnreachable
        | ErrorKind::CtlFailed
        | ErrorKind::PrometheusUnreachable => {
            "If the broker is running, tell the person who runs this console."
        }
        ErrorKind::InvalidAddress
        | ErrorKind::Tls
        | ErrorKind::CookieRefused
        | ErrorKind::ReplyTooLarge
        | ErrorKind::WrongBroker
        | ErrorKind::Journal
        | ErrorKind::History
        | ErrorKind::System => "Show this message to the person who runs this console.",
        ErrorKind::TimedOut | ErrorKind::Interrupted | ErrorKind::WriteFailed => {
            "If this was a write, look at the Journal page before you try again."
        }
        ErrorKind::LoginRefused => "If your password has changed, sign out and sign in again.",
        ErrorKind::NotPermitted => "A RabbitMQ administrator can change an account's permissions.",
        ErrorKind::NoSuchVhost => "Choose a vhost at the top of the page.",
        ErrorKind::NoSuchObject | ErrorKind::Conflict => {
            "The page may be out of date. Open it again."
        }
        ErrorKind::NeedsApi => {
            "Ask the person who runs this console to give it the management API."
        }
        ErrorKind::NeedsAmqp | ErrorKind::NeedsAddress => {
            "Ask the person who runs this console to give it the AMQP address."
        }
        ErrorKind::NeedsNodeAccess => {
            "Ask the person who runs this console to give it node access."
        }
        _ => return None,
    };
    Some(advice)
}

/// The advice is appended to the text of a refused write, so it has no last full stop.
pub(super) fn for_refusal(kind: RefusalKind) -> Option<&'static str> {
    let advice = match kind {
        RefusalKind::NeedsReason => "Fill in the Reason field, and send the form again",
        RefusalKind::Frozen => {
            "When the freeze is no longer needed, an administrator can lift it with the Thaw \
             button at the top of the page"
        }
        RefusalKind::ReadOnly => {
            "This is set in the console's config file. To change it, ask the person who runs \
             this console"
        }
        RefusalKind::ExchangeInUse => "To delete it anyway, clear \"Delete only if unused\"",
        RefusalKind::NeedsNodeAccess => {
            "The console cannot make this change. Use the command line with node access"
        }
        RefusalKind::AmbiguousBinding => AMBIGUOUS_BINDING,
        RefusalKind::DifferentClusters => {
            "Ask the person who runs this console to check its addresses"
        }
        RefusalKind::Partitioned => "The Findings page has more about the partition",
        _ => return None,
    };
    Some(advice)
}

pub(super) const AMBIGUOUS_BINDING: &str = "To remove one of them, use the command line, where you \
                                            can give each type. Or ask the person who runs this \
                                            console to give it node access";
