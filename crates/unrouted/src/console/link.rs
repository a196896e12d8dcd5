//! Links to the console's own pages.

use std::fmt;

use maud::{Markup, html};
use url::form_urlencoded::byte_serialize;

use super::params::Params;

/// A path and its query. It displays as a URL.
#[derive(Clone)]
pub(super) struct PageLink {
    path: String,
    params: Params,
}

impl PageLink {
    pub(super) fn new(path: &str, params: Params) -> Self {
        Self {
            path: path.into(),
            params,
        }
    }

    /// The same query for another page.
    pub(super) fn with_path(mut self, path: &str) -> Self {
        self.path = path.into();
        self
    }

    pub(super) fn with(mut self, field: &str, value: &[u8]) -> Self {
        self.params.set(field, value);
        self
    }

    /// Adds a value to those that the field has.
    pub(super) fn and(mut self, field: &str, value: &[u8]) -> Self {
        self.params.add(field, value);
        self
    }

    pub(super) fn without(mut self, field: &str) -> Self {
        self.params.remove(field);
        self
    }

    /// The query as hidden inputs. A GET form needs them, because a browser drops the query of
    /// such a form's action.
    pub(super) fn hidden_fields(&self) -> Markup {
        html! {
            @for (field, value) in self.params.pairs() {
                input type="hidden" name=(field.lossy()) value=(value.lossy());
            }
        }
    }
}

impl fmt::Display for PageLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        let mut separator = '?';
        for (field, value) in self.params.pairs() {
            write!(f, "{separator}{}={}", encode(field), encode(value))?;
            separator = '&';
        }
        Ok(())
    }
}

fn encode(bytes: &[u8]) -> String {
    byte_serialize(bytes).collect()
}

/// The page that shows the form which is sent to this path. `None` if that is no form.
pub(super) fn page_of_form(path: &str) -> Option<&str> {
    match path {
        "/thaw" => Some("/freeze"),
        "/bind" | "/catch" | "/delete-exchange" | "/freeze" | "/get" | "/publish" | "/repair"
        | "/replay" | "/unbind" => Some(path),
        _ => None,
    }
}

/// Returns `target` if it is a path on this site, and otherwise `/`. Without this check, anyone
/// could use our links and redirects to send a user to another site.
pub(super) fn local_path(target: &str) -> &str {
    // Browsers read a backslash as a slash, and skip tabs and line breaks.
    let is_safe = |byte: u8| byte.is_ascii_graphic() && byte != b'\\';
    if target.starts_with('/') && !target.starts_with("//") && target.bytes().all(is_safe) {
        target
    } else {
        "/"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_a_link() {
        let name: Vec<u8> = (0..=255).collect();
        let link = PageLink::new("/queue", Params::default())
            .with("name", &name)
            // A query writes a space as `+`, so the two must not be confused.
            .with("vhost", b"a b+c")
            .to_string();
        let mut params = Params::default();
        params.add_encoded(link.strip_prefix("/queue?").unwrap().as_bytes());
        assert_eq!(params.get("name"), Some(name.into()));
        assert_eq!(params.text("vhost"), "a b+c");
    }

    #[test]
    fn only_a_path_of_this_site_is_followed() {
        assert_eq!(local_path("/queue?name=a%2Fb"), "/queue?name=a%2Fb");
        // The first is no path. A browser would take each of the others to example.com.
        for foreign in [
            "",
            "//example.com",
            "/\\example.com",
            "/\t/example.com",
            "https://example.com",
        ] {
            assert_eq!(local_path(foreign), "/");
        }
    }
}
