//! Where to publish and bind: as given, or as the management API tells.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use unrouted_core::{Name, Table, Value};
use unrouted_publisher::wire::types::{AMQPValue, FieldTable};
use unrouted_publisher::{Field, Options};
use url::Url;

use crate::http::take_account;
use crate::{Api, Error, Login, Secret, Tls};

#[derive(Clone, Debug)]
pub struct Amqp {
    /// Its account is not used: `login` is, each time anew, since a token may have been renewed.
    options: Options,
    login: Login,
    by_certificate: bool,
    /// Given when the URI asks for TLS.
    tls: Option<Tls>,
}

/// What `/api/overview` says about where a cluster listens.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Overview {
    pub(crate) cluster_name: Option<String>,
    pub(crate) node: String,
    pub(crate) listeners: Vec<Listener>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Listener {
    pub(crate) node: String,
    protocol: String,
    pub(crate) port: u16,
}

const URI_ADVICE: &str = "Give a URI such as amqp://user:password@localhost:5672/%2f.";

impl Amqp {
    /// `login` is given the user and the password in the URI, and decides.
    pub fn new(
        uri: &str,
        tls: Tls,
        login: impl FnOnce(Option<String>, Option<Secret>) -> Login,
    ) -> Result<Self, Error> {
        let options =
            Options::new(uri).map_err(|error| Error::new(error.to_string(), URI_ADVICE))?;
        let mut url = Url::parse(uri).map_err(|error| Error::new(error.to_string(), URI_ADVICE))?;
        let (user, password) = take_account(&mut url);
        let login = login(user, password);
        let by_certificate = url.query_pairs().any(|(name, value)| {
            name == "auth_mechanism" && value.eq_ignore_ascii_case("external")
        });
        Ok(Self {
            options,
            login,
            by_certificate,
            tls: (url.scheme() == "amqps").then_some(tls),
        })
    }

    /// The API's host and account, with the AMQP listener of the node that answered. TLS goes with TLS.
    ///
    /// Where the API shows no listener, only its standard port suggests AMQP's. Any other port may be forwarded, and
    /// then 5672 on that host is likely to be another broker.
    pub(crate) fn beside(api: &Api, overview: &Overview) -> Result<Self, Error> {
        let port_of = |protocol: &str| {
            overview
                .listeners
                .iter()
                .find(|own| own.node == overview.node && own.protocol == protocol)
                .map(|own| own.port)
        };
        let is_hidden = overview.listeners.is_empty();
        let (scheme, port) = match (api.base.scheme(), port_of("amqp"), port_of("amqp/ssl")) {
            ("http", Some(port), _) => ("amqp", port),
            (_, _, Some(port)) => ("amqps", port),
            ("http", ..) if is_hidden && api.base.port() == Some(15672) => ("amqp", 5672),
            ("https", ..) if api.base.port() == Some(15671) => ("amqps", 5671),
            _ => return Err(unknown_port(api, overview)),
        };
        Self::new(
            &format!(
                "{scheme}://{}:{port}",
                api.base.host_str().unwrap_or_default()
            ),
            api.tls.clone(),
            |_, _| api.login.clone(),
        )
    }

    pub(crate) fn as_account(&self, login: &Login) -> Self {
        Self {
            login: login.clone(),
            by_certificate: false,
            ..self.clone()
        }
    }

    /// The vhost in the URI, which is `/` if there is none.
    pub fn vhost(&self) -> Name {
        self.options.address().3.into()
    }

    pub(crate) fn address(&self) -> (&str, u16) {
        let (host, port, ..) = self.options.address();
        (host, port)
    }

    pub(crate) fn user(&self) -> &str {
        self.login.user()
    }

    pub(crate) fn options(&self, vhost: &Name, timeout: Duration) -> Result<Options, Error> {
        let options = self
            .options
            .clone()
            .login(self.login.user(), self.login.secret().reveal());
        let options = if self.by_certificate {
            options.login_by_certificate()
        } else {
            options
        };
        let options = options
            .vhost(vhost.lossy())
            .deadline(timeout)
            .connection_name("unrouted");
        let Some(tls) = &self.tls else {
            return Ok(options);
        };
        Ok(options
            .tls(Arc::new(tls.client_config()?))
            .tls_server_name(tls.server_name(self.address().0)))
    }

    pub(crate) fn failure(&self, error: &unrouted_publisher::Error) -> Error {
        let ((host, port), cause) = (
            self.address(),
            unrouted_core::phrase::excerpt(&error.to_string(), 400),
        );
        let advice = match error {
            unrouted_publisher::Error::Refused { .. } => {
                "Check the account, its permissions in the vhost, and the names."
            }
            _ if self.tls.is_some() => crate::tls::ADVICE,
            _ => "Check --amqp: the host, the port (5672 by default), and amqp against amqps.",
        };
        Error::new(format!("AMQP at {host}:{port} failed: {cause}"), advice)
    }
}

fn unknown_port(api: &Api, overview: &Overview) -> Error {
    let why = if overview.listeners.is_empty() {
        "shows no listeners (statistics are off, or the account has no `monitoring` tag)"
    } else if api.base.scheme() == "https" {
        "uses TLS, and shows no AMQP listener with TLS"
    } else {
        "shows no AMQP listener"
    };
    Error::new(
        format!(
            "the AMQP port is not known: the API at {} {why}",
            api.shown()
        ),
        "Give this broker's AMQP address with --amqp, such as amqp://user@host:5672.",
    )
}

/// Typed values as the publisher takes them. `None` if one is of no AMQP type, or a name is not UTF-8.
pub(crate) fn fields(table: &Table) -> Option<Vec<(String, Field)>> {
    table
        .iter()
        .map(|(name, value)| Some((String::from_utf8(name.to_vec()).ok()?, field(value)?)))
        .collect()
}

fn field(value: &Value) -> Option<Field> {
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
        Value::Array(items) => Field::Array(items.iter().map(field).collect::<Option<_>>()?),
        Value::Table(table) => Field::Table(fields(table)?),
        _ => return None,
    })
}

pub(crate) fn table(fields: &FieldTable) -> Table {
    fields
        .inner()
        .iter()
        .map(|(name, field)| (name.as_str().into(), value(field)))
        .collect()
}

/// As far as routing tells values apart.
fn value(field: &AMQPValue) -> Value {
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
        AMQPValue::FieldArray(items) => Value::Array(items.as_slice().iter().map(value).collect()),
        AMQPValue::FieldTable(fields) => Value::Table(table(fields)),
        AMQPValue::Void => Value::Void,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The address that would be dialled. Nothing is contacted.
    fn beside(url: &str, listeners: &[(&str, u16)]) -> Result<String, Error> {
        let api = Api::new(url, Tls::default(), |_, _| {
            Login::Token(String::new().into())
        })
        .unwrap();
        let listener = |(protocol, port): &(&str, u16)| json!({"node": "rabbit@a", "protocol": protocol, "port": port});
        let overview = json!({"node": "rabbit@a", "listeners": listeners.iter().map(listener).collect::<Vec<_>>()});
        let amqp = Amqp::beside(&api, &serde_json::from_value(overview).unwrap())?;
        let (host, port) = amqp.address();
        Ok(format!(
            "{}://{host}:{port}",
            if amqp.tls.is_some() { "amqps" } else { "amqp" }
        ))
    }

    #[test]
    fn a_port_is_guessed_only_beside_the_standard_port_of_the_api() {
        assert_eq!(beside("http://mq:15672", &[]).unwrap(), "amqp://mq:5672");
        assert_eq!(beside("https://mq:15671", &[]).unwrap(), "amqps://mq:5671");
        for url in [
            "http://localhost:25000",
            "http://mq",
            "https://mq",
            "http://mq:15671",
            "https://mq:15672",
        ] {
            let error = beside(url, &[]).unwrap_err();
            assert!(
                error.to_string().contains("shows no listeners")
                    && error.advice().contains("--amqp"),
                "{url}"
            );
        }
    }

    #[test]
    fn a_listener_that_is_shown_is_used_and_tls_is_never_given_up() {
        let both = [("amqp", 5000), ("amqp/ssl", 5001)];
        assert_eq!(beside("http://mq:8080", &both).unwrap(), "amqp://mq:5000");
        assert_eq!(beside("https://mq", &both).unwrap(), "amqps://mq:5001");
        assert_eq!(
            beside("http://mq:8080", &both[1..]).unwrap(),
            "amqps://mq:5001"
        );
        assert!(
            beside("https://mq", &both[..1])
                .unwrap_err()
                .to_string()
                .contains("no AMQP listener with TLS")
        );
        assert!(beside("http://mq:15672", &[("http", 15672)]).is_err());
    }
}
