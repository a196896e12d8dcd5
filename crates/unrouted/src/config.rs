//! The config file. One that does not parse stops the program, and an unknown key does not parse.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcetera::BaseStrategy;
use serde::Deserialize;
use unrouted_broker::gate::{Guard, Mode};
use unrouted_core::phrase::list;

use crate::source::Access;
use crate::{files, render};

const FORMAT: i64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(rename = "format")]
    _format: Option<i64>,
    /// Rules that `check` leaves out.
    pub(crate) ignore: Vec<String>,
    journal: Option<PathBuf>,
    environments: BTreeMap<String, Environment>,
    connections: BTreeMap<String, Access>,
    /// The file's path, if it holds no setting at all.
    #[serde(skip)]
    empty: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Environment {
    mode: Mode,
}

/// A file in the user's data folder.
pub(crate) fn data_file(name: &str) -> Option<PathBuf> {
    Some(
        etcetera::choose_base_strategy()
            .ok()?
            .data_dir()
            .join("unrouted")
            .join(name),
    )
}

impl Config {
    /// Reads the given file, or else the user's own if there is one.
    pub(crate) fn load(given: Option<&Path>) -> Result<Self> {
        let usual = || {
            Some(
                etcetera::choose_base_strategy()
                    .ok()?
                    .config_dir()
                    .join("unrouted")
                    .join("config.toml"),
            )
        };
        // A file that is there and cannot be read is an error, and not the same as no file.
        let is_absent = |path: &PathBuf| {
            path.symlink_metadata()
                .is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        let Some(path) = given
            .map(Path::to_owned)
            .or_else(|| usual().filter(|path| !is_absent(path)))
        else {
            return Ok(Self::default());
        };
        let text = files::read_text(&path)?;
        let mut config = Self::parse(&text, path.parent().unwrap_or(Path::new("")))
            .with_context(|| format!("the config file {} is not valid", files::shown(&path)))?;
        let is_on_purpose = path == Path::new("/dev/null");
        if !is_on_purpose
            && toml::from_str::<toml::Table>(&text).is_ok_and(|settings| settings.is_empty())
        {
            render::remark(
                "warning",
                format_args!("the config file {} holds no settings", files::shown(&path)),
            );
            config.empty = Some(path);
        }
        Ok(config)
    }

    /// A file that a full disk or a failed deployment has emptied would otherwise lift every guard.
    pub(crate) fn require_settings(&self) -> Result<()> {
        let Some(path) = &self.empty else {
            return Ok(());
        };
        bail!(
            "the config file {} is empty, so its guards may have been lost. Nothing was changed. Restore the file, or \
             write `format = 1` in it if you want no guards",
            files::shown(path)
        )
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let format = toml::from_str::<toml::Table>(text)
            .ok()
            .and_then(|fields| fields.get("format")?.as_integer())
            .unwrap_or(FORMAT);
        ensure!(
            format == FORMAT,
            "it has format {format}, and this release reads format {FORMAT}; upgrade unrouted"
        );
        // The library's own report quotes the line, which may hold a password.
        let mut config: Self = toml::from_str(text).map_err(|error| {
            let line = text.as_bytes()[..error.span().map_or(0, |span| span.start)]
                .split(|byte| *byte == b'\n')
                .count();
            anyhow!("line {line}: {}", error.message())
        })?;
        for rule in &config.ignore {
            ensure!(
                unrouted_core::rule_ids().any(|known| known == rule),
                "`ignore` names {rule:?}, which is not a rule"
            );
        }
        config
            .connections
            .values_mut()
            .for_each(|connection| connection.resolve_paths(folder));
        config.journal = config.journal.map(|path| folder.join(path));
        config.guards()?;
        Ok(config)
    }

    /// One for each connection. A connection in an environment that is not defined is an error, not an open one.
    pub(crate) fn guards(&self) -> Result<Vec<Guard>> {
        let guard = |(name, connection): (&String, &Access)| {
            let mode = |environment: &String| {
                self.environments
                    .get(environment)
                    .map(|own| own.mode)
                    .with_context(|| format!("there is no [environments.{environment}]"))
            };
            let mode = connection
                .environment
                .as_ref()
                .map(mode)
                .transpose()?
                .unwrap_or_default();
            let environment = connection.environment.clone();
            anyhow::Ok(Guard {
                connection: name.clone(),
                environment,
                mode,
                frozen: connection.read_only,
                identity: connection.identity()?,
            })
        };
        self.connections
            .iter()
            .map(|entry| guard(entry).with_context(|| format!("connection {:?}", entry.0)))
            .collect()
    }

    /// The journal's path: as given, or as configured, or in the user's data folder.
    pub(crate) fn journal(&self, given: Option<PathBuf>) -> Result<PathBuf> {
        given
            .or_else(|| self.journal.clone())
            .or_else(|| data_file("journal.sqlite"))
            .context("there is no home folder for the journal; give --journal")
    }

    pub(crate) fn connection(&self, name: &str) -> Result<&Access> {
        self.connections.get(name).with_context(|| match self.connections.is_empty() {
            true => format!("there is no connection {name:?}: no config file has any; name one with --config"),
            false => format!("there is no connection {name:?}; the config file has {}", list(self.connections.keys())),
        })
    }
}
