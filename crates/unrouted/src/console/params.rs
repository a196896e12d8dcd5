//! A request's parameters and the links that carry them. Names are bytes, so both are too.

use std::fmt;

use percent_encoding::percent_decode;
use unrouted_core::Name;
use url::form_urlencoded::byte_serialize;

#[derive(Clone, Default)]
pub(super) struct Params(Vec<(Name, Name)>);

impl Params {
    pub(super) fn add_encoded(&mut self, encoded: &[u8]) {
        let decode = |part: &[u8]| {
            let spaced: Vec<u8> = part
                .iter()
                .map(|byte| if *byte == b'+' { b' ' } else { *byte })
                .collect();
            Name::from(Vec::from_iter(percent_decode(&spaced)))
        };
        for pair in encoded
            .split(|byte| *byte == b'&')
            .filter(|pair| !pair.is_empty())
        {
            let mut halves = pair.splitn(2, |byte| *byte == b'=').map(decode);
            self.0.push((
                halves.next().unwrap_or_default(),
                halves.next().unwrap_or_default(),
            ));
        }
    }

    pub(super) fn all(&self, field: &str) -> impl Iterator<Item = &Name> {
        self.0
            .iter()
            .filter(move |(own, _)| own == field)
            .map(|(_, value)| value)
    }

    pub(super) fn get(&self, field: &str) -> Option<Name> {
        self.all(field).next().cloned()
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.get(field).is_some()
    }

    pub(super) fn text(&self, field: &str) -> String {
        self.get(field).unwrap_or_default().lossy().into_owned()
    }

    /// `None` if it is absent or blank.
    pub(super) fn filled(&self, field: &str) -> Option<String> {
        Some(self.text(field).trim().to_owned()).filter(|text| !text.is_empty())
    }
}

#[derive(Clone)]
pub(super) struct Link {
    path: String,
    params: Params,
}

impl Link {
    pub(super) fn new(path: &str, params: Params) -> Self {
        Self {
            path: path.into(),
            params,
        }
    }

    /// The same parameters for another page.
    pub(super) fn to(self, path: &str) -> Self {
        Self {
            path: path.into(),
            ..self
        }
    }

    pub(super) fn with(self, field: &str, value: impl AsRef<[u8]>) -> Self {
        let mut link = self.without(field);
        link.params.0.push((field.into(), value.as_ref().into()));
        link
    }

    pub(super) fn without(mut self, field: &str) -> Self {
        self.params.0.retain(|(own, _)| own != field);
        self
    }

    /// A form that is sent by GET loses its action's query, and carries it in these instead.
    pub(super) fn hidden_fields(&self) -> maud::Markup {
        maud::html! { @for (field, value) in &self.params.0 { input type="hidden" name=(field.lossy()) value=(value.lossy()); } }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        for (place, (field, value)) in self.params.0.iter().enumerate() {
            let [field, value] =
                [field, value].map(|part| byte_serialize(part).collect::<String>());
            write!(f, "{}{field}={value}", if place == 0 { '?' } else { '&' })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_a_link() {
        let name: Vec<u8> = (0..=255).collect();
        let link = Link::new("/queue", Params::default())
            .with("name", &name)
            .with("vhost", "a b+c")
            .to_string();
        let mut params = Params::default();
        params.add_encoded(link.strip_prefix("/queue?").unwrap().as_bytes());
        assert_eq!(
            (params.get("name"), params.text("vhost")),
            (Some(name.into()), "a b+c".into())
        );
    }
}
