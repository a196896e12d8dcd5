//! The kinds of object that can be listed, and the columns that their lists have.
//!
//! A banner is the line above the output of `rabbitmqctl list_*`, such as `Listing queues for vhost
//! / ...`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ObjectKind {
    // Lists are merged in this order. How a binding is read depends on the type of its exchange,
    // and on which queues exist.
    Exchanges,
    Queues,
    Bindings,
    Policies,
    OperatorPolicies,
}

impl ObjectKind {
    /// The kind that an API endpoint, a `list_*` command or a banner names.
    pub(super) fn named(word: &str) -> Option<Self> {
        match word {
            "exchanges" => Some(Self::Exchanges),
            "queues" => Some(Self::Queues),
            "bindings" => Some(Self::Bindings),
            "policies" => Some(Self::Policies),
            "operator-policies" | "operator_policies" | "operator policy overrides" => {
                Some(Self::OperatorPolicies)
            }
            _ => None,
        }
    }

    /// The columns that rabbitmqctl lists when it is given none.
    pub(super) fn default_columns(self) -> &'static [&'static str] {
        match self {
            Self::Exchanges => &["name", "type"],
            Self::Queues => &["name", "messages"],
            Self::Bindings => &[
                "source_name",
                "source_kind",
                "destination_name",
                "destination_kind",
                "routing_key",
                "arguments",
            ],
            Self::Policies | Self::OperatorPolicies => &[
                "vhost",
                "name",
                "pattern",
                "apply-to",
                "definition",
                "priority",
            ],
        }
    }
}

/// The columns that the lists of several kinds have.
const SHARED_COLUMNS: &[&str] = &[
    "name",
    "type",
    "durable",
    "auto_delete",
    "arguments",
    "policy",
    "vhost",
];
const EXCHANGE_COLUMNS: &[&str] = &["internal", "user_who_performed_action"];
const BINDING_COLUMNS: &[&str] = &[
    "source_name",
    "source_kind",
    "destination_name",
    "destination_kind",
    "routing_key",
    "source",
    "destination",
    "destination_type",
];
const POLICY_COLUMNS: &[&str] = &["pattern", "apply-to", "definition", "priority"];
const QUEUE_COLUMNS: &[&str] = &[
    "exclusive",
    "state",
    "memory",
    "pid",
    "owner_pid",
    "leader",
    "members",
    "online",
    "node",
    "operator_policy",
    "effective_policy_definition",
    "slave_pids",
    "synchronised_slave_pids",
    "disk_reads",
    "disk_writes",
    "head_message_timestamp",
];
const QUEUE_COLUMN_PREFIXES: &[&str] = &[
    "messages",
    "message_bytes",
    "consumer",
    "exclusive_",
    "mirror_",
    "synchronised_",
];

/// Whether any list of the broker's has a column of this name.
pub(super) fn is_known_column(column: &str) -> bool {
    is_queue_column(column)
        || SHARED_COLUMNS.contains(&column)
        || EXCHANGE_COLUMNS.contains(&column)
        || BINDING_COLUMNS.contains(&column)
        || POLICY_COLUMNS.contains(&column)
}

/// Whether only a list of queues has this column.
pub(super) fn is_queue_column(column: &str) -> bool {
    QUEUE_COLUMNS.contains(&column)
        || QUEUE_COLUMN_PREFIXES
            .iter()
            .any(|prefix| column.starts_with(prefix))
}

/// Whether the column has a value in every row that rabbitmqctl prints.
pub(super) fn is_never_empty(column: &str) -> bool {
    matches!(
        column,
        "type" | "durable" | "source_kind" | "destination_kind" | "destination_name"
    )
}

/// Whether the column holds a table of names and values.
pub(super) fn holds_table(column: &str) -> bool {
    matches!(column, "arguments" | "definition")
}

/// Whether the column holds text that a user chose, in which any character can occur.
pub(super) fn holds_free_text(column: &str) -> bool {
    matches!(
        column,
        "name" | "source_name" | "destination_name" | "routing_key" | "pattern"
    )
}
