//! Reads message headers and binding arguments that are given as `NAME=VALUE` or `NAME:TYPE=VALUE`.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use unrouted_core::{MAX_NAME_BYTES, Name, Table, Value};

pub(crate) const HELP: &str = "NAME=VALUE gives a string. For another type use NAME:TYPE=VALUE, \
                               where TYPE is int, double, bool, void, timestamp or json. \
                               Can be repeated";

/// Reads `NAME=VALUE`, `NAME:TYPE=VALUE` or `NAME:void`.
pub(crate) fn parse(text: &str) -> Result<(Name, Value), String> {
    let (name_and_type, value) = match text.split_once('=') {
        Some(parts) => parts,
        None if text.ends_with(":void") => (text, ""),
        None => return Err("write it as NAME=VALUE or NAME:TYPE=VALUE".into()),
    };
    if let Some((name, type_name)) = name_and_type.rsplit_once(':')
        && let Some(value) = typed(type_name, value)
    {
        return Ok((name.into(), value?));
    }
    // No type is given, so any colon is part of the name.
    Ok((name_and_type.into(), Value::text(value)))
}

/// Reads `text` as a value of the named type. Returns `None` if there is no such type.
pub(crate) fn typed(type_name: &str, text: &str) -> Option<Result<Value, String>> {
    let value = match type_name {
        "string" | "str" => Ok(Value::text(text)),
        "int" | "integer" | "long" => parse_as(text, "a whole number").map(Value::Long),
        "double" | "float" => finite::<f64>(text).map(|number| Value::Double(number.into())),
        "bool" | "boolean" => parse_as(text, "true or false").map(Value::Bool),
        "timestamp" => parse_as(text, "a whole number of seconds since 1970").map(Value::Timestamp),
        "void" | "null" if text.is_empty() => Ok(Value::Void),
        "void" | "null" => Err("the type void takes no value. Remove the value, or choose \
            another type"
            .into()),
        "json" | "array" => parse_as(text, "valid JSON").map(|json| Value::from_json(&json)),

        // The other types of AMQP are needed to name one of two bindings that differ only in type.
        "byte" => parse_as(text, "a whole number from -128 to 127").map(Value::Byte),
        "unsignedbyte" => parse_as(text, "a whole number from 0 to 255").map(Value::UnsignedByte),
        "short" => parse_as(text, "a whole number from -32768 to 32767").map(Value::Short),
        "unsignedshort" => {
            parse_as(text, "a whole number from 0 to 65535").map(Value::UnsignedShort)
        }
        "signedint" => {
            parse_as(text, "a whole number from -2147483648 to 2147483647").map(Value::SignedInt)
        }
        "unsignedint" => {
            parse_as(text, "a whole number from 0 to 4294967295").map(Value::UnsignedInt)
        }
        "float32" => finite::<f32>(text).map(|number| Value::Float(number.into())),
        "binary" => Ok(Value::Binary(text.into())),
        _ => return None,
    };
    Some(value)
}

/// Makes a table of the fields. Fails if a name is too long or is given twice.
pub(crate) fn table(fields: Vec<(Name, Value)>) -> Result<Table> {
    for (index, (name, _)) in fields.iter().enumerate() {
        check_length("a header's name", name)?;
        if fields[..index].iter().any(|(earlier, _)| earlier == name) {
            bail!("the name {name} is given twice. Give each name only once");
        }
    }
    Ok(fields.into())
}

/// Fails if a name or a key is too long for AMQP. `what` is the subject of the error message.
pub(crate) fn check_length(what: &str, text: &[u8]) -> Result<()> {
    ensure!(
        text.len() <= MAX_NAME_BYTES,
        "{what} is too long: it has {} bytes, and AMQP allows {MAX_NAME_BYTES}. Use a shorter \
         one",
        text.len()
    );
    Ok(())
}

/// `expected` completes the error message `"abc" is not ...`.
fn parse_as<T: FromStr>(text: &str, expected: &str) -> Result<T, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not {expected}"))
}

/// A number with the precision of `T`. Infinity and NaN are refused.
fn finite<T: FromStr + Into<f64>>(text: &str) -> Result<f64, String> {
    let number: f64 = parse_as::<T>(text, "a number")?.into();
    if !number.is_finite() {
        return Err(format!(
            "{text:?} is not a finite number. Give a number such as 1.5"
        ));
    }
    Ok(number)
}
