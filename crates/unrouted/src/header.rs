//! `NAME=VALUE` and `NAME:TYPE=VALUE` on the command line.

use anyhow::{Result, bail, ensure};
use unrouted_core::{MAX_NAME_BYTES, Name, Table, Value};

pub(crate) const HELP: &str = "NAME=VALUE is a string; NAME:TYPE=VALUE has the type int, double, bool, void, timestamp or json. Repeatable";

pub(crate) fn parse(text: &str) -> Result<(Name, Value), String> {
    let (name, value) = text
        .split_once('=')
        .or(text.ends_with(":void").then_some((text, "")))
        .ok_or("expected NAME=VALUE or NAME:TYPE=VALUE")?;
    let (bare, kind) = name.rsplit_once(':').unwrap_or((name, ""));
    match typed(kind, value) {
        Some(typed) => Ok((bare.into(), typed?)),
        // The colon is part of the name.
        None => Ok((name.into(), Value::text(value))),
    }
}

/// `None` if there is no such type.
pub(crate) fn typed(kind: &str, value: &str) -> Option<Result<Value, String>> {
    let (parsed, what) = match kind {
        "string" | "str" => (Some(Value::text(value)), "text"),
        "int" | "integer" | "long" => (value.parse().ok().map(Value::Long), "a whole number"),
        "double" | "float" => (
            value
                .parse::<f64>()
                .ok()
                .filter(|number| number.is_finite())
                .map(|number| Value::Double(number.into())),
            "a number",
        ),
        // The rest of AMQP's types, which tell bindings apart that look alike.
        "byte" => (
            value.parse().ok().map(Value::Byte),
            "a whole number from -128 to 127",
        ),
        "unsignedbyte" => (
            value.parse().ok().map(Value::UnsignedByte),
            "a whole number from 0 to 255",
        ),
        "short" => (
            value.parse().ok().map(Value::Short),
            "a whole number of 16 bits",
        ),
        "unsignedshort" => (
            value.parse().ok().map(Value::UnsignedShort),
            "a whole number from 0 to 65535",
        ),
        "signedint" => (
            value.parse().ok().map(Value::SignedInt),
            "a whole number of 32 bits",
        ),
        "unsignedint" => (
            value.parse().ok().map(Value::UnsignedInt),
            "a whole number from 0 to 4294967295",
        ),
        "float32" => {
            let number = value
                .parse::<f32>()
                .ok()
                .filter(|number| number.is_finite());
            (
                number.map(|number| Value::Float(f64::from(number).into())),
                "a number",
            )
        }
        "binary" => (Some(Value::Binary(value.into())), "text"),
        "bool" | "boolean" => (value.parse().ok().map(Value::Bool), "true or false"),
        "timestamp" => (
            value.parse().ok().map(Value::Timestamp),
            "a count of seconds",
        ),
        "void" | "null" => {
            return Some(
                value
                    .is_empty()
                    .then_some(Value::Void)
                    .ok_or("void takes no value".into()),
            );
        }
        "json" | "array" => (
            serde_json::from_str(value)
                .ok()
                .as_ref()
                .map(Value::from_json),
            "JSON",
        ),
        _ => return None,
    };
    Some(parsed.ok_or_else(|| format!("{value:?} is not {what}")))
}

pub(crate) fn table(fields: Vec<(Name, Value)>) -> Result<Table> {
    for (place, (name, _)) in fields.iter().enumerate() {
        short("a header's name", name)?;
        if fields[..place].iter().any(|(earlier, _)| earlier == name) {
            bail!("{name} is given twice");
        }
    }
    Ok(fields.into())
}

/// Requires what AMQP requires of a name or a key.
pub(crate) fn short(what: &str, text: &[u8]) -> Result<()> {
    ensure!(
        text.len() <= MAX_NAME_BYTES,
        "{what} has {} bytes, and AMQP allows {MAX_NAME_BYTES}",
        text.len()
    );
    Ok(())
}
