//! Reads a TOML file of route contracts.
//!
//! A *contract* says which queues must, or must not, get a set of keys. Each `[[route]]` in the
//! file is one contract.

use serde::Deserialize;
use toml::Spanned;

use super::contract::Contract;
use crate::model::finding::Location;
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::phrase::excerpt;
use crate::model::value::Table;
use crate::read::import::{Chosen, ImportError, decode, look_alike_at};
use crate::routing::keyset::Keys;

/// The version of the file format that this release reads.
const FORMAT: i64 = 1;

/// An unknown field is an error, because a misspelt one would silently promise less.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ContractFile {
    /// [`read`] has checked the format already. The field is here only so that serde does not
    /// reject it as unknown.
    #[serde(rename = "format")]
    _format: Option<i64>,
    #[serde(default)]
    route: Vec<Spanned<RouteEntry>>,
}

/// One `[[route]]`, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteEntry {
    vhost: Option<String>,
    exchange: String,
    queue_vhost: Option<String>,
    /// A topic pattern.
    keys: Option<String>,
    /// One literal key.
    key: Option<String>,
    #[serde(default)]
    headers: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    reaches: Vec<String>,
    #[serde(default)]
    never: Vec<String>,
    only: Option<OnlyField>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`only` must be true, or a list of queues")]
enum OnlyField {
    /// If true, only the queues in `reaches` may get the keys.
    Flag(bool),
    /// Only the queues in `reaches` and these may get the keys.
    Queues(Vec<String>),
}

/// The file's text, if it is meant to hold contracts, even with mistakes.
pub(super) fn text_of_contracts(
    name: &str,
    bytes: &[u8],
    chosen: Chosen,
) -> Result<Option<String>, ImportError> {
    let is_toml = name.ends_with(".toml");
    let text = match decode(name, bytes.to_vec()) {
        Ok(text) => text,
        Err(error) if is_toml => return Err(error),
        Err(_) => return Ok(None),
    };
    // A folder can also hold the TOML of another program.
    let is_of_another_program = chosen == Chosen::WithFolder
        && !text.contains("exchange")
        && toml::from_str::<toml::Table>(&text)
            .is_ok_and(|fields| fields.keys().any(|field| field != "format"));
    let holds_contracts = (is_toml && !is_of_another_program) || text.lines().any(opens_a_route);
    Ok(holds_contracts.then_some(text))
}

fn opens_a_route(line: &str) -> bool {
    let Some(table_name) = line.trim_start().strip_prefix("[[") else {
        return false;
    };
    let table_name = table_name.trim_start().to_ascii_lowercase();
    table_name.starts_with("route")
}

/// The contracts in the file `name`. `default_vhost` is for the routes that name no vhost.
pub(super) fn read(
    name: &str,
    text: &str,
    default_vhost: Option<&Name>,
) -> Result<Vec<Contract>, ImportError> {
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_at = |offset: usize| 1 + line_ends.partition_point(|end| *end < offset);
    let syntax_error = |error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        let cause = look_alike_at(text, offset).unwrap_or_else(|| excerpt(error.message(), 300));
        ImportError::at_line(name, line_at(offset), cause)
    };

    // The format is checked first, because a file in a later format can have fields that are
    // unknown here.
    let fields: toml::Table = toml::from_str(text).map_err(syntax_error)?;
    if let Some(format) = fields.get("format").and_then(toml::Value::as_integer)
        && format != FORMAT
    {
        let cause = format!(
            "the contracts have format {format}, but this release reads only format {FORMAT}. If \
             the file is for a newer release, upgrade unrouted. If not, correct `format`"
        );
        return Err(ImportError::in_input(name, cause));
    }

    let file: ContractFile = toml::from_str(text).map_err(syntax_error)?;
    if file.route.is_empty() {
        let cause = "the file has no [[route]]. Add one, or let `unrouted contracts` write a file";
        return Err(ImportError::in_input(name, cause));
    }
    let mut contracts = Vec::new();
    for entry in file.route {
        let line = line_at(entry.span().start);
        let location = Location {
            file: name.into(),
            line,
        };
        let contract = entry.into_inner().into_contract(location, default_vhost);
        contracts.push(contract.map_err(|cause| ImportError::at_line(name, line, cause))?);
    }
    Ok(contracts)
}

impl RouteEntry {
    fn into_contract(
        self,
        location: Location,
        default_vhost: Option<&Name>,
    ) -> Result<Contract, String> {
        let keys = match (self.keys, self.key) {
            (Some(pattern), None) => Keys::Pattern(pattern.into()),
            (None, Some(key)) => Keys::Literal(key.into()),
            // A route that names only headers is about every key.
            (None, None) if !self.headers.is_empty() => Keys::all(),
            _ => {
                return Err(
                    "a route needs either `keys` (a topic pattern) or `key` (one literal \
                            key), and not both"
                        .into(),
                );
            }
        };
        let reaches = into_names(self.reaches);
        let never = into_names(self.never);
        let only = match self.only {
            Some(OnlyField::Queues(others)) => Some([reaches.clone(), into_names(others)].concat()),
            Some(OnlyField::Flag(true)) => Some(reaches.clone()),
            Some(OnlyField::Flag(false)) | None => None,
        };

        if reaches.is_empty() && never.is_empty() && only.is_none() {
            return Err("this route promises nothing. Add `reaches`, `never` or `only`".into());
        }
        if let Some(queue) = reaches.iter().find(|queue| never.contains(queue)) {
            return Err(format!(
                "queue {queue} is in both `reaches` and `never`. Remove it from one of them"
            ));
        }
        if keys.text().len() > MAX_NAME_BYTES {
            return Err(format!(
                "the key has {} bytes, but AMQP allows at most {MAX_NAME_BYTES}. Shorten the key",
                keys.text().len()
            ));
        }
        if self.headers.contains_key("CC") || self.headers.contains_key("BCC") {
            return Err(
                "`headers` cannot have CC or BCC, because those add routing keys. Write \
                        one route for each key instead"
                    .into(),
            );
        }

        Ok(Contract {
            vhost: self.vhost.map(Name::from).or(default_vhost.cloned()),
            exchange: self.exchange.into(),
            queue_vhost: self.queue_vhost.map(Name::from),
            keys,
            headers: Table::from_json(&self.headers),
            reaches,
            never,
            only,
            location,
        })
    }
}

fn into_names(texts: Vec<String>) -> Vec<Name> {
    texts.into_iter().map(Name::from).collect()
}
