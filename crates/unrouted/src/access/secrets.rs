//! Reads cookies, passwords and tokens from files and variables.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use unrouted_broker::{Login, Secret};

use super::Access;
use crate::files;

/// RabbitMQ's default user, and that user's password.
const GUEST: &str = "guest";

/// The parts of an account that were given beside a URL.
pub(super) struct GivenAccount {
    token: Option<Secret>,
    username: Option<String>,
    password: Option<Secret>,
}

impl GivenAccount {
    /// What was given beside the URL wins over what is in it.
    pub(super) fn login(&self, url_user: Option<String>, url_password: Option<Secret>) -> Login {
        if let Some(token) = &self.token {
            return Login::Token(token.clone());
        }
        let user = self.username.clone().or(url_user);
        let password = self.password.clone().or(url_password);
        Login::Password(
            user.unwrap_or_else(|| GUEST.to_owned()),
            password.unwrap_or_else(|| GUEST.to_owned().into()),
        )
    }
}

impl Access {
    pub(super) fn account(&self) -> Result<GivenAccount> {
        Ok(GivenAccount {
            token: self.secret(self.token_file.as_deref(), "UNROUTED_TOKEN")?,
            username: self.username.clone(),
            password: self.secret(self.password_file.as_deref(), "UNROUTED_PASSWORD")?,
        })
    }

    pub(super) fn cookie(&self) -> Result<Secret> {
        if let Some(cookie) = self.secret(self.cookie_file.as_deref(), "UNROUTED_COOKIE")? {
            return Ok(cookie);
        }
        if let Ok(home) = etcetera::home_dir() {
            let default_file = home.join(".erlang.cookie");
            if default_file.exists() {
                return secret_in(&default_file);
            }
        }
        if self.ignores_variables {
            bail!("`dist` needs the cluster's Erlang cookie. Give the connection a `cookie_file`");
        }
        bail!(
            "--dist needs the cluster's Erlang cookie. Give --cookie-file, or set UNROUTED_COOKIE"
        )
    }

    /// A secret from its file, or else from its variable.
    fn secret(&self, file: Option<&Path>, variable: &str) -> Result<Option<Secret>> {
        if let Some(file) = file {
            return secret_in(file).map(Some);
        }
        match std::env::var(variable) {
            Ok(text) if !text.is_empty() && !self.ignores_variables => Ok(Some(text.into())),
            _ => Ok(None),
        }
    }
}

fn secret_in(file: &Path) -> Result<Secret> {
    let secret = Secret::from(read_secret(file)?);
    let is_pipe = file == Path::new("-") || !file.is_file();
    if is_pipe {
        // A pipe can be read only once.
        return Ok(secret);
    }
    // A token expires, and whoever issues it replaces the file while `watch` or `serve` runs.
    let file = file.to_owned();
    Ok(secret.renewed_by(move || read_secret(&file).ok()))
}

fn read_secret(file: &Path) -> Result<String> {
    let text = files::read_text(file)?.trim_end_matches('\n').to_owned();
    ensure!(
        !text.is_empty(),
        "{} is empty. Put the cookie, password or token into it, or name another file",
        files::display_name(file)
    );
    Ok(text)
}
