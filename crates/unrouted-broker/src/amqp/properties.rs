//! Encodes and decodes a message's properties without changing a byte, a type or an order.
//!
//! The letters of the field types are those of `rabbit_binary_parser`.

use unrouted_core::plan::replay::{ExactMessage, ExactProperties};
use unrouted_core::{Name, Table, Value};
use unrouted_publisher::wire::{Received, Verbatim};

/// Deeper tables are refused, so that a message cannot exhaust the stack.
const MAX_DEPTH: usize = 100;
/// The flag of the first property. Each further one has the next lower bit.
const FIRST_FLAG: u16 = 1 << 15;

/// `None` if its properties are not valid AMQP, or are nested too deeply.
pub(crate) fn decode(received: Received) -> Option<ExactMessage> {
    Some(ExactMessage {
        exchange: received.exchange.into(),
        properties: decode_properties(&received.verbatim.properties)?,
        routing_key: received.verbatim.routing_key.into(),
        body: received.body,
    })
}

/// `None` if a text or a header's name has more than 255 bytes, or a value has no AMQP type.
pub(crate) fn encode(routing_key: &Name, properties: &ExactProperties) -> Option<Verbatim> {
    Some(Verbatim {
        routing_key: routing_key.to_vec(),
        properties: encode_properties(properties)?,
    })
}

fn decode_properties(bytes: &[u8]) -> Option<ExactProperties> {
    let mut bytes = Bytes(bytes);
    let mut reader = PropertyReader {
        flags: u16::from_be_bytes(bytes.take()?),
        bytes,
    };
    // The fields are evaluated in the order in which they stand here, which is AMQP's.
    Some(ExactProperties {
        content_type: reader.next(Bytes::short_string)?,
        content_encoding: reader.next(Bytes::short_string)?,
        headers: reader.next(|bytes| bytes.table(0))?,
        delivery_mode: reader.next(Bytes::byte)?,
        priority: reader.next(Bytes::byte)?,
        correlation_id: reader.next(Bytes::short_string)?,
        reply_to: reader.next(Bytes::short_string)?,
        expiration: reader.next(Bytes::short_string)?,
        message_id: reader.next(Bytes::short_string)?,
        timestamp: reader.next(|bytes| bytes.take().map(u64::from_be_bytes))?,
        message_type: reader.next(Bytes::short_string)?,
        user_id: reader.next(Bytes::short_string)?,
        app_id: reader.next(Bytes::short_string)?,
        cluster_id: reader.next(Bytes::short_string)?,
    })
}

struct PropertyReader<'b> {
    /// The flag of the next property is the highest bit.
    flags: u16,
    bytes: Bytes<'b>,
}

impl<'b> PropertyReader<'b> {
    /// The outer `None` is a failure, and the inner one a property that is not set.
    fn next<T>(&mut self, read: fn(&mut Bytes<'b>) -> Option<T>) -> Option<Option<T>> {
        let is_set = self.flags & FIRST_FLAG != 0;
        self.flags <<= 1;
        match is_set {
            true => read(&mut self.bytes).map(Some),
            false => Some(None),
        }
    }
}

/// What has not been read yet.
struct Bytes<'b>(&'b [u8]);

impl<'b> Bytes<'b> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn short_string(&mut self) -> Option<Name> {
        let length = usize::from(self.byte()?);
        self.0.split_off(..length).map(Name::from)
    }

    fn long_string(&mut self) -> Option<&'b [u8]> {
        let length = u32::from_be_bytes(self.take()?);
        self.0.split_off(..length as usize)
    }

    fn table(&mut self, depth: usize) -> Option<Table> {
        let mut content = Self(self.long_string()?);
        let mut fields = Vec::new();
        while !content.0.is_empty() {
            fields.push((content.short_string()?, content.value(depth)?));
        }
        Some(fields.into())
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        Some(match self.byte()? {
            b'V' => Value::Void,
            b't' => Value::Bool(self.byte()? != 0),
            b'b' => Value::Byte(i8::from_be_bytes(self.take()?)),
            b'B' => Value::UnsignedByte(self.byte()?),
            b's' => Value::Short(i16::from_be_bytes(self.take()?)),
            b'u' => Value::UnsignedShort(u16::from_be_bytes(self.take()?)),
            b'I' => Value::SignedInt(i32::from_be_bytes(self.take()?)),
            b'i' => Value::UnsignedInt(u32::from_be_bytes(self.take()?)),
            b'l' | b'L' => Value::Long(i64::from_be_bytes(self.take()?)),
            b'f' => Value::Float(f64::from(f32::from_be_bytes(self.take()?)).into()),
            b'd' => Value::Double(f64::from_be_bytes(self.take()?).into()),
            b'D' => Value::Decimal(self.byte()?, u32::from_be_bytes(self.take()?)),
            b'T' => Value::Timestamp(u64::from_be_bytes(self.take()?)),
            b'S' => Value::LongStr(self.long_string()?.into()),
            b'x' => Value::Binary(self.long_string()?.into()),
            b'F' => Value::Table(self.table(depth + 1)?),
            b'A' => {
                let mut content = Self(self.long_string()?);
                let mut items = Vec::new();
                while !content.0.is_empty() {
                    items.push(content.value(depth + 1)?);
                }
                Value::Array(items)
            }
            _ => return None,
        })
    }
}

fn encode_properties(properties: &ExactProperties) -> Option<Vec<u8>> {
    let mut writer = PropertyWriter {
        flags: 0,
        next_flag: FIRST_FLAG,
        bytes: vec![0; size_of::<u16>()],
    };
    writer.add(&properties.content_type, write_short_string)?;
    writer.add(&properties.content_encoding, write_short_string)?;
    writer.add(&properties.headers, write_table)?;
    writer.add(&properties.delivery_mode, write_byte)?;
    writer.add(&properties.priority, write_byte)?;
    writer.add(&properties.correlation_id, write_short_string)?;
    writer.add(&properties.reply_to, write_short_string)?;
    writer.add(&properties.expiration, write_short_string)?;
    writer.add(&properties.message_id, write_short_string)?;
    writer.add(&properties.timestamp, |out, seconds| {
        out.extend(seconds.to_be_bytes());
        Some(())
    })?;
    writer.add(&properties.message_type, write_short_string)?;
    writer.add(&properties.user_id, write_short_string)?;
    writer.add(&properties.app_id, write_short_string)?;
    writer.add(&properties.cluster_id, write_short_string)?;
    writer.bytes[..size_of::<u16>()].copy_from_slice(&writer.flags.to_be_bytes());
    Some(writer.bytes)
}

struct PropertyWriter {
    flags: u16,
    next_flag: u16,
    /// It starts with room for the flags.
    bytes: Vec<u8>,
}

impl PropertyWriter {
    fn add<T>(
        &mut self,
        property: &Option<T>,
        write: fn(&mut Vec<u8>, &T) -> Option<()>,
    ) -> Option<()> {
        if let Some(value) = property {
            self.flags |= self.next_flag;
            write(&mut self.bytes, value)?;
        }
        self.next_flag >>= 1;
        Some(())
    }
}

fn write_byte(out: &mut Vec<u8>, byte: &u8) -> Option<()> {
    out.push(*byte);
    Some(())
}

fn write_short_string(out: &mut Vec<u8>, text: &Name) -> Option<()> {
    out.push(u8::try_from(text.len()).ok()?);
    out.extend_from_slice(text);
    Some(())
}

/// Writes the content, preceded by its length.
fn with_length(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
    let start = out.len() + size_of::<u32>();
    out.resize(start, 0);
    content(out)?;
    let length = u32::try_from(out.len() - start).ok()?;
    out[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
    Some(())
}

fn write_table(out: &mut Vec<u8>, table: &Table) -> Option<()> {
    with_length(out, |out| {
        for (name, value) in table.iter() {
            write_short_string(out, name)?;
            write_value(out, value)?;
        }
        Some(())
    })
}

fn write_value(out: &mut Vec<u8>, value: &Value) -> Option<()> {
    let mut write = |letter: u8, parts: &[&[u8]]| {
        out.push(letter);
        for part in parts {
            out.extend_from_slice(part);
        }
    };
    let length_of = |bytes: &Name| u32::try_from(bytes.len()).ok().map(u32::to_be_bytes);
    match value {
        Value::Void => write(b'V', &[]),
        Value::Bool(flag) => write(b't', &[&[u8::from(*flag)]]),
        Value::Byte(number) => write(b'b', &[&number.to_be_bytes()]),
        Value::UnsignedByte(number) => write(b'B', &[&[*number]]),
        Value::Short(number) => write(b's', &[&number.to_be_bytes()]),
        Value::UnsignedShort(number) => write(b'u', &[&number.to_be_bytes()]),
        Value::SignedInt(number) => write(b'I', &[&number.to_be_bytes()]),
        Value::UnsignedInt(number) => write(b'i', &[&number.to_be_bytes()]),
        Value::Long(number) => write(b'l', &[&number.to_be_bytes()]),
        Value::Float(real) => {
            // The broker closes the connection for a number that is not finite.
            let number = Some(f64::from(*real) as f32).filter(|it| it.is_finite())?;
            write(b'f', &[&number.to_be_bytes()]);
        }
        Value::Double(real) => write(b'd', &[&f64::from(*real).to_be_bytes()]),
        Value::Decimal(scale, digits) => write(b'D', &[&[*scale], &digits.to_be_bytes()]),
        Value::Timestamp(seconds) => write(b'T', &[&seconds.to_be_bytes()]),
        Value::LongStr(bytes) => write(b'S', &[&length_of(bytes)?, bytes]),
        Value::Binary(bytes) => write(b'x', &[&length_of(bytes)?, bytes]),
        Value::Table(table) => {
            write(b'F', &[]);
            write_table(out, table)?;
        }
        Value::Array(items) => {
            write(b'A', &[]);
            with_length(out, |out| {
                items.iter().try_for_each(|it| write_value(out, it))
            })?;
        }
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_header(value: Value) -> ExactProperties {
        ExactProperties {
            headers: Some(Table::default().with("h", value)),
            correlation_id: Some(b"\xff"[..].into()),
            ..ExactProperties::default()
        }
    }

    #[test]
    fn properties_that_are_cut_short_are_not_read() {
        let properties = with_header(Value::Array(vec![Value::Long(7), Value::text("seven")]));
        let bytes = encode_properties(&properties).unwrap();
        assert_eq!(decode_properties(&bytes), Some(properties));
        for length in 0..bytes.len() {
            assert_eq!(decode_properties(&bytes[..length]), None, "{length}");
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| (0..depth).fold(Value::Void, |inner, _| Value::Array(vec![inner]));
        let decodes = |depth| {
            let bytes = encode_properties(&with_header(nested(depth))).unwrap();
            decode_properties(&bytes).is_some()
        };
        assert!(decodes(MAX_DEPTH));
        assert!(!decodes(MAX_DEPTH + 1));
    }
}
