//! The fields of one shovel's or upstream's definition.

use crate::model::links::AckMode;
use crate::model::name::Name;
use crate::model::value::{Table, Value};

/// Why a definition cannot be understood. It names fields and never their values.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum DefinitionError {
    #[error("its value is not {0}")]
    WrongShape(&'static str),
    #[error("it has no `{0}`")]
    Missing(&'static str),
    #[error("it has neither `{0}` nor `{1}`")]
    Neither(&'static str, &'static str),
    #[error("it has both `{0}` and `{1}`")]
    Both(&'static str, &'static str),
    #[error("`{field}` is not {expected}")]
    WrongValue {
        field: &'static str,
        expected: &'static str,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Definition<'a>(&'a Table);

impl<'a> Definition<'a> {
    pub(super) fn of(value: &'a Value) -> Result<Self, DefinitionError> {
        match value {
            Value::Table(fields) => Ok(Self(fields)),
            _ => Err(DefinitionError::WrongShape("a set of names and values")),
        }
    }

    /// `None` if the field is absent or null.
    pub(super) fn get(self, field: &str) -> Option<&'a Value> {
        self.0.get(field).filter(|value| **value != Value::Void)
    }

    pub(super) fn text(self, field: &'static str) -> Result<Option<Name>, DefinitionError> {
        let Some(value) = self.get(field) else {
            return Ok(None);
        };
        match value.as_text() {
            Some(text) => Ok(Some(text.clone())),
            None => Err(wrong_value(field, "a string")),
        }
    }

    pub(super) fn required_text(self, field: &'static str) -> Result<Name, DefinitionError> {
        self.text(field)?.ok_or(DefinitionError::Missing(field))
    }

    pub(super) fn flag(self, field: &'static str) -> Result<bool, DefinitionError> {
        match self.get(field) {
            None => Ok(false),
            Some(Value::Bool(flag)) => Ok(*flag),
            Some(_) => Err(wrong_value(field, "true or false")),
        }
    }

    /// A number, with any fraction cut off. A negative one counts as 0.
    pub(super) fn count(self, field: &'static str) -> Result<Option<u64>, DefinitionError> {
        match self.get(field) {
            None => Ok(None),
            Some(Value::Double(number)) => Ok(Some(f64::from(*number) as u64)),
            Some(value) => match value.as_integer() {
                Some(number) => Ok(Some(number.try_into().unwrap_or(0))),
                None => Err(wrong_value(field, "a number")),
            },
        }
    }

    pub(super) fn ack_mode(self) -> Result<Option<AckMode>, DefinitionError> {
        match self.text("ack-mode")?.as_deref() {
            None => Ok(None),
            Some(b"on-confirm") => Ok(Some(AckMode::OnConfirm)),
            Some(b"on-publish") => Ok(Some(AckMode::OnPublish)),
            Some(b"no-ack") => Ok(Some(AckMode::NoAck)),
            Some(_) => Err(wrong_value("ack-mode", "on-confirm, on-publish or no-ack")),
        }
    }

    /// The addresses in a field that holds one URI or a list of them. If any URI cannot be parsed,
    /// the link may connect anywhere, so there are none.
    pub(super) fn addresses<T>(
        self,
        field: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, DefinitionError> {
        let uris = match self.get(field) {
            None => return Err(DefinitionError::Missing(field)),
            Some(Value::Array(uris)) => uris.as_slice(),
            Some(uri) => std::slice::from_ref(uri),
        };
        let mut addresses = Vec::new();
        for uri in uris {
            let Some(uri) = uri.as_text() else {
                return Err(wrong_value(field, "a URI or a list of URIs"));
            };
            match parse(&uri.lossy()) {
                Some(address) => addresses.push(address),
                None => return Ok(Vec::new()),
            }
        }
        Ok(addresses)
    }
}

pub(super) fn wrong_value(field: &'static str, expected: &'static str) -> DefinitionError {
    DefinitionError::WrongValue { field, expected }
}
