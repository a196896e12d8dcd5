//! Finds what the broker refuses when it imports definitions.
//!
//! The rules are those of `rabbit_amqqueue:declare_args`, `rabbit_policies` and the exchange types.
//! Only what every broker from 3.13 on refuses is reported, and a test compares that with imports.

use pcre2::bytes::Regex;

use super::fields::{ImportedObject, ObjectFields};
use crate::model::file_fault::FileFaultKind;
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::phrase::list_or;
use crate::model::topology::{Binding, Exchange, ExchangeType, Policy, Queue};
use crate::model::value::{Table, Value};

/// What the value of a setting must be.
#[derive(Clone, Copy)]
enum Form {
    Text,
    Flag,
    Integer,
    Range(i64, i64),
    OneOf(&'static [&'static str]),
    /// A number and a unit, such as `7D`.
    Age,
}

const NOT_NEGATIVE: Form = Form::Range(0, i64::MAX);
const POSITIVE: Form = Form::Range(1, i64::MAX);
const OVERFLOW: Form = Form::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]);

/// By their key in a policy. As an argument of a queue, each has `x-` before it.
const SHARED_SETTINGS: [(&str, Form); 12] = [
    (
        "queue-leader-locator",
        Form::OneOf(&["client-local", "balanced", "random", "least-leaders"]),
    ),
    ("message-ttl", NOT_NEGATIVE),
    ("expires", POSITIVE),
    ("max-length", NOT_NEGATIVE),
    ("max-length-bytes", NOT_NEGATIVE),
    ("overflow", OVERFLOW),
    ("dead-letter-exchange", Form::Text),
    ("dead-letter-routing-key", Form::Text),
    (
        "dead-letter-strategy",
        Form::OneOf(&["at-most-once", "at-least-once"]),
    ),
    ("queue-mode", Form::OneOf(&["default", "lazy"])),
    ("queue-version", Form::Range(1, 2)),
    ("max-age", Form::Age),
];
const ONLY_ARGUMENTS: [(&str, Form); 3] = [
    ("max-priority", Form::Range(0, 255)),
    ("single-active-consumer", Form::Flag),
    ("quorum-initial-group-size", POSITIVE),
];
const ONLY_IN_POLICIES: [(&str, Form); 2] = [
    ("alternate-exchange", Form::Text),
    ("delivery-limit", Form::Integer),
];
/// The arguments that a type of queue refuses.
const FOREIGN_ARGUMENTS: [(&str, &[&str]); 3] = [
    (
        "classic",
        &[
            "x-delivery-limit",
            "x-max-age",
            "x-dead-letter-strategy",
            "x-quorum-initial-group-size",
        ],
    ),
    ("quorum", &["x-max-priority", "x-queue-mode"]),
    (
        "stream",
        &[
            "x-message-ttl",
            "x-expires",
            "x-max-length",
            "x-overflow",
            "x-dead-letter-exchange",
        ],
    ),
];
const LONGEST_MILLISECONDS: i64 = 315_360_000_000;
const QUEUE_TYPES: &[&str] = &["classic", "quorum", "stream"];
const APPLY_TO: &[&str] = &[
    "all",
    "exchanges",
    "queues",
    "classic_queues",
    "quorum_queues",
    "streams",
];
const X_MATCH: &[&str] = &["all", "any", "all-with-x", "any-with-x"];

/// PCRE2's codes for a missing `]`, a quantifier with nothing before it, and a missing or an extra
/// `)`. The broker's older PCRE accepts some other patterns that PCRE2 does not.
const CERTAIN_PATTERN_ERRORS: [i32; 4] = [106, 109, 114, 122];

/// What is wrong with an object of a definitions file. Each text is a clause about "it".
pub(super) fn of_object(
    object: &ImportedObject,
    fields: &ObjectFields,
) -> Vec<(FileFaultKind, String)> {
    let (refusals, what, name) = match object {
        ImportedObject::Exchange(name, exchange) => (of_exchange(exchange), "name", name),
        ImportedObject::Queue(name, queue) => (of_queue(queue, fields), "name", name),
        ImportedObject::Binding(imported) => (Vec::new(), "key", &imported.binding.key),
        ImportedObject::Policy(policy) | ImportedObject::OperatorPolicy(policy) => {
            let refusals = of_policy(policy, fields).into_iter();
            return refusals.map(|why| (FileFaultKind::Refused, why)).collect();
        }
    };
    let mut faults = Vec::new();
    for why in refusals {
        faults.push((FileFaultKind::Refused, why));
    }
    if name.len() > MAX_NAME_BYTES {
        let why = format!(
            "its {what} has {} bytes, and AMQP allows {MAX_NAME_BYTES}",
            name.len()
        );
        faults.push((FileFaultKind::TooLong, why));
    }
    faults
}

/// `source` is the type of the binding's exchange.
pub(super) fn of_binding(binding: &Binding, source: ExchangeType) -> Option<String> {
    match source {
        ExchangeType::Headers => {
            Form::OneOf(X_MATCH).refusal("x-match", binding.arguments.get("x-match")?)
        }
        ExchangeType::ConsistentHash if binding.key.lossy().parse::<i64>().is_err() => {
            Some("on a consistent hash exchange, the key must be a number".into())
        }
        _ => None,
    }
}

fn of_exchange(exchange: &Exchange) -> Vec<String> {
    // The types of plugins start with `x-`.
    match &exchange.type_name {
        Some(name) if exchange.kind() == Some(ExchangeType::Other) && !name.starts_with(b"x-") => {
            let standard = Form::OneOf(&["direct", "topic", "fanout", "headers"]);
            Vec::from_iter(standard.refusal("type", &Value::text(name.clone())))
        }
        _ => Vec::new(),
    }
}

fn of_queue(queue: &Queue, fields: &ObjectFields) -> Vec<String> {
    let mut refusals = Vec::new();
    if let Some(text) = fields.str("durable") {
        refusals.extend(Form::Flag.refusal("durable", &Value::text(text)));
    }
    if fields.0.get("arguments").is_some_and(|it| it.is_null()) {
        refusals.push("`arguments` is null. Write {} for none".into());
    }
    let Some(arguments) = &queue.arguments else {
        return refusals;
    };
    for (key, form) in SHARED_SETTINGS.into_iter().chain(ONLY_ARGUMENTS) {
        let key = format!("x-{key}");
        if let Some(value) = arguments.get(&key) {
            refusals.extend(form.refusal(&key, value));
        }
    }
    for key in ["x-message-ttl", "x-expires"] {
        if arguments.get(key).and_then(Value::as_integer) > Some(LONGEST_MILLISECONDS) {
            refusals.push(format!("`{key}` is more than ten years"));
        }
    }
    if arguments.get("x-dead-letter-routing-key").is_some()
        && arguments.get("x-dead-letter-exchange").is_none()
    {
        refusals.push("it has `x-dead-letter-routing-key` without `x-dead-letter-exchange`".into());
    }
    if let Some(kind) = arguments.get("x-queue-type") {
        refusals.extend(of_queue_type(kind, arguments));
    }
    refusals
}

/// Plugins add types, so an unknown name is refused only if it is a known one written wrongly.
fn of_queue_type(kind: &Value, arguments: &Table) -> Option<String> {
    let name = kind.as_text().map(Name::lossy).unwrap_or_default();
    for (known, foreign) in FOREIGN_ARGUMENTS {
        if name == known {
            let argument = foreign.iter().find(|key| arguments.get(key).is_some())?;
            return Some(format!("the queue type {known} does not take `{argument}`"));
        }
    }
    if name.is_empty() || QUEUE_TYPES.contains(&name.trim().to_lowercase().as_str()) {
        return Form::OneOf(QUEUE_TYPES).refusal("x-queue-type", kind);
    }
    None
}

fn of_policy(policy: &Policy, fields: &ObjectFields) -> Vec<String> {
    let mut refusals = Vec::new();
    let apply_to = Value::text(policy.apply_to.clone());
    refusals.extend(Form::OneOf(APPLY_TO).refusal("apply-to", &apply_to));
    if let Some(text) = fields.str("priority") {
        refusals.extend(Form::Integer.refusal("priority", &Value::text(text)));
    }
    if let Err(error) = Regex::new(&policy.pattern.lossy())
        && CERTAIN_PATTERN_ERRORS.contains(&error.code())
    {
        refusals.push(format!(
            "its pattern {} is not a regular expression",
            policy.pattern
        ));
    }
    if policy.definition.is_empty() {
        refusals.push("its definition is empty".into());
    }
    for (key, value) in policy.definition.iter() {
        // Plugins add keys, so the same holds here as for the type of a queue.
        let plain = key.lossy().trim().to_lowercase().replace('_', "-");
        let plain = plain.trim_start_matches("x-");
        let mut known = SHARED_SETTINGS.into_iter().chain(ONLY_IN_POLICIES);
        match known.find(|(known, _)| *known == plain) {
            Some((known, form)) if key == known => refusals.extend(form.refusal(known, value)),
            Some((known, _)) => refusals.push(format!("in a policy, {key} is written `{known}`")),
            None => {}
        }
    }
    refusals
}

impl Form {
    fn refusal(self, key: &str, value: &Value) -> Option<String> {
        if self.allows(value) {
            return None;
        }
        let found = match value {
            Value::LongStr(text) => format!("the string {text}"),
            Value::Void => "null".into(),
            other => other.to_string(),
        };
        Some(format!(
            "`{key}` is {found}, and must be {}",
            self.describe()
        ))
    }

    fn allows(self, value: &Value) -> bool {
        let text = value.as_text();
        match self {
            Self::Text => text.is_some(),
            Self::Flag => matches!(value, Value::Bool(_)),
            Self::Integer => value.as_integer().is_some(),
            Self::Range(least, most) => {
                let number = value.as_integer();
                number.is_some_and(|number| (least..=most).contains(&number))
            }
            Self::OneOf(words) => text.is_some_and(|text| words.iter().any(|word| text == *word)),
            Self::Age => text.is_some_and(|text| {
                let text = text.lossy();
                let number = text.strip_suffix(['Y', 'M', 'D', 'h', 'm', 's']);
                number.is_some_and(|number| number.parse::<u64>().is_ok_and(|number| number > 0))
            }),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Text => "a string".into(),
            Self::Flag => "true or false, without quotes".into(),
            Self::Integer => "a whole number, without quotes".into(),
            Self::Range(least, i64::MAX) => {
                format!("a whole number of at least {least}, without quotes")
            }
            Self::Range(least, most) => {
                format!("a whole number from {least} to {most}, without quotes")
            }
            Self::OneOf(words) => list_or(words.iter().map(|word| format!("{word:?}"))),
            Self::Age => {
                "a number with one of the units Y, M, D, h, m and s, such as \"7D\"".into()
            }
        }
    }
}
