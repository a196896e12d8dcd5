//! Where the management API or a Prometheus plugin is, and how to log in there.

use url::Url;

use crate::error::{Error, ErrorKind};
use crate::login::{Login, take_account};
use crate::secret::Secret;
use crate::tls::Tls;

/// The address of the management API, or of a node's Prometheus plugin.
#[derive(Clone, Debug)]
pub struct Api {
    /// Without an account, and without the final `/api` or `/metrics`.
    pub(crate) base: Url,
    pub(crate) login: Login,
    pub(crate) tls: Tls,
}

impl Api {
    /// `login` is given the user and the password that the URL holds, and chooses the account.
    pub fn new(
        url: &str,
        tls: Tls,
        login: impl FnOnce(Option<String>, Option<Secret>) -> Login,
    ) -> Result<Self, Error> {
        let mut base = parse_base_url(url).map_err(|cause| {
            Error::new(
                ErrorKind::InvalidAddress,
                format!("the API's URL is not valid: {cause}"),
                "Give a URL such as http://user:password@localhost:15672. Percent-encode any \
                 special character in the user and the password.",
            )
        })?;
        let (user, password) = take_account(&mut base);
        let login = login(user, password);
        Ok(Self { base, login, tls })
    }

    /// A node's Prometheus plugin. It is sent an account only if its own URL holds one.
    pub fn prometheus(url: &str, tls: Tls) -> Result<Self, Error> {
        let mut base = parse_base_url(url).map_err(|cause| {
            Error::new(
                ErrorKind::InvalidAddress,
                format!("the URL of a Prometheus plugin is not valid: {cause}"),
                "Give a URL such as http://rabbitmq-0:15692.",
            )
        })?;
        if let Some((prefix, _)) = base.path().split_once("/metrics") {
            let prefix = prefix.to_owned();
            base.set_path(&prefix);
        }
        let (user, password) = take_account(&mut base);
        let password = password.unwrap_or_else(|| Secret::from(String::new()));
        let login = Login::Password(user.unwrap_or_default(), password);
        Ok(Self { base, login, tls })
    }

    /// The URL for messages and requests: no account, and no final slash.
    pub(crate) fn base_url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default();
        host == "localhost" || host == "[::1]" || host.starts_with("127.")
    }
}

/// The error never repeats `text`, which may hold a password.
fn parse_base_url(text: &str) -> Result<Url, String> {
    let mut url = Url::parse(text).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it must start with http:// or https://".into());
    }
    // A `/`, `?` or `#` in a password ends the host early, and the password would then be shown.
    if url[url::Position::BeforePath..].contains('@') {
        return Err("there is an `@` after the host".into());
    }
    let path = url.path().trim_end_matches('/');
    let prefix = path.strip_suffix("/api").unwrap_or(path).to_owned();
    url.set_path(&prefix);
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}
