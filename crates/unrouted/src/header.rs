//! `NAME=VALUE` and `NAME:TYPE=VALUE` on the command line.

use anyhow::{Result, bail, ensure};
use unrouted_core::{MAX_NAME_BYTES, Name, Table, Value};

pub(crate) const HELP: &str =
    "NAME=VALUE is a string; NAME:TYPE=VALUE has the type int, double, bool, void, timestamp or json. Repeatable";

pub(crate) fn parse(text: &str) -> Result<(Name, Value), String> {
    let (name, value) = text
        .split_once('=')
        .or(text.ends_with(":void").then_some((text, "")))
        .ok_or("expected NAME=VALUE or NAME:TYPE=VALUE")?;
    let (bare, kind) = name.rsplit_once(':').unwrap_or((name, ""));
    let not = |what: &str| format!("{value:?} is not {what}");
    let typed = match kind {
        "string" | "str" => Value::text(value),
        "int" | "integer" | "long" => Value::Long(value.parse().map_err(|_| not("a whole number"))?),
        "double" | "float" => Value::Double(
            value.parse::<f64>().ok().filter(|number| number.is_finite()).ok_or_else(|| not("a number"))?.into(),
        ),
        "bool" | "boolean" => Value::Bool(value.parse().map_err(|_| not("true or false"))?),
        "timestamp" => Value::Timestamp(value.parse().map_err(|_| not("a count of seconds"))?),
        "void" | "null" if value.is_empty() => Value::Void,
        "void" | "null" => return Err("void takes no value".into()),
        "json" | "array" => Value::from_json(&serde_json::from_str(value).map_err(|_| not("JSON"))?),
        // The colon is part of the name.
        _ => return Ok((name.into(), Value::text(value))),
    };
    Ok((bare.into(), typed))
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
    ensure!(text.len() <= MAX_NAME_BYTES, "{what} has {} bytes, and AMQP allows {MAX_NAME_BYTES}", text.len());
    Ok(())
}
