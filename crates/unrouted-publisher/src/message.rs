//! A message, and the limits that AMQP and RabbitMQ set for one.

use crate::error::Error;
use crate::wire::Verbatim;

/// The header that matches a return to its publish. See
/// [`Options::untouched`](crate::Options::untouched).
pub const SEQUENCE_HEADER: &str = "x-unrouted-sequence";

/// The most bytes in an AMQP short string, such as a name or a routing key.
pub(crate) const MAX_SHORT_STRING: usize = 255;
/// The default limit of RabbitMQ 4. A broker is likely to refuse a larger body.
const USUAL_MAX_BODY: usize = 16 << 20;
/// How deeply tables and arrays may be nested in a header.
const MAX_DEPTH: usize = 32;
/// The bytes that are reserved in a header frame for the framing, the numeric properties, and the
/// headers that the publisher may add.
const FIXED_HEADER_SIZE: usize = 512;
/// Enough bytes for a field's type, and for its length or its number.
const FIXED_FIELD_SIZE: usize = 9;

/// The value of a header. The variants are the types that RabbitMQ accepts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is named for its type")]
pub enum Field {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    /// Scale and digits: `Decimal(1, 15)` is 1.5.
    Decimal(u8, u32),
    /// Seconds since 1970.
    Timestamp(u64),
    /// AMQP's string, which need not be UTF-8.
    Text(Vec<u8>),
    Bytes(Vec<u8>),
    Array(Vec<Field>),
    Table(Vec<(String, Field)>),
}

/// Implements `From<type>` for [`Field`], with the given variant.
macro_rules! impl_from {
    ($type:ty => $variant:ident) => {
        impl From<$type> for Field {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    };
}
impl_from!(bool => Bool);
impl_from!(i32 => I32);
impl_from!(i64 => I64);
impl_from!(f64 => F64);
impl_from!(&str => Text);
impl_from!(String => Text);
impl_from!(Vec<Field> => Array);

/// The properties of AMQP's `basic` class. Each text holds at most 255 bytes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are AMQP's own names")]
pub struct Properties {
    pub headers: Vec<(String, Field)>,
    pub persistent: bool,
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    pub priority: Option<u8>,
    pub correlation_id: Option<String>,
    pub reply_to: Option<String>,
    /// Milliseconds, in digits.
    pub expiration: Option<String>,
    pub message_id: Option<String>,
    /// Seconds since 1970.
    pub timestamp: Option<u64>,
    /// The property `type`.
    pub message_type: Option<String>,
    pub user_id: Option<String>,
    pub app_id: Option<String>,
    pub cluster_id: Option<String>,
}

/// A message, with the exchange and the routing key that it is published to.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// The empty string is the default exchange.
    pub exchange: String,
    /// At most 255 bytes.
    pub routing_key: String,
    /// Any bytes.
    pub body: Vec<u8>,
    /// The headers and the other properties.
    pub properties: Properties,
    /// If this is set, it is sent in place of the routing key and the properties. The message then
    /// gets no sequence header, and so is the only one in flight.
    #[doc(hidden)]
    pub verbatim: Option<Box<Verbatim>>,
}

impl Message {
    /// A transient message without properties.
    pub fn new(
        exchange: impl Into<String>,
        routing_key: impl Into<String>,
        body: impl Into<Vec<u8>>,
    ) -> Self {
        Self {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            body: body.into(),
            properties: Properties::default(),
            verbatim: None,
        }
    }

    /// Sets a header. The type matters: for a headers exchange, `3` and `"3"` are different.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Field>) -> Self {
        let name = name.into();
        self.properties.headers.retain(|(other, _)| *other != name);
        self.properties.headers.push((name, value.into()));
        self
    }

    /// Asks a durable queue to keep the message on disk.
    #[must_use]
    pub fn persistent(mut self) -> Self {
        self.properties.persistent = true;
        self
    }

    /// Refuses a message for which the broker would close the whole connection.
    ///
    /// `frame_size` is the most bytes that the broker accepts in one frame.
    pub(crate) fn validate(&self, frame_size: usize) -> Result<(), Error> {
        short_string_size("the exchange's name", &self.exchange)?;
        if let Some(verbatim) = &self.verbatim {
            return verbatim.validate(frame_size);
        }
        short_string_size("the routing key", &self.routing_key)?;
        let properties = &self.properties;
        let texts = [
            &properties.content_type,
            &properties.content_encoding,
            &properties.correlation_id,
            &properties.reply_to,
            &properties.expiration,
            &properties.message_id,
            &properties.message_type,
            &properties.user_id,
            &properties.app_id,
            &properties.cluster_id,
        ];
        let mut size = FIXED_HEADER_SIZE + table_size(&properties.headers, 0)?;
        for text in texts.into_iter().flatten() {
            size += short_string_size("a property", text)?;
        }
        if size > frame_size {
            return Err(Error::InvalidMessage(format!(
                "its headers and properties do not fit in a frame of {frame_size} bytes. Make the \
                 headers smaller"
            )));
        }
        Ok(())
    }

    /// Whether the message has a fault for which a broker is known to close the channel.
    pub(crate) fn may_close_channel(&self, logged_in_user: &str) -> bool {
        let Properties {
            headers,
            expiration,
            user_id,
            ..
        } = &self.properties;
        let has_invalid_cc = headers.iter().any(|(name, value)| {
            (name == "CC" || name == "BCC") && !matches!(value, Field::Array(_))
        });
        let has_invalid_expiration = expiration
            .as_ref()
            .is_some_and(|milliseconds| milliseconds.parse::<u32>().is_err());
        let names_other_user = user_id.as_ref().is_some_and(|user| user != logged_in_user);
        has_invalid_cc
            || has_invalid_expiration
            || names_other_user
            || self.body.len() > USUAL_MAX_BODY
    }
}

/// The encoded size of a short string. `what` names it in the error if it is too long.
fn short_string_size(what: &str, text: &str) -> Result<usize, Error> {
    let length = text.len();
    if length > MAX_SHORT_STRING {
        return Err(Error::InvalidMessage(format!(
            "{what} has {length} bytes, and AMQP allows {MAX_SHORT_STRING}. Make it shorter"
        )));
    }
    Ok(1 + length)
}

/// An upper limit for the encoded size of a table, or the reason why it cannot be sent.
fn table_size(fields: &[(String, Field)], depth: usize) -> Result<usize, Error> {
    let mut size = 0;
    for (name, value) in fields {
        size += short_string_size("a header's name", name)? + field_size(value, depth)?;
    }
    Ok(size)
}

/// An upper limit for the encoded size of a value inside `depth` tables and arrays. It fails if the
/// value is nested too deeply, or holds an infinite number, a NaN or too long a name.
fn field_size(field: &Field, depth: usize) -> Result<usize, Error> {
    let invalid = |reason: &str| Err(Error::InvalidMessage(reason.into()));
    if depth > MAX_DEPTH {
        return invalid("its headers are nested too deeply. Use fewer levels of tables and arrays");
    }
    let mut size = FIXED_FIELD_SIZE;
    let mut is_finite = true;
    match field {
        Field::F32(number) => is_finite = number.is_finite(),
        Field::F64(number) => is_finite = number.is_finite(),
        Field::Text(bytes) | Field::Bytes(bytes) => size += bytes.len(),
        Field::Array(items) => {
            for item in items {
                size += field_size(item, depth + 1)?;
            }
        }
        Field::Table(fields) => size += table_size(fields, depth + 1)?,
        // Every other type fits in `FIXED_FIELD_SIZE`.
        _ => {}
    }
    if !is_finite {
        return invalid(
            "a header is not a finite number. Remove it, or send its value as a string",
        );
    }
    Ok(size)
}
