//! Our types as the codec's.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::{AMQPMethod, AMQPProperties, Publish};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable, ShortString};

use super::CHANNEL;
use crate::{Error, Field, Message, SEQUENCE_HEADER};

const BASIC_CLASS: u16 = 60;

/// A name or a key.
pub fn short(text: &str) -> Result<ShortString, Error> {
    ShortString::try_new(text).map_err(|error| Error::InvalidMessage(error.to_string()))
}

/// Headers or arguments.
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
        Field::Array(items) => AMQPValue::FieldArray(
            items
                .iter()
                .map(value)
                .collect::<Result<Vec<_>, _>>()?
                .into(),
        ),
        Field::Table(fields) => AMQPValue::FieldTable(table(fields)?),
    })
}

/// The method and the header of a mandatory publish.
pub(super) fn publish(message: &Message, stamp: Option<u64>) -> Result<[AMQPFrame; 2], Error> {
    type Setter = fn(AMQPProperties, ShortString) -> AMQPProperties;
    let own = &message.properties;
    let texts: [(&Option<String>, Setter); 10] = [
        (&own.content_type, AMQPProperties::with_content_type),
        (&own.content_encoding, AMQPProperties::with_content_encoding),
        (&own.correlation_id, AMQPProperties::with_correlation_id),
        (&own.reply_to, AMQPProperties::with_reply_to),
        (&own.expiration, AMQPProperties::with_expiration),
        (&own.message_id, AMQPProperties::with_message_id),
        (&own.message_type, AMQPProperties::with_type),
        (&own.user_id, AMQPProperties::with_user_id),
        (&own.app_id, AMQPProperties::with_app_id),
        (&own.cluster_id, AMQPProperties::with_cluster_id),
    ];
    let mut properties = AMQPProperties::default().with_delivery_mode(1 + u8::from(own.persistent));
    for (text, set) in texts {
        if let Some(text) = text {
            properties = set(properties, short(text)?);
        }
    }
    properties = own
        .priority
        .into_iter()
        .fold(properties, AMQPProperties::with_priority);
    properties = own
        .timestamp
        .into_iter()
        .fold(properties, AMQPProperties::with_timestamp);
    let mut headers = table(&own.headers)?;
    if let Some(stamp) = stamp {
        headers.insert(SEQUENCE_HEADER.into(), AMQPValue::LongLongInt(stamp as i64));
    }
    if !headers.inner().is_empty() {
        properties = properties.with_headers(headers);
    }
    let method = Publish {
        exchange: short(&message.exchange)?,
        routing_key: short(&message.routing_key)?,
        mandatory: true,
        immediate: false,
    };
    Ok([
        AMQPFrame::Method(CHANNEL, AMQPClass::Basic(AMQPMethod::Publish(method))),
        AMQPFrame::Header(
            CHANNEL,
            AMQPContentHeader {
                class_id: BASIC_CLASS,
                body_size: message.body.len() as u64,
                properties,
            },
        ),
    ])
}
