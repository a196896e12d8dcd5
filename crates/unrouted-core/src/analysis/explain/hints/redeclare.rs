//! Says how to put back an object that has gone: in words, and for a binding as a command.

use super::hint::Fix;
use crate::model::changes::{Change, Object};
use crate::model::name::{Name, escape};
use crate::model::topology::Binding;
use crate::model::value::{Table, Value};

/// `declaration` holds the object's last definition.
pub(super) fn instruction(declaration: &Change) -> String {
    let subject = format!("{} {}", declaration.object.noun(), declaration.name());
    match &declaration.object {
        Object::Binding { source, binding } => Fix::add_binding(source, binding).summary,
        Object::Queue {
            definition: Some(queue),
            ..
        } => {
            let settings = settings(
                queue.type_name.as_ref(),
                queue.durable,
                queue.arguments.as_ref(),
            );
            format!("declare {subject} again{}", in_brackets(&settings))
        }
        Object::Exchange {
            definition: Some(exchange),
            ..
        } => {
            let type_name = exchange.type_name.as_ref();
            let mut settings = settings(type_name, exchange.durable, exchange.arguments.as_ref());
            if exchange.auto_delete == Some(true) {
                settings.push("auto-delete".into());
            }
            if exchange.internal == Some(true) {
                settings.push("internal".into());
            }
            format!("declare {subject} again{}", in_brackets(&settings))
        }
        Object::Policy {
            definition: Some(policy),
            ..
        }
        | Object::OperatorPolicy {
            definition: Some(policy),
            ..
        } => format!(
            "set {subject} again (pattern {}, apply to {}, priority {}, definition {}), which \
             also changes the other objects that it matches",
            policy.pattern,
            policy.apply_to.bare(),
            policy.priority,
            policy.definition
        ),
        Object::Link(_) => {
            format!("declare {subject} again with its URIs, whose credentials the history lacks")
        }
        _ => format!("declare {subject} again"),
    }
}

fn settings(kind: Option<&Name>, durable: Option<bool>, arguments: Option<&Table>) -> Vec<String> {
    let mut settings = Vec::from_iter(kind.map(Name::bare));
    match durable {
        Some(true) => settings.push("durable".into()),
        Some(false) => settings.push("not durable".into()),
        None => {}
    }
    if let Some(arguments) = arguments
        && !arguments.is_empty()
    {
        settings.push(format!("arguments {arguments}"));
    }
    settings
}

fn in_brackets(settings: &[String]) -> String {
    if settings.is_empty() {
        return String::new();
    }
    format!(" ({})", settings.join(", "))
}

/// The command that declares exactly this binding, quoted for a POSIX shell. `None` if a name is
/// not safe to show and paste, or if the command line cannot give the type of an argument.
pub(super) fn bind_command(vhost: &Name, source: &Name, binding: &Binding) -> Option<String> {
    let destination = &binding.destination;
    let mut options = vec![
        ("vhost", printable(vhost)?),
        ("source", printable(source)?),
        ("destination", printable(&destination.name)?),
    ];
    if !destination.is_queue() {
        options.push(("destination-type", destination.kind.as_str().into()));
    }
    options.push(("routing-key", printable(&binding.key)?));
    for (name, value) in binding.arguments.iter() {
        if name.contains(&b'=') {
            return None;
        }
        let argument = format!("{}:{}", printable(name)?, typed(value)?);
        options.push(("argument", printable(argument.as_bytes())?));
    }
    options.push(("reason", "restore a removed binding".into()));
    let mut command = String::from("unrouted bind");
    for (option, value) in options {
        // Without the `=`, a value that begins with a hyphen would be read as an option.
        let separator = if value.starts_with('-') { '=' } else { ' ' };
        command += &format!(" --{option}{separator}{}", quoted(&value));
    }
    Some(command)
}

/// Quotes more than POSIX needs, because shells also expand such characters as `{` and `!`.
fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn printable(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?;
    let others = text.replace(['"', '\\'], "");
    (escape(others.as_bytes()) == others).then(|| text.to_owned())
}

/// `TYPE=VALUE`, as `--argument` reads it.
fn typed(value: &Value) -> Option<String> {
    let json = value.to_json();
    let type_name = match value {
        Value::Void => return Some("void".into()),
        Value::LongStr(text) => return Some(format!("string={}", printable(text)?)),
        Value::Binary(text) => return Some(format!("binary={}", printable(text)?)),
        Value::Bool(_) => "bool",
        Value::Byte(_) => "byte",
        Value::UnsignedByte(_) => "unsignedbyte",
        Value::Short(_) => "short",
        Value::UnsignedShort(_) => "unsignedshort",
        Value::SignedInt(_) => "signedint",
        Value::UnsignedInt(_) => "unsignedint",
        Value::Long(_) => "int",
        Value::Float(_) if json.is_number() => "float32",
        Value::Double(_) if json.is_number() => "double",
        Value::Timestamp(_) => "timestamp",
        Value::Array(_) | Value::Table(_) if Value::from_json(&json) == *value => "json",
        _ => return None,
    };
    Some(format!("{type_name}={json}"))
}
