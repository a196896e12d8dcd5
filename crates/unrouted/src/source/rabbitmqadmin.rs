//! A connection from rabbitmqadmin's config file. The file is TOML for rabbitmqadmin 2, and INI for
//! rabbitmqadmin 1.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use unrouted_core::Name;
use unrouted_core::phrase::list;
use url::Url;

use crate::access::{Access, TlsFiles};
use crate::files;

pub(super) struct AdminConnection {
    pub(super) access: Access,
    pub(super) vhost: Option<Name>,
}

/// The keys and values of one section.
#[derive(Default)]
struct AdminSection(BTreeMap<String, String>);

pub(super) fn connection(file: Option<&Path>, section_name: &str) -> Result<AdminConnection> {
    let path = match file {
        Some(file) => file.to_owned(),
        None => etcetera::home_dir()?.join(".rabbitmqadmin.conf"),
    };
    let text = files::read_text(&path)?;
    find_section(&text, section_name)
        .and_then(|section| section.connection())
        .with_context(|| {
            format!(
                "cannot take a connection from {}",
                files::display_name(&path)
            )
        })
}

/// The section's settings, with those of `[DEFAULT]` for whatever it does not set.
fn find_section(text: &str, name: &str) -> Result<AdminSection> {
    let mut sections = match toml::from_str(text) {
        Ok(tables) => toml_sections(tables),
        Err(_) => ini_sections(text)?,
    };
    let Some(AdminSection(own_settings)) = sections.remove(name) else {
        let present = if sections.is_empty() {
            "no sections".to_owned()
        } else {
            list(sections.keys())
        };
        bail!(
            "there is no section {name:?}; the file has {present}. Correct the name, or add that \
             section"
        );
    };
    let mut section = sections.remove("DEFAULT").unwrap_or_default();
    section.0.extend(own_settings);
    Ok(section)
}

fn toml_sections(tables: BTreeMap<String, toml::Table>) -> BTreeMap<String, AdminSection> {
    let mut sections = BTreeMap::new();
    for (name, table) in tables {
        let mut settings = BTreeMap::new();
        for (key, value) in table {
            let text = match value {
                toml::Value::String(text) => text,
                other => other.to_string(),
            };
            settings.insert(key, text);
        }
        sections.insert(name, AdminSection(settings));
    }
    sections
}

/// Reads INI as Python's configparser does, which rabbitmqadmin 1 uses.
fn ini_sections(text: &str) -> Result<BTreeMap<String, AdminSection>> {
    let literally = ini::ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        ..Default::default()
    };
    // Neither parser's own report is passed on, since it may quote a password.
    let ini = ini::Ini::load_from_str_opt(text, literally).map_err(|error| {
        anyhow!(
            "it is neither TOML nor INI. As INI, it fails at line {}, so check that line. If it \
             is meant as TOML, the mistake may be on another line",
            error.line
        )
    })?;

    let mut sections = BTreeMap::new();
    for (name, fields) in &ini {
        // Settings above the first section have no section name, and are skipped.
        let Some(name) = name else { continue };
        // TOML with a mistake often parses as INI, and its quotes would then be part of the values.
        let address = fields.get("hostname").or(fields.get("base_uri"));
        if address.is_some_and(|value| value.starts_with(['"', '\''])) {
            bail!(
                "it looks like TOML, but it is not valid TOML. Look for a missing quote, a \
                 repeated key or section, or a setting above the first section"
            );
        }
        let mut settings = BTreeMap::new();
        for (key, value) in fields {
            // configparser ignores the case of keys, and reads `%%` as one percent sign.
            settings.insert(key.to_lowercase(), value.replace("%%", "%"));
        }
        sections.insert(name.to_owned(), AdminSection(settings));
    }
    Ok(sections)
}

impl AdminSection {
    /// The value of the first of these keys that is set. The two versions use different keys.
    fn get(&self, keys: &[&str]) -> Option<&str> {
        let value = keys.iter().find_map(|key| self.0.get(*key));
        value.map(String::as_str)
    }

    fn connection(&self) -> Result<AdminConnection> {
        let path = |keys: &[&str]| self.get(keys).map(PathBuf::from);
        let tls_files = TlsFiles {
            ca: path(&["ca_certificate_bundle_path", "ssl_ca_cert_file"]),
            certificate: path(&["client_certificate_file_path", "ssl_cert_file"]),
            key: path(&["client_private_key_file_path", "ssl_key_file"]),
        };
        Ok(AdminConnection {
            access: Access::by_api(self.api_url()?.into(), tls_files),
            vhost: self.get(&["vhost", "virtual_host"]).map(Name::from),
        })
    }

    fn api_url(&self) -> Result<Url> {
        let mut url = Url::parse(&self.address()).context(
            "the section's address is not valid \
            (check base_uri, or hostname and port)",
        )?;
        if let Some(prefix) = self.get(&["path_prefix"]) {
            url.set_path(prefix);
        }
        // The URL's setters leave a percent sign as it is, and it would be decoded later.
        let escape_percent = |text: &str| text.replace('%', "%25");
        if let Some(user) = self.get(&["username"]) {
            let _ = url.set_username(&escape_percent(user));
        }
        if let Some(password) = self.get(&["password"]) {
            let _ = url.set_password(Some(&escape_percent(password)));
        }
        Ok(url)
    }

    fn address(&self) -> String {
        if let Some(uri) = self.get(&["base_uri"]) {
            return uri.to_owned();
        }
        let tls = self.get(&["tls", "ssl"]).unwrap_or_default().to_lowercase();
        let (scheme, default_port) = match tls.as_str() {
            "true" | "yes" | "on" | "1" => ("https", "15671"),
            _ => ("http", "15672"),
        };
        let host = self.get(&["hostname"]).unwrap_or("localhost");
        let port = self.get(&["port"]).unwrap_or(default_port);
        format!("{scheme}://{host}:{port}")
    }
}
