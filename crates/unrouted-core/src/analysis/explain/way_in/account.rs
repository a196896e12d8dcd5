//! Whether the permissions that were read are the ones that hold for a user.
//!
//! A *backend* is a module that grants rights. The *internal* one uses the broker's own list of
//! users. Another one, such as LDAP or OAuth 2, grants rights that no snapshot shows.

use crate::analysis::explain::Explainer;
use crate::model::name::Name;
use crate::model::permissions::UserPermission;
use crate::model::phrase::list;
use crate::model::topology::Vhost;

pub(super) enum VhostAccess<'a> {
    Granted(&'a UserPermission),
    NoSuchUser,
    NoPermission,
    /// The reason is a clause, and the advice a sentence.
    NotKnown {
        reason: String,
        advice: &'static str,
    },
}

pub(super) fn access<'a>(
    explainer: &Explainer<'_>,
    vhost: &'a Vhost,
    user: &Name,
) -> VhostAccess<'a> {
    let accounts = &explainer.snapshot.accounts;
    let external = accounts.other_backends();
    let ask_other_backend = || VhostAccess::NotKnown {
        reason: format!(
            "the broker can take this user's rights from {}",
            list(external.iter().map(|backend| backend.bare()))
        ),
        advice: "Look up the user's rights there.",
    };
    // The first backend that accepts the login decides. So if an external one is asked first, the
    // permissions that were read may not apply.
    let first_backend = accounts.authorisation_backends.iter().flatten().next();
    if first_backend.is_some_and(|first| external.contains(&first)) {
        return ask_other_backend();
    }
    if vhost.permissions.users.is_none() {
        return VhostAccess::NotKnown {
            reason: "the permissions were not read".into(),
            advice: "Read the broker with node access or as an administrator, or use a \
                     definitions export of the whole broker.",
        };
    }
    if let Some(permission) = permission_in(vhost, user) {
        return VhostAccess::Granted(permission);
    }
    // A file can leave out its users. Only a user of the internal backend has any permission.
    let is_listed = accounts.has_user(user);
    let mut vhosts = explainer.visible_vhosts();
    if is_listed == Some(true) || vhosts.any(|(_, other)| permission_in(other, user).is_some()) {
        return VhostAccess::NoPermission;
    }
    if !external.is_empty() {
        return ask_other_backend();
    }
    // No external backend is known, and the user has no permission here. If the backends were read,
    // the user is refused: as unknown if the users were read too, and otherwise for lack of a
    // permission. If they were not read, an external one may still accept the user.
    match (first_backend, is_listed) {
        (Some(_), Some(_)) => VhostAccess::NoSuchUser,
        (Some(_), None) => VhostAccess::NoPermission,
        (None, _) => VhostAccess::NotKnown {
            reason: "what was read has no such user, and does not show whether the broker also \
                     takes users from LDAP or OAuth 2"
                .into(),
            advice: "If it does not, the login fails, so check the name. Node access shows where \
                     the broker takes its users from.",
        },
    }
}

fn permission_in<'a>(vhost: &'a Vhost, user: &Name) -> Option<&'a UserPermission> {
    let mut permissions = vhost.permissions.users.iter().flatten();
    permissions.find(|permission| permission.user == *user)
}
