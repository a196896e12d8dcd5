//! The fixed Erlang that runs on a node. Names never become part of its text: they travel as data beside it.

use std::time::Duration;

use unrouted_core::term::{Term, decode_prefix, inflate};

/// The outcome is thrown, because the evaluator would otherwise return every variable with it.
macro_rules! job {
    ($($file:literal),+) => {
        concat!(
            "throw(try\n",
            include_str!("scripts/prelude.erl"),
            $(",\n", include_str!($file),)+
            ", done catch throw:Thrown -> Thrown; Class:Reason -> {Class, Reason} end)."
        )
    };
}

pub(super) const RELAY: &str = include_str!("scripts/relay.erl");

#[derive(Clone, Copy)]
pub(crate) enum Job<'a> {
    /// On every member, one after another.
    Read,
    /// The same, for the message counters alone.
    Count,
    /// Asks the node that is contacted which cluster it is in.
    Identify,
    /// The same, on every member.
    IdentifyAll,
    /// With an encoded map from nodes to their requests.
    SecondLook(&'a [u8]),
    /// The same. This is the only job that changes anything, and only the gate starts it.
    Write(&'a [u8]),
}

impl Job<'_> {
    /// What `relay.erl` takes. `patience` is how long a member may stay silent.
    pub(super) fn payload(
        self,
        patience: Duration,
    ) -> Result<Vec<u8>, unrouted_core::term::DecodeError> {
        let everyone = Term::tuple([Term::atom("each"), Term::atom("none")]).encode();
        let entry = Term::tuple([Term::atom("entry"), Term::atom("none")]).encode();
        let (source, requests) = match self {
            Self::Identify => (job!("scripts/identify.erl"), &entry[..]),
            Self::IdentifyAll => (job!("scripts/identify.erl"), &everyone[..]),
            Self::Read => (
                job!("scripts/read.erl", "scripts/counters.erl"),
                &everyone[..],
            ),
            Self::Count => (job!("scripts/counters.erl"), &everyone[..]),
            Self::Write(requests) => (job!("scripts/write.erl"), requests),
            Self::SecondLook(requests) => (job!("scripts/second_look.erl"), requests),
        };
        let requests = inflate(requests)?;
        let patience = Term::Integer(patience.as_millis().min(u32::MAX.into()) as i128);
        Ok(Term::tuple([
            Term::binary(source.as_bytes()),
            decode_prefix(&requests)?.0,
            patience,
        ])
        .encode_compressed())
    }
}
