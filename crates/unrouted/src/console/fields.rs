//! The fields that forms share, and the functions that read them back.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use maud::{Markup, Render, html};
use unrouted_broker::gate::Mode;
use unrouted_core::{ExchangeType, Name, Table, Value};

use super::notice::{Notice, Tone};
use super::params::Params;
use super::problem::Problem;
use super::request::PageRequest;
use super::sent_forms::NUMBER_FIELD;
use crate::header;

/// The types that a form offers for a header or an argument.
const VALUE_TYPES: [&str; 7] = [
    "string",
    "int",
    "double",
    "bool",
    "timestamp",
    "void",
    "json",
];

/// Holds a hash of what a page has shown that its form will do.
pub(super) const SHOWN_FIELD: &str = "shown";

static NEXT_FORM_NUMBER: AtomicU64 = AtomicU64::new(1);

pub(super) const PLUGIN_KEY_HINT: &str = "The exchange's plugin decides what the key means.";

pub(super) fn csrf_token(request: &PageRequest) -> Markup {
    html! {
        @if let Some(session) = request.session() {
            input type="hidden" name="token" value=(session.csrf_token);
        }
    }
}

/// Ties a form to the preview on its page. A refresh updates the preview but not this field, since
/// the user may not have read the update.
pub(super) fn shown(preview: impl Hash) -> Markup {
    html! { input type="hidden" name=(SHOWN_FIELD) value=(hash_of(preview)) data-kept; }
}

/// Whether the form came from a page with this preview. A script has been shown nothing, and
/// passes.
pub(super) fn was_shown(params: &Params, preview: impl Hash) -> bool {
    let shown = params.get(SHOWN_FIELD);
    shown.is_none_or(|shown| shown == *hash_of(preview))
}

pub(super) fn hash_of(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

/// Reads a number that may be left out. `label` names its field in the error.
pub(super) fn read_number<T: std::str::FromStr>(
    params: &Params,
    field: &str,
    label: &str,
) -> Result<Option<T>, Problem> {
    let Some(text) = params.non_blank(field) else {
        return Ok(None);
    };
    let number = text.parse().map_err(|_| {
        Problem::bad_request(format!(
            "{text:?} does not fit the field \"{label}\". Enter a whole number in its range."
        ))
    })?;
    Ok(Some(number))
}

/// A text input that keeps the value that was sent. The hint may be empty.
pub(super) fn text(params: &Params, field: &str, label: &str, hint: &str) -> Markup {
    html! {
        label .field {
            span { (label) }
            input .name name=(field) value=(params.text(field))
                autocomplete="off" spellcheck="false";
            @if !hint.is_empty() {
                small { (hint) }
            }
        }
    }
}

/// Reads a name or a key, and fails if it is too long for AMQP. `what` names it in the error.
pub(super) fn read_name(params: &Params, field: &str, what: &str) -> Result<Name, Problem> {
    let name = params.name(field);
    header::check_length(what, &name).map_err(Problem::bad_request)?;
    Ok(name)
}

/// A menu that keeps the choice that was sent. Each option is a value and its text.
pub(super) fn select(
    params: &Params,
    field: &str,
    label: &str,
    options: &[(&str, &str)],
) -> Markup {
    let chosen = params.text(field);
    html! {
        label .field {
            span { (label) }
            select name=(field) {
                @for (value, text) in options {
                    option value=(value) selected[*value == chosen] { (text) }
                }
            }
        }
    }
}

/// A checkbox that is ticked if it was sent ticked.
pub(super) fn checkbox(params: &Params, field: &str, label: &str) -> Markup {
    html! {
        label .check {
            input type="checkbox" name=(field) value="1" checked[params.has(field)];
            (label)
        }
    }
}

/// Says how an exchange reads the routing key of a published message.
pub(super) fn routing_key_hint(
    exchange: &Name,
    exchange_type: Option<ExchangeType>,
) -> &'static str {
    if exchange.is_empty() {
        return "On the default exchange, the key is the name of a queue.";
    }
    match exchange_type {
        Some(ExchangeType::Direct) => {
            "The key must equal a binding's key. Upper and lower case are different."
        }
        Some(ExchangeType::Topic) => {
            "Words with dots between them. In a message's key, * and # are not wildcards."
        }
        Some(ExchangeType::Fanout) => {
            "A fanout exchange ignores the key, and copies the message to every destination."
        }
        Some(ExchangeType::Headers) => {
            "A headers exchange ignores the key, and matches on the headers."
        }
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash) => {
            "The hash of the key picks one of the destinations, unless the exchange is set to \
             hash a header or a property."
        }
        _ => PLUGIN_KEY_HINT,
    }
}

/// One header or argument, as it was typed into a form.
#[derive(Default)]
struct TypedRow {
    name: Name,
    value_type: Name,
    value: Name,
}

impl TypedRow {
    fn inputs(&self) -> Markup {
        html! {
            .row {
                input .name name="name" value=(self.name.lossy())
                    placeholder="Name" aria-label="Name" autocomplete="off";
                select name="type" aria-label="Type" {
                    @for value_type in VALUE_TYPES {
                        option selected[self.value_type == *value_type] { (value_type) }
                    }
                }
                input .name name="value" value=(self.value.lossy())
                    placeholder="Value" aria-label="Value" autocomplete="off";
            }
        }
    }

    fn parse_value(&self) -> Result<Value, Problem> {
        let Self {
            name,
            value_type,
            value,
        } = self;
        if name.is_empty() {
            return Err(Problem::bad_request(format!(
                "The value {value} has no name. Give it a name, or clear it."
            )));
        }
        match header::typed(&value_type.lossy(), &value.lossy()) {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => Err(Problem::bad_request(format!(
                "The value of {name} does not fit its type: {error}. Correct the value or the \
                 type"
            ))),
            None => Err(Problem::bad_request(format!(
                "There is no type {value_type}. Choose one from the list."
            ))),
        }
    }
}

/// The rows that were sent, without the empty ones.
fn sent_rows(params: &Params) -> Vec<TypedRow> {
    // Each row sends one `name`, one `type` and one `value`, so their positions match.
    let columns = params
        .all("name")
        .zip(params.all("type"))
        .zip(params.all("value"));
    let mut rows = Vec::new();
    for ((name, value_type), value) in columns {
        if !name.is_empty() || !value.is_empty() {
            rows.push(TypedRow {
                name: name.clone(),
                value_type: value_type.clone(),
                value: value.clone(),
            });
        }
    }
    rows
}

/// Inputs for headers or arguments: the rows that were sent, and an empty one.
pub(super) fn typed_rows(params: &Params, legend: &str) -> Markup {
    html! {
        // A refresh must leave the rows that the user has added.
        fieldset .rows data-kept {
            legend { (legend) }
            @for row in sent_rows(params) {
                (row.inputs())
            }
            (TypedRow::default().inputs())
            small {
                button .quiet type="button" data-add-row { "Add another" }
                " The type matters: the number 3 does not match the string \"3\"."
            }
        }
    }
}

/// Reads what [`typed_rows`] sent.
pub(super) fn read_table(params: &Params) -> Result<Table, Problem> {
    let mut fields = Vec::new();
    for row in sent_rows(params) {
        let value = row.parse_value()?;
        fields.push((row.name, value));
    }
    header::table(fields).map_err(Problem::bad_request)
}

/// When a form asks the browser to insist on a reason. The gate checks it in any case.
#[derive(Clone, Copy)]
pub(super) enum ReasonNeed {
    Required,
    RequiredIfGuarded,
    Optional,
}

pub(super) fn reason(request: &PageRequest, need: ReasonNeed) -> Markup {
    let is_required = match need {
        ReasonNeed::Required => true,
        ReasonNeed::RequiredIfGuarded => request.is_guarded(),
        ReasonNeed::Optional => false,
    };
    html! {
        label .field {
            span {
                "Reason"
                @if !is_required {
                    span .muted.optional { " (optional)" }
                }
            }
            input name="reason" value=(request.params().text("reason")) required[is_required]
                maxlength="1000" autocomplete="off";
            small { "The journal records the reason and your account's name." }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum ButtonStyle {
    Primary,
    /// Red, for a write that removes or stops something.
    Danger,
}

/// The token that a write needs, and the number by which it is known if it arrives again.
pub(super) fn write_tokens(request: &PageRequest) -> Markup {
    let number = NEXT_FORM_NUMBER.fetch_add(1, Ordering::Relaxed);
    html! {
        (csrf_token(request))
        input type="hidden" name=(NUMBER_FIELD) value=(number) data-kept;
    }
}

/// The button that sends a write, and its tokens.
///
/// The button stays enabled even if a guard will refuse, because the server enforces the guards.
pub(super) fn submit(request: &PageRequest, label: impl Render, style: ButtonStyle) -> Markup {
    let class = match style {
        ButtonStyle::Primary => "primary",
        ButtonStyle::Danger => "danger",
    };
    html! {
        (write_tokens(request))
        button #submit .(class) disabled[request.is_recording()] { (label) }
    }
}

/// Warns above a form if its write cannot succeed.
pub(super) fn writes_off_notice(request: &PageRequest) -> Markup {
    html! {
        @if request.is_recording() {
            (Notice::new(Tone::Info, "This is a recording", "There is no broker to write to."))
        } @else if !request.are_writes_allowed() {
            (Notice::new(Tone::Warning, "Writes are off", why_writes_are_off(request))
                .and("Until then, the console refuses this form."))
        }
    }
}

/// The cause that is hardest to remove, and who can remove it.
fn why_writes_are_off(request: &PageRequest) -> &'static str {
    let Some(guards) = request.write_access.known() else {
        return "The journal, which records every write, cannot be read. Ask the person who runs \
                this console to fix that.";
    };
    let is_read_only = !matches!(guards.mode, Mode::Open | Mode::Guarded);
    if is_read_only || guards.frozen_by_config {
        "The config file makes this connection read-only. To allow writes, ask the person who \
         runs this console to change that file."
    } else {
        "This broker is frozen. An administrator can allow writes again with the Thaw button at \
         the top of the page."
    }
}
