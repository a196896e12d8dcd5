//! Reads the topology operator's Shovel, Federation, Permission and TopicPermission.
//!
//! Their URIs and some user names are in Secrets, which may be in another file or in none. So these
//! resources wait here until every input has been read.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json};

use super::{Manifest, ManifestError};
use crate::model::links::LinkComponent;
use crate::model::name::Name;
use crate::model::permissions::{TopicPermission, UserPermission};
use crate::model::value::{Table, Value};
use crate::read::import::vhost_settings::{DeclaredSetting, VhostSettings};
use crate::read::links::LinkParameter;

/// The fields of a spec that matter here, with the names that they have in a definition.
const SHOVEL_FIELDS: [(&str, &str); 14] = [
    ("ackMode", "ack-mode"),
    ("deleteAfter", "delete-after"),
    ("srcProtocol", "src-protocol"),
    ("srcQueue", "src-queue"),
    ("srcExchange", "src-exchange"),
    ("srcExchangeKey", "src-exchange-key"),
    ("srcAddress", "src-address"),
    ("srcDeleteAfter", "src-delete-after"),
    ("destProtocol", "dest-protocol"),
    ("destQueue", "dest-queue"),
    ("destExchange", "dest-exchange"),
    ("destExchangeKey", "dest-exchange-key"),
    ("destAddress", "dest-address"),
    ("destPublishProperties", "dest-publish-properties"),
];
const UPSTREAM_FIELDS: [(&str, &str); 4] = [
    ("ackMode", "ack-mode"),
    ("exchange", "exchange"),
    ("queue", "queue"),
    ("maxHops", "max-hops"),
];
/// The keys of a Secret that hold URIs, with the names that they have in a definition.
const SHOVEL_URIS: [(&str, &str); 2] = [("srcUri", "src-uri"), ("destUri", "dest-uri")];
const UPSTREAM_URIS: [(&str, &str); 1] = [("uri", "uri")];
/// The only keys that are taken from a Secret.
const SECRET_KEYS: [&str; 4] = ["srcUri", "destUri", "uri", "username"];

/// It holds URIs with their passwords, so it has no `Debug`.
#[derive(Default)]
pub(in crate::read::import) struct OperatorSettings {
    links: Vec<LinkResource>,
    permissions: Vec<PermissionResource>,
    secrets: ByName<BTreeMap<&'static str, String>>,
    /// For each User, the Secret that has its name on the broker.
    users: ByName<String>,
}

/// Resources by their name, each with its namespace if the manifest gives one.
type ByName<T> = BTreeMap<String, Vec<(Option<String>, T)>>;

struct LinkResource {
    label: String,
    namespace: Option<String>,
    vhost: Name,
    component: LinkComponent,
    name: Name,
    /// All of the definition but its URIs.
    fields: Map<String, Json>,
    secret: String,
}

struct PermissionResource {
    label: String,
    namespace: Option<String>,
    vhost: Name,
    user: Grantee,
    /// `None` for a Permission.
    topic_exchange: Option<Name>,
    configure: Name,
    write: Name,
    read: Name,
}

enum Grantee {
    /// The user's name on the broker.
    Named(Name),
    /// The name of a User resource.
    Resource(String),
}

impl OperatorSettings {
    /// How many resources of use have been added.
    pub(in crate::read::import) fn count(&self) -> usize {
        let secrets: usize = self.secrets.values().map(Vec::len).sum();
        let users: usize = self.users.values().map(Vec::len).sum();
        self.links.len() + self.permissions.len() + secrets + users
    }

    pub(super) fn add_secret(&mut self, secret: &Manifest) {
        let mut values = BTreeMap::new();
        for key in SECRET_KEYS {
            if let Some(value) = secret_value(secret, key) {
                values.insert(key, value);
            }
        }
        if !values.is_empty() {
            insert(&mut self.secrets, secret, values);
        }
    }

    pub(super) fn add_user(&mut self, user: &Manifest) {
        if let Some(secret) = user.spec["importCredentialsSecret"]["name"].as_str() {
            insert(&mut self.users, user, secret.to_owned());
        }
    }

    pub(super) fn add_link(
        &mut self,
        resource: &Manifest,
        component: LinkComponent,
        vhost: &str,
    ) -> Result<(), ManifestError> {
        let names: &[(&str, &str)] = match component {
            LinkComponent::Shovel => &SHOVEL_FIELDS,
            // A Federation, which declares an upstream. No resource declares an upstream set.
            _ => &UPSTREAM_FIELDS,
        };
        let mut fields = Map::new();
        for &(in_spec, in_definition) in names {
            match resource.spec.get(in_spec) {
                Some(Json::Null) => return Err(ManifestError::Null(in_spec)),
                // The operator leaves out an empty string and a zero.
                Some(value) if *value != "" && *value != 0 => {
                    fields.insert(in_definition.into(), value.clone());
                }
                _ => {}
            }
        }
        let Some(secret) = resource.spec["uriSecret"]["name"].as_str() else {
            return Err(ManifestError::Missing("uriSecret.name"));
        };
        self.links.push(LinkResource {
            label: resource.label(),
            namespace: resource.namespace(),
            vhost: vhost.into(),
            component,
            name: resource.required_text("name")?.into(),
            fields,
            secret: secret.into(),
        });
        Ok(())
    }

    pub(super) fn add_permission(
        &mut self,
        resource: &Manifest,
        vhost: &str,
    ) -> Result<(), ManifestError> {
        let reference = resource.spec["userReference"]["name"].as_str();
        let user = match (resource.text("user")?, reference) {
            (Some(name), _) if !name.is_empty() => Grantee::Named(name.into()),
            (_, Some(name)) => Grantee::Resource(name.into()),
            _ => return Err(ManifestError::Missing("user")),
        };
        let text = |field| -> Result<Name, ManifestError> {
            let value = super::text_in(&resource.spec["permissions"], field)?;
            Ok(value.unwrap_or_default().into())
        };
        let topic_exchange = match resource.kind.as_str() {
            "TopicPermission" => Some(text("exchange")?),
            _ => None,
        };
        self.permissions.push(PermissionResource {
            label: resource.label(),
            namespace: resource.namespace(),
            vhost: vhost.into(),
            user,
            topic_exchange,
            configure: text("configure")?,
            write: text("write")?,
            read: text("read")?,
        });
        Ok(())
    }

    /// Adds the links and the permissions to `settings`, with a note for each that is incomplete.
    ///
    /// A link whose Secret is missing is added without addresses. If the user of one permission is
    /// not known, no permission of that kind is added for its vhost.
    pub(in crate::read::import) fn resolve(
        &self,
        settings: &mut VhostSettings,
        notes: &mut Vec<String>,
    ) {
        for link in &self.links {
            let parameter = self.link_parameter(link, notes);
            settings.add(Some(link.vhost.clone()), DeclaredSetting::Link(parameter));
        }
        // If the user of one permission is not known, the other permissions cannot show who is
        // refused. `incomplete` has each such vhost, with whether its topic permissions (true) or
        // its ordinary ones (false) are affected.
        let mut incomplete = Vec::new();
        for permission in &self.permissions {
            if self.user_name(permission).is_none() {
                incomplete.push((&permission.vhost, permission.topic_exchange.is_some()));
                notes.push(format!(
                    "the {} of vhost {} were not read, because the files do not give the name of \
                     the user in {}. Add the User resource that it refers to, and the Secret in \
                     that User's importCredentialsSecret",
                    permission.plural(),
                    permission.vhost,
                    permission.label
                ));
            }
        }
        for permission in &self.permissions {
            let vhost_and_kind = (&permission.vhost, permission.topic_exchange.is_some());
            if !incomplete.contains(&vhost_and_kind)
                && let Some(user) = self.user_name(permission)
            {
                settings.add(Some(permission.vhost.clone()), permission.to_setting(user));
            }
        }
    }

    fn link_parameter(&self, link: &LinkResource, notes: &mut Vec<String>) -> LinkParameter {
        let keys: &[(&str, &str)] = match link.component {
            LinkComponent::Shovel => &SHOVEL_URIS,
            _ => &UPSTREAM_URIS,
        };
        let secret = find(&self.secrets, &link.secret, &link.namespace);
        let mut fields = link.fields.clone();
        for &(key, field) in keys {
            let uris: Vec<&str> = match secret.and_then(|secret| secret.get(key)) {
                Some(uris) => uris.split(',').map(str::trim).collect(),
                None => {
                    notes.push(format!(
                        "the files do not show where {} connects. Add Secret {:?}, which has its \
                         URIs",
                        link.label, link.secret
                    ));
                    Vec::new()
                }
            };
            fields.insert(field.into(), uris.into());
        }
        let definition = Value::Table(Table::from_json(&fields));
        LinkParameter::new(link.component, link.name.clone(), &definition)
    }

    /// The user's name on the broker. A User resource leads to a Secret, which has that name.
    /// `None` if the files lack either of them.
    fn user_name(&self, permission: &PermissionResource) -> Option<Name> {
        let resource = match &permission.user {
            Grantee::Named(name) => return Some(name.clone()),
            Grantee::Resource(resource) => resource,
        };
        let secret_name = find(&self.users, resource, &permission.namespace)?;
        let secret = find(&self.secrets, secret_name, &permission.namespace)?;
        Some(secret.get("username")?.as_str().into())
    }
}

impl PermissionResource {
    fn plural(&self) -> &'static str {
        match self.topic_exchange {
            Some(_) => "topic permissions",
            None => "permissions",
        }
    }

    fn to_setting(&self, user: Name) -> DeclaredSetting {
        let write = self.write.clone();
        let read = self.read.clone();
        match self.topic_exchange.clone() {
            Some(exchange) => DeclaredSetting::TopicPermission(TopicPermission {
                user,
                exchange,
                write,
                read,
            }),
            None => DeclaredSetting::Permission(UserPermission {
                user,
                configure: self.configure.clone(),
                write,
                read,
            }),
        }
    }
}

/// Kubernetes lets `stringData` override `data`, which is in base64.
fn secret_value(secret: &Manifest, key: &str) -> Option<String> {
    if let Some(text) = secret.string_data[key].as_str() {
        return Some(text.into());
    }
    let bytes = BASE64_STANDARD.decode(secret.data[key].as_str()?.trim());
    String::from_utf8(bytes.ok()?).ok()
}

fn insert<T>(resources: &mut ByName<T>, resource: &Manifest, value: T) {
    if let Some(name) = resource.metadata["name"].as_str() {
        let with_this_name = resources.entry(name.into()).or_default();
        with_this_name.push((resource.namespace(), value));
    }
}

/// The resource of this name, from the same namespace if there is one. Otherwise a missing
/// namespace on either side matches any, because a manifest gets its namespace when it is applied.
fn find<'r, T>(resources: &'r ByName<T>, name: &str, namespace: &Option<String>) -> Option<&'r T> {
    let candidates = resources.get(name)?;
    let same = candidates.iter().find(|(other, _)| other == namespace);
    let possible = || {
        let mut all = candidates.iter();
        all.find(|(other, _)| other.is_none() || namespace.is_none())
    };
    same.or_else(possible).map(|(_, value)| value)
}
