//! Converts between the model and the broker's terms for field tables and resources.
//!
//! The terms are those of `rabbit.hrl` and `rabbit_binary_parser`.
//!
//! A term is an Erlang value. A field table holds names with typed values, such as a binding's
//! arguments. A value that has no AMQP type is kept as its encoded term, and is called opaque.

use super::Term;
use super::external::decode_prefix;
use crate::model::name::Name;
use crate::model::topology::DestinationKind;
use crate::model::value::{Table, Value};

impl<'a> Term<'a> {
    /// The fields of `{resource, VHost, Kind, Name}`, which names a queue or an exchange.
    pub(crate) fn as_resource(&self) -> Option<(&[u8], DestinationKind, &[u8])> {
        match self.as_record("resource")? {
            [Self::Binary(vhost), Self::Atom(kind), Self::Binary(name)] => {
                Some((vhost, DestinationKind::parse(kind)?, name))
            }
            _ => None,
        }
    }

    pub(crate) fn resource(vhost: &'a [u8], kind: DestinationKind, name: &'a [u8]) -> Self {
        Self::tuple([
            Self::atom("resource"),
            Self::binary(vhost),
            Self::atom(kind.as_str()),
            Self::binary(name),
        ])
    }

    /// Reads `[{Name, Type, Value}]`.
    ///
    /// A plugin can put other items in the list. Each is kept as an opaque field without a name.
    pub(crate) fn as_table(&self) -> Option<Table> {
        let items = self.as_list()?;
        // Nearly every binding has no arguments.
        if items.is_empty() {
            return Some(Table::default());
        }
        let fields = items.iter().map(|item| {
            typed_field(item).unwrap_or_else(|| ("".into(), Value::Opaque(item.encode().into())))
        });
        Some(fields.collect())
    }

    /// The inverse of [`Self::as_table`].
    pub(crate) fn table(table: &'a Table) -> Self {
        let mut items = Vec::new();
        for (name, value) in table.iter() {
            let item = match type_name(value) {
                Some(type_name) => {
                    Self::tuple([Self::binary(name), Self::atom(type_name), value_term(value)])
                }
                // An opaque value holds a complete item of the list, so it gets no name or type.
                None => value_term(value),
            };
            items.push(item);
        }
        Self::List(items)
    }

    /// Reads a value that comes without its type, as in a policy or in a listing's arguments.
    pub(crate) fn as_untyped_value(&self) -> Option<Value> {
        let value = match self {
            Self::Atom(name) => match &**name {
                b"true" => Value::Bool(true),
                b"false" => Value::Bool(false),
                b"undefined" | b"null" => Value::Void,
                other => Value::text(other),
            },
            Self::Integer(_) => Value::Long(self.as_integer()?),
            Self::Float(number) => Value::Double((*number).into()),
            Self::Binary(bytes) | Self::String(bytes) => Value::text(&**bytes),
            // A list of tuples is a table. Any other list is an array.
            Self::List(items) if !matches!(items.first(), Some(Self::Tuple(_))) => {
                let values = items.iter().map(Self::as_untyped_value);
                Value::Array(values.collect::<Option<_>>()?)
            }
            Self::List(_) | Self::Map(_) => Value::Table(self.as_untyped_table()?),
            // The only value that is a tuple is a decimal, `{Scale, Digits}`.
            Self::Tuple(_) => decimal(self)?,
            Self::Handle(_) => return None,
        };
        Some(value)
    }

    /// Reads a map, or a list in which each item is `{Name, Value}` or `{Name, Type, Value}`.
    pub(crate) fn as_untyped_table(&self) -> Option<Table> {
        let mut fields = Vec::new();
        if let Self::Map(entries) = self {
            for (name, value) in entries {
                fields.push((name.as_name()?, value.as_untyped_value()?));
            }
            return Some(fields.into());
        }
        for item in self.as_list()? {
            if let Some([name, value]) = item.as_tuple() {
                fields.push((name.as_name()?, value.as_untyped_value()?));
            } else {
                let [name, type_name, value] = item.as_tuple()?;
                fields.push((name.as_name()?, typed_value(type_name, value)?));
            }
        }
        Some(fields.into())
    }
}

/// Reads `{Name, Type, Value}`.
fn typed_field(item: &Term) -> Option<(Name, Value)> {
    let [Term::Binary(name), type_name, value] = item.as_tuple()? else {
        return None;
    };
    Some((name.as_ref().into(), typed_value(type_name, value)?))
}

fn typed_value(type_name: &Term, term: &Term) -> Option<Value> {
    let value = match (type_name.as_atom()?, term) {
        (b"void", _) => Value::Void,
        (b"bool", _) => Value::Bool(term.as_flag()?),
        (b"byte", _) => Value::Byte(term.as_integer()?),
        (b"unsignedbyte", _) => Value::UnsignedByte(term.as_integer()?),
        (b"short", _) => Value::Short(term.as_integer()?),
        (b"unsignedshort", _) => Value::UnsignedShort(term.as_integer()?),
        (b"signedint", _) => Value::SignedInt(term.as_integer()?),
        (b"unsignedint", _) => Value::UnsignedInt(term.as_integer()?),
        (b"long", _) => Value::Long(term.as_integer()?),
        (b"timestamp", _) => Value::Timestamp(term.as_integer()?),
        (b"float", Term::Float(number)) => Value::Float((*number).into()),
        (b"double", Term::Float(number)) => Value::Double((*number).into()),
        (b"decimal", _) => decimal(term)?,
        (b"longstr", Term::Binary(bytes)) => Value::text(&**bytes),
        (b"binary", Term::Binary(bytes)) => Value::Binary(bytes.as_ref().into()),
        (b"table", _) => Value::Table(term.as_table()?),
        (b"array", Term::List(items)) => {
            let mut values = Vec::new();
            for item in items {
                let [type_name, value] = item.as_tuple()?;
                values.push(typed_value(type_name, value)?);
            }
            Value::Array(values)
        }
        _ => return None,
    };
    Some(value)
}

fn decimal(term: &Term) -> Option<Value> {
    let [scale, digits] = term.as_tuple()?;
    Some(Value::Decimal(scale.as_integer()?, digits.as_integer()?))
}

/// The broker's name for a value's type. An opaque value has none.
fn type_name(value: &Value) -> Option<&'static str> {
    let name = match value {
        Value::Void => "void",
        Value::Bool(_) => "bool",
        Value::Byte(_) => "byte",
        Value::UnsignedByte(_) => "unsignedbyte",
        Value::Short(_) => "short",
        Value::UnsignedShort(_) => "unsignedshort",
        Value::SignedInt(_) => "signedint",
        Value::UnsignedInt(_) => "unsignedint",
        Value::Long(_) => "long",
        Value::Timestamp(_) => "timestamp",
        Value::Float(_) => "float",
        Value::Double(_) => "double",
        Value::Decimal(..) => "decimal",
        Value::LongStr(_) => "longstr",
        Value::Binary(_) => "binary",
        Value::Table(_) => "table",
        Value::Array(_) => "array",
        Value::Opaque(_) => return None,
    };
    Some(name)
}

/// A value as the broker holds it, without its type.
fn value_term(value: &Value) -> Term<'_> {
    match value {
        Value::Void => Term::atom("undefined"),
        Value::Bool(flag) => Term::flag(*flag),
        Value::Byte(_)
        | Value::UnsignedByte(_)
        | Value::Short(_)
        | Value::UnsignedShort(_)
        | Value::SignedInt(_)
        | Value::UnsignedInt(_)
        | Value::Long(_) => Term::Integer(value.as_integer().unwrap_or_default().into()),
        Value::Timestamp(seconds) => Term::Integer((*seconds).into()),
        Value::Float(real) | Value::Double(real) => Term::Float((*real).into()),
        Value::Decimal(scale, digits) => Term::tuple([
            Term::Integer((*scale).into()),
            Term::Integer((*digits).into()),
        ]),
        Value::LongStr(bytes) | Value::Binary(bytes) => Term::binary(bytes),
        Value::Table(table) => Term::table(table),
        Value::Array(values) => {
            let mut items = Vec::new();
            for value in values {
                if let Some(type_name) = type_name(value) {
                    items.push(Term::tuple([Term::atom(type_name), value_term(value)]));
                }
            }
            Term::List(items)
        }
        Value::Opaque(bytes) => match decode_prefix(bytes) {
            Ok((term, _)) => term,
            Err(_) => Term::binary(bytes),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::term::printed::{Characters, Parser};

    #[test]
    fn every_argument_type_goes_back_to_the_broker_as_it_came() {
        // The last two items are not valid AMQP fields, so they make the trip as opaque values.
        let text = r#"[
            {<<"a">>,void,undefined}, {<<"b">>,bool,true},
            {<<"c">>,byte,-1}, {<<"d">>,unsignedbyte,255},
            {<<"e">>,short,3}, {<<"f">>,unsignedshort,3},
            {<<"g">>,signedint,3}, {<<"h">>,unsignedint,3}, {<<"i">>,long,3},
            {<<"j">>,float,1.5}, {<<"k">>,double,1.5}, {<<"l">>,decimal,{1,11}},
            {<<"m">>,timestamp,18446744073709551615},
            {<<"n">>,longstr,<<255>>}, {<<"o">>,binary,<<1>>},
            {<<"p">>,array,[{byte,1},{longstr,<<>>}]},
            {<<"q">>,table,[{<<"z">>,long,1},{<<"a">>,long,2}]},
            {<<"r">>,double,nan}, {plugin_record,1}
        ]"#;
        let term = Parser::new(text, 0, Characters::Latin1).term().unwrap();
        let table = term.as_table().unwrap();
        assert_eq!(table.get("g"), Some(&Value::SignedInt(3)));
        assert_eq!(Term::table(&table), term);
    }
}
