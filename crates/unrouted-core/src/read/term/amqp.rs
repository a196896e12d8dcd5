//! The broker's representation of field tables and resources (`rabbit.hrl`, `rabbit_binary_parser`).

use super::{Term, decode_prefix};
use crate::model::topology::DestinationKind;
use crate::model::value::{Table, Value};

impl<'a> Term<'a> {
    /// Vhost, kind and name of `{resource, ...}`.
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

    /// Reads `[{Name, Type, Value}]`. Whatever else a plugin has put in the list is kept as opaque.
    pub(crate) fn as_table(&self) -> Option<Table> {
        let field = |term: &Term| {
            let [Term::Binary(name), kind, value] = term.as_tuple()? else {
                return None;
            };
            Some((name.as_ref().into(), typed_value(kind, value)?))
        };
        let opaque = |term: &Term| ("".into(), Value::Opaque(term.encode().into()));
        Some(
            self.as_list()?
                .iter()
                .map(|term| field(term).unwrap_or_else(|| opaque(term)))
                .collect(),
        )
    }

    /// The inverse of [`Self::as_table`].
    pub(crate) fn table(table: &'a Table) -> Self {
        let field = |(name, value): &'a (crate::model::name::Name, Value)| match typed_term(value) {
            (Some(kind), term) => Self::tuple([Self::binary(name), Self::atom(kind), term]),
            (None, opaque) => opaque,
        };
        Self::List(table.iter().map(field).collect())
    }

    /// Reads a value that has no type beside it: one of a policy, or in the arguments column of a listing.
    pub(crate) fn as_untyped_value(&self) -> Option<Value> {
        Some(match self {
            Self::Atom(name) => match (self.as_flag(), &**name) {
                (Some(flag), _) => Value::Bool(flag),
                (None, b"undefined" | b"null") => Value::Void,
                (None, name) => Value::text(name),
            },
            Self::Integer(_) => Value::Long(self.as_integer()?),
            Self::Float(number) => Value::Double((*number).into()),
            Self::Binary(bytes) | Self::String(bytes) => Value::text(&**bytes),
            Self::List(items) if !matches!(items.first(), Some(Self::Tuple(_))) => Value::Array(
                items
                    .iter()
                    .map(Self::as_untyped_value)
                    .collect::<Option<_>>()?,
            ),
            Self::List(_) | Self::Map(_) => Value::Table(self.as_untyped_table()?),
            Self::Tuple(_) => typed_value(&Term::atom("decimal"), self)?,
            Self::Handle(_) => return None,
        })
    }

    pub(crate) fn as_untyped_table(&self) -> Option<Table> {
        let field = |name: &Term, value: &Term| Some((name.as_name()?, value.as_untyped_value()?));
        let listed = |item: &Term| match (item.as_tuple(), item.as_tuple()) {
            (Some([name, value]), _) => field(name, value),
            (_, Some([name, kind, value])) => Some((name.as_name()?, typed_value(kind, value)?)),
            _ => None,
        };
        match self {
            Self::Map(fields) => fields
                .iter()
                .map(|(name, value)| field(name, value))
                .collect(),
            _ => self.as_list()?.iter().map(listed).collect(),
        }
    }
}

fn typed_value(kind: &Term, value: &Term) -> Option<Value> {
    Some(match (kind.as_atom()?, value) {
        (b"void", _) => Value::Void,
        (b"bool", _) => Value::Bool(value.as_flag()?),
        (b"byte", _) => Value::Byte(value.as_integer()?),
        (b"unsignedbyte", _) => Value::UnsignedByte(value.as_integer()?),
        (b"short", _) => Value::Short(value.as_integer()?),
        (b"unsignedshort", _) => Value::UnsignedShort(value.as_integer()?),
        (b"signedint", _) => Value::SignedInt(value.as_integer()?),
        (b"unsignedint", _) => Value::UnsignedInt(value.as_integer()?),
        (b"long", _) => Value::Long(value.as_integer()?),
        (b"timestamp", _) => Value::Timestamp(value.as_integer()?),
        (b"float", Term::Float(number)) => Value::Float((*number).into()),
        (b"double", Term::Float(number)) => Value::Double((*number).into()),
        (b"decimal", _) => {
            let [scale, digits] = value.as_tuple()?;
            Value::Decimal(scale.as_integer()?, digits.as_integer()?)
        }
        (b"longstr", Term::Binary(bytes)) => Value::text(&**bytes),
        (b"binary", Term::Binary(bytes)) => Value::Binary(bytes.as_ref().into()),
        (b"table", _) => Value::Table(value.as_table()?),
        (b"array", Term::List(items)) => {
            let item = |item: &Term| {
                item.as_tuple()
                    .and_then(|[kind, value]| typed_value(kind, value))
            };
            Value::Array(items.iter().map(item).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The broker's name for the type, which an opaque value lacks, and the value.
fn typed_term(value: &Value) -> (Option<&'static str>, Term<'_>) {
    let whole = Term::Integer(value.as_integer().unwrap_or_default().into());
    let (kind, term) = match value {
        Value::Void => ("void", Term::atom("undefined")),
        Value::Bool(flag) => ("bool", Term::flag(*flag)),
        Value::Byte(_) => ("byte", whole),
        Value::UnsignedByte(_) => ("unsignedbyte", whole),
        Value::Short(_) => ("short", whole),
        Value::UnsignedShort(_) => ("unsignedshort", whole),
        Value::SignedInt(_) => ("signedint", whole),
        Value::UnsignedInt(_) => ("unsignedint", whole),
        Value::Long(_) => ("long", whole),
        Value::Timestamp(seconds) => ("timestamp", Term::Integer((*seconds).into())),
        Value::Float(real) => ("float", Term::Float((*real).into())),
        Value::Double(real) => ("double", Term::Float((*real).into())),
        Value::Decimal(scale, digits) => (
            "decimal",
            Term::tuple([(*scale).into(), (*digits).into()].map(Term::Integer)),
        ),
        Value::LongStr(bytes) => ("longstr", Term::binary(bytes)),
        Value::Binary(bytes) => ("binary", Term::binary(bytes)),
        Value::Table(table) => ("table", Term::table(table)),
        Value::Array(items) => {
            let items = items.iter().map(typed_term);
            (
                "array",
                Term::List(
                    items
                        .filter_map(|(kind, term)| Some(Term::tuple([Term::atom(kind?), term])))
                        .collect(),
                ),
            )
        }
        Value::Opaque(bytes) => {
            return (
                None,
                decode_prefix(bytes).map_or(Term::binary(bytes), |(term, _)| term),
            );
        }
    };
    (Some(kind), term)
}

#[cfg(test)]
mod tests {
    use super::super::printed::{Characters, Parser};
    use super::*;

    #[test]
    fn every_argument_type_goes_back_to_the_broker_as_it_came() {
        let text = r#"[{<<"a">>,void,undefined},{<<"b">>,bool,true},{<<"c">>,byte,-1},{<<"d">>,unsignedbyte,255},
            {<<"e">>,short,3},{<<"f">>,unsignedshort,3},{<<"g">>,signedint,3},{<<"h">>,unsignedint,3},{<<"i">>,long,3},
            {<<"j">>,float,1.5},{<<"k">>,double,1.5},{<<"l">>,decimal,{1,11}},{<<"m">>,timestamp,18446744073709551615},
            {<<"n">>,longstr,<<255>>},{<<"o">>,binary,<<1>>},{<<"p">>,array,[{byte,1},{longstr,<<>>}]},
            {<<"q">>,table,[{<<"z">>,long,1},{<<"a">>,long,2}]},{<<"r">>,double,nan},{plugin_record,1}]"#;
        let term = Parser::new(text, 0, Characters::Latin1).term().unwrap();
        let table = term.as_table().unwrap();
        assert_eq!(table.get("g"), Some(&Value::SignedInt(3)));
        assert_eq!(Term::table(&table), term);
    }
}
