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
        }
    }
}
