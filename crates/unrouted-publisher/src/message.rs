//! A message, and what AMQP requires of one.

use crate::Error;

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

macro_rules! fields_from {
    ($($type:ty => $variant:ident),+) => {
        $(impl From<$type> for Field {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        })+
    };
}
fields_from!(bool => Bool, i32 => I32, i64 => I64, f64 => F64, &str => Text, String => Text, Vec<Field> => Array);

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

/// What is published, and where to.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// The empty string is the default exchange.
    pub exchange: String,
    /// At most 255 bytes.
    pub routing_key: String,
    /// Any bytes.
    pub body: Vec<u8>,
    /// Headers and the rest.
    pub properties: Properties,
}

/// RabbitMQ 4's default limit. A larger body may well be refused.
const USUAL_LARGEST_BODY: usize = 16 << 20;
const DEEPEST: usize = 32;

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
        }
    }

    /// Sets a header. To a headers exchange, `3` and `"3"` differ.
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

    /// Refuses what would cost the whole connection. `frame_size` is the most that the broker takes in one frame.
    pub(crate) fn validate(&self, frame_size: usize) -> Result<(), Error> {
        let own = &self.properties;
        short("the exchange's name", &self.exchange)?;
        short("the routing key", &self.routing_key)?;
        let texts = [
            &own.content_type,
            &own.content_encoding,
            &own.correlation_id,
            &own.reply_to,
            &own.expiration,
            &own.message_id,
            &own.message_type,
            &own.user_id,
            &own.app_id,
            &own.cluster_id,
        ];
        // Room for the frame, the fixed properties, and the headers that the publisher itself may add.
        let mut size = 512 + table_size(&own.headers, 0)?;
        for text in texts.into_iter().flatten() {
            size += short("a property", text)?;
        }
        match size > frame_size {
            true => Err(Error::InvalidMessage(format!(
                "its headers and properties do not fit in a frame of {frame_size} bytes"
            ))),
            false => Ok(()),
        }
    }

    /// Whether it has one of the flaws for which a broker closes the channel.
    pub(crate) fn is_risky(&self, user: &str) -> bool {
        let own = &self.properties;
        own.headers.iter().any(|(name, value)| {
            (name == "CC" || name == "BCC") && !matches!(value, Field::Array(_))
        }) || own
            .expiration
            .as_ref()
            .is_some_and(|expiration| expiration.parse::<u32>().is_err())
            || own.user_id.as_ref().is_some_and(|claimed| claimed != user)
            || self.body.len() > USUAL_LARGEST_BODY
    }
}

fn short(what: &str, text: &str) -> Result<usize, Error> {
    match text.len() {
        length @ ..=255 => Ok(1 + length),
        length => Err(Error::InvalidMessage(format!(
            "{what} has {length} bytes, and AMQP allows 255"
        ))),
    }
}

/// At least as many bytes as the table takes on the wire, or why it cannot be sent.
pub(crate) fn table_size(fields: &[(String, Field)], depth: usize) -> Result<usize, Error> {
    fields
        .iter()
        .map(|(name, value)| Ok(short("a header's name", name)? + field_size(value, depth)?))
        .sum()
}

fn field_size(field: &Field, depth: usize) -> Result<usize, Error> {
    let invalid = |why: &str| Err(Error::InvalidMessage(why.into()));
    Ok(9 + match field {
        _ if depth > DEEPEST => return invalid("its headers are nested too deeply"),
        Field::F32(number) if !number.is_finite() => {
            return invalid("a header is not a finite number");
        }
        Field::F64(number) if !number.is_finite() => {
            return invalid("a header is not a finite number");
        }
        Field::Text(bytes) | Field::Bytes(bytes) => bytes.len(),
        Field::Array(items) => items
            .iter()
            .map(|item| field_size(item, depth + 1))
            .sum::<Result<_, _>>()?,
        Field::Table(fields) => table_size(fields, depth + 1)?,
        _ => 0,
    })
}
