//! Converts typed values between the core's form and the publisher's.

use unrouted_core::{Table, Value};
use unrouted_publisher::Field;
use unrouted_publisher::wire::types::{AMQPValue, FieldTable};

/// A table as the publisher takes it. `None` if a value has no AMQP type, or a name is not UTF-8.
pub(crate) fn fields(table: &Table) -> Option<Vec<(String, Field)>> {
    let mut fields = Vec::new();
    for (name, value) in table.iter() {
        let name = String::from_utf8(name.to_vec()).ok()?;
        fields.push((name, field_of(value)?));
    }
    Some(fields)
}

fn field_of(value: &Value) -> Option<Field> {
    Some(match value {
        Value::Void => Field::Void,
        Value::Bool(flag) => Field::Bool(*flag),
        Value::Byte(number) => Field::I8(*number),
        Value::UnsignedByte(number) => Field::U8(*number),
        Value::Short(number) => Field::I16(*number),
        Value::UnsignedShort(number) => Field::U16(*number),
        Value::SignedInt(number) => Field::I32(*number),
        Value::UnsignedInt(number) => Field::U32(*number),
        Value::Long(number) => Field::I64(*number),
        Value::Float(real) => Field::F32(f64::from(*real) as f32),
        Value::Double(real) => Field::F64((*real).into()),
        Value::Decimal(scale, digits) => Field::Decimal(*scale, *digits),
        Value::Timestamp(seconds) => Field::Timestamp(*seconds),
        Value::LongStr(bytes) => Field::Text(bytes.to_vec()),
        Value::Binary(bytes) => Field::Bytes(bytes.to_vec()),
        Value::Array(items) => Field::Array(items.iter().map(field_of).collect::<Option<_>>()?),
        Value::Table(table) => Field::Table(fields(table)?),
        _ => return None,
    })
}

/// A table that came over AMQP, as the core takes it.
pub(crate) fn table(fields: &FieldTable) -> Table {
    fields
        .inner()
        .iter()
        .map(|(name, field)| (name.as_str().into(), value_of(field)))
        .collect()
}

/// Short and long strings both become text, since routing does not tell them apart.
fn value_of(field: &AMQPValue) -> Value {
    match field {
        AMQPValue::Boolean(flag) => Value::Bool(*flag),
        AMQPValue::ShortShortInt(number) => Value::Byte(*number),
        AMQPValue::ShortShortUInt(number) => Value::UnsignedByte(*number),
        AMQPValue::ShortInt(number) => Value::Short(*number),
        AMQPValue::ShortUInt(number) => Value::UnsignedShort(*number),
        AMQPValue::LongInt(number) => Value::SignedInt(*number),
        AMQPValue::LongUInt(number) => Value::UnsignedInt(*number),
        AMQPValue::LongLongInt(number) => Value::Long(*number),
        AMQPValue::Float(number) => Value::Float(f64::from(*number).into()),
        AMQPValue::Double(number) => Value::Double((*number).into()),
        AMQPValue::DecimalValue(number) => Value::Decimal(number.scale, number.value),
        AMQPValue::Timestamp(seconds) => Value::Timestamp(*seconds),
        AMQPValue::ShortString(text) => Value::text(text.as_str()),
        AMQPValue::LongString(text) => Value::text(text.as_bytes()),
        AMQPValue::ByteArray(bytes) => Value::Binary(bytes.as_slice().into()),
        AMQPValue::FieldArray(items) => {
            Value::Array(items.as_slice().iter().map(value_of).collect())
        }
        AMQPValue::FieldTable(fields) => Value::Table(table(fields)),
        AMQPValue::Void => Value::Void,
    }
}
