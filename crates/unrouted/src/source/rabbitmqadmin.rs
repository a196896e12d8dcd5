//! A connection from rabbitmqadmin's config file, which is TOML for its version 2 and INI for version 1.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use unrouted_core::Name;
use unrouted_core::phrase::list;
use url::Url;

use super::Access;
use crate::files;

type Section = BTreeMap<String, String>;

/// Also returns the section's vhost.
pub(super) fn connection(file: Option<&Path>, name: &str) -> Result<(Access, Option<Name>)> {
    let path = file.map_or_else(
        || etcetera::home_dir().map(|home| home.join(".rabbitmqadmin.conf")),
        |file| Ok(file.into()),
    )?;
    let text = files::read_text(&path)?;
    let read = || {
        let mut sections = sections(&text)?;
        let present = list(sections.keys());
        let own = sections
            .remove(name)
            .with_context(|| format!("there is no section {name:?}; it has {present}"))?;
        access(
            &sections
                .remove("DEFAULT")
                .unwrap_or_default()
                .into_iter()
                .chain(own)
                .collect(),
        )
    };
    read().with_context(|| format!("cannot take a connection from {}", files::shown(&path)))
}

fn sections(text: &str) -> Result<BTreeMap<String, Section>> {
    if let Ok(tables) = toml::from_str::<BTreeMap<String, toml::Table>>(text) {
        let plain = |(key, value): (String, toml::Value)| {
            (
                key,
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            )
        };
        return Ok(tables
            .into_iter()
            .map(|(name, table)| (name, table.into_iter().map(plain).collect()))
            .collect());
    }
    let literal = ini::ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        ..Default::default()
    };
    // Neither library's own report is passed on, since it may quote a password.
    let ini = ini::Ini::load_from_str_opt(text, literal)
        .map_err(|error| anyhow!("line {} is neither TOML nor INI", error.line))?;
    let mut sections = BTreeMap::new();
    for (name, fields) in ini
        .iter()
        .filter_map(|(name, fields)| Some((name?, fields)))
    {
        if fields
            .get("hostname")
            .or(fields.get("base_uri"))
            .is_some_and(|value| value.starts_with(['"', '\'']))
        {
            bail!("it has quotes as TOML does, and is not valid TOML");
        }
        sections.insert(
            name.into(),
            fields
                .iter()
                .map(|(key, value)| (key.to_lowercase(), value.replace("%%", "%")))
                .collect(),
        );
    }
    Ok(sections)
}

fn access(section: &Section) -> Result<(Access, Option<Name>)> {
    let get = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| section.get(*key))
            .map(String::as_str)
    };
    let has_tls = get(&["tls", "ssl"])
        .is_some_and(|flag| ["true", "yes", "on", "1"].contains(&&*flag.to_lowercase()));
    let (scheme, port) = if has_tls {
        ("https", "15671")
    } else {
        ("http", "15672")
    };
    let address = format!(
        "{scheme}://{}:{}",
        get(&["hostname"]).unwrap_or("localhost"),
        get(&["port"]).unwrap_or(port)
    );
    let mut url =
        Url::parse(get(&["base_uri"]).unwrap_or(&address)).context("its address is not valid")?;
    if let Some(prefix) = get(&["path_prefix"]) {
        url.set_path(prefix);
    }
    // `set_password` leaves a percent sign as it is, and it would be decoded later.
    let _ = get(&["username"]).map(|user| url.set_username(&user.replace('%', "%25")));
    let _ =
        get(&["password"]).map(|password| url.set_password(Some(&password.replace('%', "%25"))));
    let tls_files = [
        ["ca_certificate_bundle_path", "ssl_ca_cert_file"],
        ["client_certificate_file_path", "ssl_cert_file"],
        ["client_private_key_file_path", "ssl_key_file"],
    ];
    let access = Access::by_api(
        url.into(),
        tls_files.map(|keys| get(&keys).map(PathBuf::from)),
    );
    Ok((access, get(&["vhost", "virtual_host"]).map(Name::from)))
}
