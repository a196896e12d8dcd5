//! Converts our messages and fields into the types of the `amq_protocol` codec.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::{AMQPMethod, AMQPProperties, Publish};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable, ShortString};

use super::CHANNEL;
use crate::error::Error;
use crate::message::{Field, Message, Properties, SEQUENCE_HEADER};

/// AMQP's number for the `basic` class.
const BASIC_CLASS: u16 = 60;
/// The values of the `delivery_mode` property.
const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;

/// Converts a name or a key. It is an error if it has more than 255 bytes.
pub fn short(text: &str) -> Result<ShortString, Error> {
    ShortString::try_new(text).map_err(|error| Error::InvalidMessage(error.to_string()))
}

/// Converts headers or arguments.
pub fn table(fields: &[(String, Field)]) -> Result<FieldTable, Error> {
    let mut table = FieldTable::default();
    for (name, field) in fields {
        table.insert(short(name)?, value(field)?);
    }
    Ok(table)
}

fn value(field: &Field) -> Result<AMQPValue, Error> {
    Ok(match field {
        Field::Void => AMQPValue::Void,
        Field::Bool(flag) => AMQPValue::Boolean(*flag),
        Field::I8(number) => AMQPValue::ShortShortInt(*number),
        Field::U8(number) => AMQPValue::ShortShortUInt(*number),
        Field::I16(number) => AMQPValue::ShortInt(*number),
        Field::U16(number) => AMQPValue::ShortUInt(*number),
        Field::I32(number) => AMQPValue::LongInt(*number),
        Field::U32(number) => AMQPValue::LongUInt(*number),
        Field::I64(number) => AMQPValue::LongLongInt(*number),
        Field::F32(number) => AMQPValue::Float(*number),
        Field::F64(number) => AMQPValue::Double(*number),
        Field::Decimal(scale, digits) => AMQPValue::DecimalValue(DecimalValue {
            scale: *scale,
            value: *digits,
        }),
        Field::Timestamp(seconds) => AMQPValue::Timestamp(*seconds),
        Field::Text(bytes) => AMQPValue::LongString(bytes.clone().into()),
        Field::Bytes(bytes) => AMQPValue::ByteArray(bytes.clone().into()),
        Field::Array(items) => {
            let values: Result<Vec<_>, _> = items.iter().map(value).collect();
            AMQPValue::FieldArray(values?.into())
        }
        Field::Table(fields) => AMQPValue::FieldTable(table(fields)?),
    })
}

/// The method frame and the header frame of a mandatory publish. `sequence` is the message's number
/// for [`SEQUENCE_HEADER`], by which a return is matched to its publish.
pub(super) fn publish(message: &Message, sequence: Option<u64>) -> Result<[AMQPFrame; 2], Error> {
    let header = AMQPContentHeader {
        class_id: BASIC_CLASS,
        body_size: message.body.len() as u64,
        properties: properties(&message.properties, sequence)?,
    };
    let method = Publish {
        exchange: short(&message.exchange)?,
        routing_key: short(&message.routing_key)?,
        mandatory: true,
        immediate: false,
    };
    Ok([
        AMQPFrame::Method(CHANNEL, AMQPClass::Basic(AMQPMethod::Publish(method))),
        AMQPFrame::Header(CHANNEL, header),
    ])
}

fn properties(given: &Properties, sequence: Option<u64>) -> Result<AMQPProperties, Error> {
    type TextSetter = fn(AMQPProperties, ShortString) -> AMQPProperties;
    let texts: [(&Option<String>, TextSetter); 10] = [
        (&given.content_type, AMQPProperties::with_content_type),
        (
            &given.content_encoding,
            AMQPProperties::with_content_encoding,
        ),
        (&given.correlation_id, AMQPProperties::with_correlation_id),
        (&given.reply_to, AMQPProperties::with_reply_to),
        (&given.expiration, AMQPProperties::with_expiration),
        (&given.message_id, AMQPProperties::with_message_id),
        (&given.message_type, AMQPProperties::with_type),
        (&given.user_id, AMQPProperties::with_user_id),
        (&given.app_id, AMQPProperties::with_app_id),
        (&given.cluster_id, AMQPProperties::with_cluster_id),
    ];
    let delivery_mode = if given.persistent {
        PERSISTENT
    } else {
        TRANSIENT
    };
    let mut properties = AMQPProperties::default().with_delivery_mode(delivery_mode);
    for (text, set) in texts {
        if let Some(text) = text {
            properties = set(properties, short(text)?);
        }
    }
    if let Some(priority) = given.priority {
        properties = properties.with_priority(priority);
    }
    if let Some(timestamp) = given.timestamp {
        properties = properties.with_timestamp(timestamp);
    }
    let mut headers = table(&given.headers)?;
    if let Some(sequence) = sequence {
        let value = AMQPValue::LongLongInt(sequence as i64);
        headers.insert(SEQUENCE_HEADER.into(), value);
    }
    if !headers.inner().is_empty() {
        properties = properties.with_headers(headers);
    }
    Ok(properties)
}
