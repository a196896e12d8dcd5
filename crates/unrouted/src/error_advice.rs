//! Joins an error with its advice. The command line adds the options that help.

use unrouted_broker::{Error, ErrorKind};

/// The library's advice, followed by ours.
pub(crate) fn for_error(error: &Error) -> String {
    match options_that_help(error.kind()) {
        Some(ours) => format!("{} {ours}", error.advice()),
        None => error.advice().to_owned(),
    }
}

/// The error and the library's advice as one text, for the watcher's events and status. It names no
/// option, because the console shows it too. It has no last full stop, because more may follow.
pub(crate) fn with_library_advice(error: &Error) -> String {
    let message = error.to_string();
    let text = format!("{}. {}", message.trim_end_matches('.'), error.advice());
    text.trim_end_matches(['.', ' ']).to_owned()
}

/// The error for an address in `--listen` that cannot be used.
pub(crate) fn cannot_listen(address: &str, error: &std::io::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "cannot listen on {address}: {error}. Give --listen an address of this machine and a free \
         port, as HOST:PORT"
    )
}

fn options_that_help(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::ApiUnreachable => {
            "Set the URL with --api. Commands such as `check` can also read the broker with \
             --dist or --ctl, or read files with --from."
        }
        ErrorKind::AmqpUnreachable => "Set the address with --amqp.",
        ErrorKind::DistUnreachable => {
            "Set the address with --dist, and add --dist-tls if the nodes use TLS. If the port \
             cannot be reached, use --ctl."
        }
        ErrorKind::CtlFailed => "You can change the command with --ctl.",
        ErrorKind::PrometheusUnreachable => "Set each node's URL with --prometheus.",
        ErrorKind::TimedOut => "To wait longer, raise --timeout.",
        ErrorKind::Tls => {
            "Give your CA with --tls-ca-cert-file, and a client certificate with --tls-cert-file \
             and --tls-key-file."
        }
        ErrorKind::CookieRefused => "Give the Erlang cookie with --cookie-file.",
        ErrorKind::ReplyTooLarge | ErrorKind::NeedsNodeAccess => "Add --dist or --ctl.",
        ErrorKind::NoSuchVhost | ErrorKind::NoSuchObject => {
            "To use another vhost, name it with --vhost."
        }
        ErrorKind::NeedsApi => "Add --api.",
        ErrorKind::NeedsAmqp => "Add --amqp or --api.",
        ErrorKind::NeedsAddress => {
            "Add --api, --dist or --ctl. With --amqp alone, unrouted can write but not read."
        }
        ErrorKind::AmqpPortUnknown => "Add --amqp, such as --amqp amqp://USER@HOST:5672.",
        ErrorKind::UnidentifiedBroker => "Name the broker with --connection, --api or --dist.",
        ErrorKind::TracingLeftOn => {
            "Run `unrouted probe --restore` with the --api of that node. Another node's --api \
             works too, if you add --dist or --ctl."
        }
        ErrorKind::WrongBroker => "Compare the addresses in --dist, --ctl, --api and --amqp.",
        ErrorKind::WriteFailed => "Run `unrouted check` to see what state the broker is in.",
        ErrorKind::Journal => {
            "You can name another file with --journal, but the freezes in this one will then \
             not stop your writes."
        }
        ErrorKind::History => "You can name another file with --history.",
        _ => return None,
    })
}
