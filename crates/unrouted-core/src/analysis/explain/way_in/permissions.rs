//! The permissions that a publish needs, in the order in which the broker checks them.

use super::account::{self, VhostAccess};
use super::obstacle::Obstacle;
use super::pattern::{self, also_allowing, quoted};
use super::report::PermissionCheck;
use super::topic_permission;
use crate::analysis::explain::hints::HintCause;
use crate::analysis::explain::{Details, Explainer, Question};
use crate::model::name::Name;
use crate::model::permissions::UserPermission;

/// The name by which permissions know the default exchange.
const DEFAULT_EXCHANGE: &str = "amq.default";

pub(super) struct CheckedPermissions {
    pub(super) user: Name,
    pub(super) checks: Vec<PermissionCheck>,
    pub(super) obstacles: Vec<Obstacle>,
}

/// `None` if no user was given, or the vhost was not read. `declared_queue` is the queue that the
/// client's address makes the broker declare.
pub(super) fn check(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    details: &Details<'_>,
    declared_queue: Option<&Name>,
) -> Option<CheckedPermissions> {
    let user = Name::from(details.user?);
    let prepared = explainer.prepared(question.vhost)?;
    let vhost = prepared.name;
    let exchange = match question.message.exchange {
        b"" => Name::from(DEFAULT_EXCHANGE),
        name => Name::from(name),
    };
    let mut checked = CheckedPermissions {
        user: user.clone(),
        checks: Vec::new(),
        obstacles: Vec::new(),
    };
    match account::access(explainer, prepared.topology(), &user) {
        VhostAccess::Granted(permission) => {
            let summary = format!("user {user} may connect to vhost {vhost}");
            checked.record("vhost", Some(true), None, summary);
            if let Some(queue) = declared_queue {
                checked.check_configure(permission, queue);
            }
            let given = question.message.exchange;
            if given.is_empty() || prepared.router.may_have_exchange(given) {
                checked.check_write(permission, &exchange);
            } else {
                checked.check_write_to_missing(permission, &exchange);
            }
            topic_permission::check(
                explainer.snapshot,
                prepared,
                question,
                details,
                &mut checked,
            );
        }
        VhostAccess::NoSuchUser => {
            checked.record(
                "vhost",
                Some(false),
                None,
                format!("there is no user {user}"),
            );
            let message = format!(
                "The broker has no user {user}, so the login fails. Check the name, in which \
                 upper and lower case differ."
            );
            checked.refuse(HintCause::UnknownUser, message);
        }
        VhostAccess::NoPermission => checked.refuse_vhost(vhost, &exchange, declared_queue),
        VhostAccess::NotKnown { reason, advice } => {
            checked.doubt("vhost", None, reason, advice);
        }
    }
    Some(checked)
}

impl CheckedPermissions {
    pub(super) fn is_refused(&self) -> bool {
        self.checks.iter().any(|check| check.allowed == Some(false))
    }

    pub(super) fn record(
        &mut self,
        permission: &'static str,
        allowed: Option<bool>,
        pattern: Option<&Name>,
        summary: String,
    ) {
        self.checks.push(PermissionCheck {
            permission,
            allowed,
            pattern: pattern.cloned(),
            summary,
        });
    }

    pub(super) fn refuse(&mut self, cause: HintCause, message: String) {
        self.obstacles.push(Obstacle::Refusal(cause, message));
    }

    /// Records a permission that is not known. `reason` is a clause, and `advice` a sentence.
    pub(super) fn doubt(
        &mut self,
        permission: &'static str,
        pattern: Option<&Name>,
        reason: String,
        advice: &str,
    ) {
        self.obstacles.push(Obstacle::Doubt(format!(
            "It is not known whether user {} may publish the message, because {reason}. {advice}",
            self.user
        )));
        self.record(permission, None, pattern, reason);
    }

    fn refuse_vhost(&mut self, vhost: &Name, exchange: &Name, declared_queue: Option<&Name>) {
        let fact = format!("{} has no permission for vhost {vhost}", self.user);
        let configure = declared_queue.map(|queue| also_allowing(b"", queue));
        let message = format!(
            "User {fact}, so it cannot connect to that vhost. Check the vhost. If the user should \
             publish there, give it the write pattern {}, the configure pattern {} and the read \
             pattern \"^$\".{}",
            quoted(&also_allowing(b"", exchange)),
            quoted(configure.as_deref().unwrap_or(b"^$")),
            default_exchange_warning(exchange)
        );
        self.record("vhost", Some(false), None, format!("user {fact}"));
        self.refuse(HintCause::NoVhostPermission, message);
    }

    fn check_configure(&mut self, permission: &UserPermission, queue: &Name) {
        let pattern = &permission.configure;
        if self.match_name("configure", pattern, "queue", queue) == Some(false) {
            let message = format!(
                "The address makes the broker declare queue {queue}, but user {} may declare \
                 only queues that match the configure pattern {}. Declare the queue beforehand, \
                 and publish to /amq/queue/NAME, which needs no configure permission.",
                self.user,
                quoted(pattern)
            );
            self.refuse(HintCause::ConfigurePermission, message);
        }
    }

    fn check_write(&mut self, permission: &UserPermission, exchange: &Name) {
        let pattern = &permission.write;
        if self.match_name("write", pattern, "exchange", exchange) != Some(false) {
            return;
        }
        let subject = if exchange == DEFAULT_EXCHANGE {
            format!("the default exchange, which permissions call {exchange},")
        } else {
            format!("exchange {exchange}")
        };
        let message = format!(
            "User {} has the write pattern {}, and {subject} does not match it. If the user \
             should publish there, change the pattern to {}.{}",
            self.user,
            quoted(pattern),
            quoted(&also_allowing(pattern, exchange)),
            default_exchange_warning(exchange)
        );
        self.refuse(HintCause::WritePermission, message);
    }

    /// The broker checks the permission first. But a wider pattern would not cure a misspelt name.
    fn check_write_to_missing(&mut self, permission: &UserPermission, exchange: &Name) {
        let pattern = &permission.write;
        if self.match_name("write", pattern, "exchange", exchange) == Some(false) {
            let message = format!(
                "User {} has the write pattern {}, and exchange {exchange} does not match it. There \
                 is no such exchange either, so check its name in the publisher first. If the name \
                 is right, declare the exchange and add it to the pattern.",
                self.user,
                quoted(pattern)
            );
            self.refuse(HintCause::WritePermission, message);
        }
    }

    /// Matches the name of an exchange or a queue, and records the result.
    /// `None` if the pattern cannot be evaluated, which is recorded as a doubt.
    fn match_name(
        &mut self,
        permission: &'static str,
        pattern: &Name,
        noun: &str,
        name: &Name,
    ) -> Option<bool> {
        let shown = format!("the {permission} pattern {}", quoted(pattern));
        let Some(allowed) = pattern::matches(pattern, name) else {
            let reason = format!("unrouted cannot evaluate {shown}");
            self.doubt(permission, Some(pattern), reason, CHECK_BY_HAND);
            return None;
        };
        let verb = if allowed { "matches" } else { "does not match" };
        let summary = format!("{noun} {name} {verb} {shown}");
        self.record(permission, Some(allowed), Some(pattern), summary);
        Some(allowed)
    }
}

pub(super) const CHECK_BY_HAND: &str = "To see whether the broker refuses this user, search its \
    log for lines with \"access to\" \
     and \"refused\".";

fn default_exchange_warning(exchange: &Name) -> &'static str {
    if exchange == DEFAULT_EXCHANGE {
        " That lets the user publish to every queue in the vhost. To allow only one queue, bind it \
         to an exchange of its own."
    } else {
        ""
    }
}
