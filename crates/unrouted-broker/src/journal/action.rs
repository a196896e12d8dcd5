//! The kinds of write, as guards and the journal tell them apart.

/// A kind of write.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    Publish,
    Bind,
    Unbind,
    DeleteExchange,
    Repair,
    /// Testing bindings by publishing marked messages, with tracing on.
    Probe,
    /// Recording real publishes for a short time, with tracing on.
    Sample,
    /// Getting messages from a queue, and putting them back.
    Get,
    /// Getting messages from a queue, and removing them.
    Take,
    /// Stopping all writes to a broker.
    Freeze,
    /// Lifting a freeze.
    Thaw,
    /// Listening to the event exchange, with an exclusive queue.
    Listen,
    /// Moving messages from a queue to where they belong.
    Replay,
    /// Giving an exchange an alternate exchange and a queue, or removing those again.
    Catch,
}

impl Action {
    /// The name that the journal stores. [`Self::Get`] and [`Self::Take`] share one.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::Bind => "bind",
            Self::Unbind => "unbind",
            Self::DeleteExchange => "delete-exchange",
            Self::Repair => "repair",
            Self::Probe => "probe",
            Self::Sample => "sample",
            Self::Get | Self::Take => "get",
            Self::Freeze => "freeze",
            Self::Thaw => "thaw",
            Self::Listen => "listen",
            Self::Replay => "replay",
            Self::Catch => "catch",
        }
    }
}
