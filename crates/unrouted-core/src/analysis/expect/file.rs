//! The contract file.

use serde::Deserialize;
use toml::Spanned;

use super::Contract;
use crate::model::finding::Location;
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::phrase::excerpt;
use crate::model::value::Table;
use crate::read::import::ImportError;
use crate::routing::keyset::Keys;

const FORMAT: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Option<i64>,
    #[serde(default)]
    route: Vec<Spanned<Route>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Route {
    vhost: Option<String>,
    exchange: String,
    keys: Option<String>,
    key: Option<String>,
    #[serde(default)]
    headers: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    reaches: Vec<String>,
    #[serde(default)]
    never: Vec<String>,
    only: Option<Only>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "true, or a list of queues")]
enum Only {
    ThoseThatItReaches(bool),
    These(Vec<String>),
}

pub(super) fn is_contracts(name: &str, text: &str) -> bool {
    let opens_a_route = |line: &str| {
        let inside = line.trim_start().strip_prefix("[[");
        inside.is_some_and(|rest| rest.trim_start().to_ascii_lowercase().starts_with("route"))
    };
    name.ends_with(".toml") || text.lines().any(opens_a_route)
}

pub(super) fn read(
    name: &str,
    text: &str,
    vhost: Option<&Name>,
) -> Result<Vec<Contract>, ImportError> {
    let ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line = |offset: usize| 1 + ends.partition_point(|end| *end < offset);
    let syntax = |error: toml::de::Error| {
        ImportError::at_line(
            name,
            line(error.span().map_or(0, |span| span.start)),
            excerpt(error.message(), 300),
        )
    };
    let fields: toml::Table = toml::from_str(text).map_err(syntax)?;
    if let Some(format) = fields
        .get("format")
        .and_then(toml::Value::as_integer)
        .filter(|format| *format != FORMAT)
    {
        let cause = format!(
            "these are contracts of format {format}, and this release reads format {FORMAT}; upgrade unrouted"
        );
        return Err(ImportError::in_input(name, cause));
    }
    let routes = toml::from_str::<File>(text).map_err(syntax)?.route;
    if routes.is_empty() {
        return Err(ImportError::in_input(name, "it holds no [[route]]"));
    }
    let contract = |route: Spanned<Route>| {
        let location = Location {
            file: name.into(),
            line: line(route.span().start),
        };
        route
            .into_inner()
            .contract(&location, vhost)
            .map_err(|cause| ImportError::at_line(name, location.line, cause))
    };
    routes.into_iter().map(contract).collect()
}

impl Route {
    fn contract(self, location: &Location, vhost: Option<&Name>) -> Result<Contract, String> {
        let names = |names: Vec<String>| names.into_iter().map(Name::from).collect::<Vec<_>>();
        let keys = match (self.keys, self.key) {
            (Some(pattern), None) => Keys::Pattern(pattern.into()),
            (None, Some(key)) => Keys::Literal(key.into()),
            (None, None) if !self.headers.is_empty() => Keys::all(),
            _ => {
                return Err(
                    "a route needs either `keys`, a topic pattern, or `key`, one literal key"
                        .into(),
                );
            }
        };
        let (reaches, never) = (names(self.reaches), names(self.never));
        let only = match self.only {
            Some(Only::These(others)) => Some([reaches.clone(), names(others)].concat()),
            Some(Only::ThoseThatItReaches(true)) => Some(reaches.clone()),
            _ => None,
        };
        if reaches.is_empty() && never.is_empty() && only.is_none() {
            return Err("this route promises nothing: give `reaches`, `never` or `only`".into());
        }
        if let Some(both) = reaches.iter().find(|queue| never.contains(queue)) {
            return Err(format!("queue {both} is in both `reaches` and `never`"));
        }
        if keys.text().len() > MAX_NAME_BYTES {
            return Err(format!(
                "the key has {} bytes, and AMQP allows {MAX_NAME_BYTES}",
                keys.text().len()
            ));
        }
        if self.headers.contains_key("CC") || self.headers.contains_key("BCC") {
            return Err("CC and BCC add routing keys; write a route for each key instead".into());
        }
        Ok(Contract {
            vhost: self.vhost.map(Name::from).or_else(|| vhost.cloned()),
            exchange: self.exchange.into(),
            keys,
            headers: Table::from_json(&self.headers),
            reaches,
            never,
            only,
            location: location.clone(),
        })
    }
}
