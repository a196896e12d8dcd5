//! The fixed Erlang that runs on a node. The names of exchanges, queues and the like never become
//! part of its text: they travel as data beside it.
//!
//! A *job* is `prelude.erl` followed by one or more scripts. The *relay* (`relay.erl`) runs on the
//! *entry* node, which is the one that we contact, and starts the job on the cluster's members.

use std::time::Duration;

use unrouted_core::Name;
use unrouted_core::term::{DecodeError, Term, decode_prefix, inflate};

/// Joins the prelude and some scripts into one expression.
///
/// Each script runs in a function of its own, so that two scripts cannot share a variable by
/// accident. The outcome is thrown, because the evaluator would return every variable with it.
macro_rules! job_source {
    ($($file:literal),+) => {
        concat!(
            "throw(try\n",
            include_str!("scripts/prelude.erl"),
            ",\n",
            include_str!("scripts/secrets.erl"),
            $(",\n(fun() ->\n", include_str!($file), "end)()",)+
            ", done catch throw:Thrown -> Thrown; Class:Reason -> {Class, Reason} end)."
        )
    };
}

pub(super) const RELAY: &str = include_str!("scripts/relay.erl");
pub(super) const FOLLOW_RELAY: &str = include_str!("scripts/follow_relay.erl");

/// It needs nothing of the prelude, and must not wait as the prelude's `Send` does.
const FOLLOW_JOB: &str = concat!(
    "throw(try\n",
    include_str!("scripts/secrets.erl"),
    ",\n",
    include_str!("scripts/follow.erl"),
    "catch throw:Thrown -> Thrown; _:_ -> failed end)."
);

/// The `Payload` that `follow_relay.erl` is given.
pub(super) fn follow_payload(
    vhost: Option<&Name>,
    lease: Option<Duration>,
    timeout: Duration,
) -> Vec<u8> {
    let request = vhost.map_or(Term::atom("all"), |vhost| Term::binary(vhost));
    let lease = lease.map_or(Term::atom("infinity"), milliseconds);
    let payload = Term::tuple([
        Term::binary(FOLLOW_JOB.as_bytes()),
        Term::tuple([request, lease]),
        milliseconds(timeout),
    ]);
    payload.encode_compressed()
}

fn milliseconds(duration: Duration) -> Term<'static> {
    // Erlang's `receive ... after` takes no more than this.
    Term::Integer(duration.as_millis().min(u32::MAX.into()) as i128)
}

/// What the nodes of a cluster are asked to do.
#[derive(Clone, Copy)]
pub(crate) enum NodeJob<'a> {
    /// Reads the topology, the routing tables, the links and the counters of every member, one at a
    /// time. It holds the encoded request, which says how much is wanted.
    Read(&'a [u8]),
    /// The same, and also the connections, channels and consumers.
    ReadWithClients(&'a [u8]),
    /// Reads only the shovels and the federation links.
    Links,
    /// Reads only the message counters of every member.
    Count,
    /// Reads the counters of all queues. It holds the encoded request for the entry node.
    CountQueues(&'a [u8]),
    /// Asks the node that is contacted which cluster it is in.
    Identify,
    /// Asks every member which cluster it is in.
    IdentifyAll,
    /// Looks again at what seemed wrong. It holds an encoded map from nodes to their requests.
    SecondLook(&'a [u8]),
    /// The only job that changes anything, and only the gate starts it. It holds an encoded map
    /// from nodes to their requests.
    Write(&'a [u8]),
}

impl NodeJob<'_> {
    /// For the log.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Read(_) | Self::ReadWithClients(_) => "read",
            Self::Links => "links",
            Self::Count => "count",
            Self::CountQueues(_) => "count queues",
            Self::Identify | Self::IdentifyAll => "identify",
            Self::SecondLook(_) => "second look",
            Self::Write(_) => "write",
        }
    }

    /// The `Payload` that `relay.erl` is given. `timeout` is how long a member may stay silent.
    pub(super) fn payload(self, timeout: Duration) -> Result<Vec<u8>, DecodeError> {
        let requests = self.encoded_requests();
        // The requests may be compressed. They are decoded to become one term of the payload.
        let requests = inflate(&requests)?;
        let (requests, _) = decode_prefix(&requests)?;
        let payload = Term::tuple([
            Term::binary(self.source().as_bytes()),
            requests,
            milliseconds(timeout),
        ]);
        Ok(payload.encode_compressed())
    }

    fn source(self) -> &'static str {
        match self {
            Self::Read(_) => job_source!(
                "scripts/read.erl",
                "scripts/links.erl",
                "scripts/accounts.erl",
                "scripts/counters.erl",
                "scripts/direct_replies.erl"
            ),
            Self::ReadWithClients(_) => job_source!(
                "scripts/read.erl",
                "scripts/links.erl",
                "scripts/accounts.erl",
                "scripts/clients.erl",
                "scripts/counters.erl",
                "scripts/direct_replies.erl"
            ),
            Self::Links => job_source!("scripts/links.erl"),
            Self::Count => job_source!("scripts/counters.erl", "scripts/direct_replies.erl"),
            Self::Identify | Self::IdentifyAll => job_source!("scripts/identify.erl"),
            Self::CountQueues(_) => job_source!("scripts/queue_counts.erl"),
            Self::SecondLook(_) => job_source!("scripts/second_look.erl"),
            Self::Write(_) => job_source!("scripts/write.erl"),
        }
    }

    /// Which members run the job, and what each is asked. `relay.erl` describes the forms.
    fn encoded_requests(self) -> Vec<u8> {
        let empty_request_to = |whom| Term::tuple([Term::atom(whom), Term::atom("none")]).encode();
        match self {
            Self::Links | Self::Count | Self::IdentifyAll => empty_request_to("each"),
            Self::Identify => empty_request_to("entry"),
            Self::Read(requests)
            | Self::ReadWithClients(requests)
            | Self::CountQueues(requests)
            | Self::SecondLook(requests)
            | Self::Write(requests) => requests.to_vec(),
        }
    }
}
