//! An account on a broker, for the management API and for AMQP.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::secret::Secret;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Login {
    /// A user's name and password.
    Password(String, Secret),
    /// A bearer token, as with OAuth 2.
    Token(Secret),
}

impl Login {
    /// Empty for a token, which AMQP sends as the password of a user without a name.
    pub(crate) fn user(&self) -> &str {
        match self {
            Self::Password(user, _) => user,
            Self::Token(_) => "",
        }
    }

    pub(crate) fn secret(&self) -> &Secret {
        match self {
            Self::Password(_, secret) | Self::Token(secret) => secret,
        }
    }
}

/// Removes the user and the password from a URL and returns them, so that the URL can be shown.
pub(crate) fn take_account(url: &mut Url) -> (Option<String>, Option<Secret>) {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = match url.username() {
        "" => None,
        name => Some(decode(name)),
    };
    let password = url.password().map(decode).map(Secret::from);
    // These fail only for a URL that cannot have an account.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    (user, password)
}
