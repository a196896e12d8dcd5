//! The config file.
//!
//! The file holds the *guards*: rules that refuse writes to a broker, or demand a reason for them.
//! So any mistake in it stops the program, even an unknown key.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use etcetera::BaseStrategy;
use serde::Deserialize;
use unrouted_broker::gate::{Guard, Mode};
use unrouted_core::import::look_alike_at;
use unrouted_core::phrase::list;

use crate::access::Access;
use crate::ignore_entry::IgnoreEntry;
use crate::{files, render};

const FORMAT: i64 = 1;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// `require_known_format` reads the key `format`. This field only makes it a known key.
    #[serde(rename = "format")]
    _format: Option<i64>,
    /// What `check` leaves out, for every connection.
    pub(crate) ignore: Vec<IgnoreEntry>,
    /// What comparisons pass over, for every connection.
    pub(crate) exclude: Vec<String>,
    journal: Option<PathBuf>,
    environments: BTreeMap<String, Environment>,
    connections: BTreeMap<String, Access>,
    /// The file's path, if it holds no setting at all.
    #[serde(skip)]
    empty_file: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Environment {
    mode: Mode,
}

/// The path of a file in the user's data folder. `None` if the user has no home folder.
pub(crate) fn data_file(name: &str) -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    Some(folders.data_dir().join("unrouted").join(name))
}

/// The user's own config file, unless it certainly does not exist. A file that is there and cannot
/// be read must be an error, and not the same as no file.
fn default_file() -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    let path = folders.config_dir().join("unrouted").join("config.toml");
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        _ => Some(path),
    }
}

impl Config {
    /// Reads the given file, or else the user's own if there is one.
    pub(crate) fn load(given: Option<&Path>) -> Result<Self> {
        let Some(path) = given.map(Path::to_owned).or_else(default_file) else {
            return Ok(Self::default());
        };
        let shown = files::display_name(&path);
        tracing::debug!(path = %shown, "reading the config file");
        let text = files::read_text(&path)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut config = Self::parse(&text, folder)
            .with_context(|| format!("the config file {shown} is not valid"))?;

        let is_empty = toml::from_str::<toml::Table>(&text).is_ok_and(|table| table.is_empty());
        let is_empty_on_purpose = path == Path::new("/dev/null");
        if is_empty && !is_empty_on_purpose {
            let warning = format!(
                "the config file {shown} holds no settings, so every write will fail. Restore \
                 the file, or write `format = 1` in it if you want no guards"
            );
            render::remark("warning", warning);
            config.empty_file = Some(path.clone());
        }
        Ok(config)
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        require_known_format(text)?;
        // The TOML parser's own report quotes the line, which may hold a password.
        let mut config: Self = toml::from_str(text).map_err(|error| {
            let position = error.span().map_or(0, |span| span.start);
            let before = &text.as_bytes()[..position];
            let line = before.split(|byte| *byte == b'\n').count();
            let cause = look_alike_at(text, position);
            anyhow!(
                "line {line}: {}",
                cause.as_deref().unwrap_or(error.message())
            )
        })?;
        for connection in config.connections.values_mut() {
            connection.resolve_paths(folder);
        }
        config.journal = config.journal.map(|path| folder.join(path));
        // A mistake in any connection is reported now, and not only before a write.
        config.guards()?;
        Ok(config)
    }

    /// Fails for an empty file. One that a full disk or a failed deployment has emptied would
    /// otherwise lift every guard.
    pub(crate) fn require_settings(&self) -> Result<()> {
        let Some(path) = &self.empty_file else {
            return Ok(());
        };
        bail!(
            "the config file {} is empty, so its guards may have been lost. Nothing was changed. \
             Restore the file, or write `format = 1` in it if you want no guards",
            files::display_name(path)
        )
    }

    /// One guard for each connection.
    pub(crate) fn guards(&self) -> Result<Vec<Guard>> {
        let mut guards = Vec::new();
        for (name, connection) in &self.connections {
            let guard = self.guard(name, connection);
            guards.push(guard.with_context(|| format!("connection {name:?}"))?);
        }
        Ok(guards)
    }

    fn guard(&self, name: &str, connection: &Access) -> Result<Guard> {
        let mode = match &connection.environment {
            Some(environment) => self.mode_of(environment)?,
            None => Mode::default(),
        };
        Ok(Guard {
            connection: name.to_owned(),
            environment: connection.environment.clone(),
            mode,
            frozen: connection.read_only,
            identity: connection.identity()?,
        })
    }

    /// An environment that is not defined is an error, so that a typing mistake lifts no guard.
    fn mode_of(&self, name: &str) -> Result<Mode> {
        match self.environments.get(name) {
            Some(environment) => Ok(environment.mode),
            None => bail!("there is no [environments.{name}]. Add it, or correct the name"),
        }
    }

    /// The journal's path: as given, or else as configured, or else in the user's data folder.
    pub(crate) fn journal(&self, given: Option<PathBuf>) -> Result<PathBuf> {
        given
            .or_else(|| self.journal.clone())
            .or_else(|| data_file("journal.sqlite"))
            .context("there is no home folder for the journal. Give a file with --journal")
    }

    pub(crate) fn connections(&self) -> impl Iterator<Item = (&String, &Access)> {
        self.connections.iter()
    }

    pub(crate) fn connection(&self, name: &str) -> Result<&Access> {
        if let Some(connection) = self.connections.get(name) {
            return Ok(connection);
        }
        if self.connections.is_empty() {
            bail!(
                "there is no connection {name:?}, because no config file defines any. Add it to \
                 your config file, or use --config to name a file that has it"
            );
        }
        let known = list(self.connections.keys());
        bail!(
            "there is no connection {name:?}; the config file has {known}. Correct the name, or \
             add the connection to that file"
        )
    }
}

/// Reads only `format`, because parsing all of a newer file would fail with a misleading error.
fn require_known_format(text: &str) -> Result<()> {
    let table: toml::Table = toml::from_str(text).unwrap_or_default();
    match table.get("format").and_then(toml::Value::as_integer) {
        Some(format) if format != FORMAT => bail!(
            "it has format {format}, and this release reads format {FORMAT}. If the file was \
             written for a newer release, upgrade unrouted"
        ),
        _ => Ok(()),
    }
}
