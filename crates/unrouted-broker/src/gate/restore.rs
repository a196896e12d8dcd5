//! Declares what is expected and missing.

use unrouted_core::phrase::list;
use unrouted_core::plan::{Change, Declaration, Declarations, Restore};
use unrouted_core::{Expected, Name, Table};
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::protocol::{AMQPClass, exchange, queue};
use unrouted_publisher::wire::{self, Connection};

use super::{Action, Gate, GateError, Intent};
use crate::{Error, Observer};

/// What came of declaring.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Restored {
    pub declared: Vec<Declarations>,
    /// What a read afterwards still finds.
    #[serde(flatten)]
    pub left: Restore,
}

impl Restored {
    /// Nothing is written.
    pub fn planned(plan: Restore) -> Self {
        Self {
            declared: Vec::new(),
            left: plan,
        }
    }
}

impl Gate {
    /// Declaring is idempotent, so it is safe to stop at any point and to run again.
    pub async fn restore(
        &mut self,
        vhost: Option<&Name>,
        expected: &Expected,
        observer: Observer<'_>,
    ) -> Result<Restored, GateError> {
        let restored = self.try_restore(vhost, expected, observer).await;
        self.journal_failure(restored)
    }

    async fn try_restore(
        &mut self,
        vhost: Option<&Name>,
        expected: &Expected,
        observer: Observer<'_>,
    ) -> Result<Restored, GateError> {
        let intent = Intent {
            action: Action::Repair,
            vhost,
            act: "declare what is expected".into(),
        };
        self.admit(&intent).await?;
        let before = self.broker.snapshot(vhost, observer).await?;
        self.admit_again(&intent, &before).await?;
        let plan = Restore::plan(&before, expected);
        if plan.declare.is_empty() {
            return Ok(Restored::planned(plan));
        }
        let mut entries = Vec::new();
        for part in &plan.declare {
            let (act, details) = (
                format!("declare {}", list(&part.missing)),
                serde_json::json!({"declarations": part.declarations}),
            );
            let entry = self.record(
                &Intent {
                    action: Action::Repair,
                    vhost: Some(&part.vhost),
                    act: String::new(),
                },
                "started",
                &act,
                details,
            )?;
            let written = match (&self.broker.node, part.steps(&before)) {
                (Some(node), Some(steps)) => self.take_steps(node, &steps).await,
                _ => self.declare_as_client(part).await,
            };
            if let Err(error) = written {
                self.journal
                    .conclude(entry, "failed", &format!("{act}: failed: {error}"))?;
                return Err(error.into());
            }
            entries.push((entry, act));
        }
        let left = Restore::plan(&self.broker.snapshot(vhost, observer).await?, expected);
        for (part, (entry, act)) in plan.declare.iter().zip(entries) {
            match left.declare.iter().find(|own| own.vhost == part.vhost) {
                None => self.journal.conclude(
                    entry,
                    "applied",
                    &format!("{act}: {}", list(part.effects.lines())),
                )?,
                Some(own) => self.journal.conclude(
                    entry,
                    "failed",
                    &format!("{act}: still missing are {}", list(&own.missing)),
                )?,
            }
        }
        Ok(Restored {
            declared: plan.declare,
            left,
        })
    }

    async fn declare_as_client(&self, part: &Declarations) -> Result<(), Error> {
        let amqp = self.amqp()?.ok_or_else(|| {
            Error::new(
                "there is nothing to write through",
                "Give --amqp, --api, --dist or --ctl.",
            )
        })?;
        let failure = |error| amqp.failure(&error);
        let mut connection = Connection::open(&amqp.options(&part.vhost, self.broker.timeout)?)
            .await
            .map_err(failure)?;
        for declaration in &part.declarations {
            self.in_time(connection.call(method(declaration).map_err(failure)?))
                .await
                .map_err(failure)?;
        }
        connection.close().await;
        Ok(())
    }
}

fn method(declaration: &Declaration) -> Result<AMQPClass, WireError> {
    use super::change::{arguments, object_name, short, unsendable};
    Ok(match declaration {
        Declaration::Exchange(name, own) => {
            AMQPClass::Exchange(exchange::AMQPMethod::Declare(exchange::Declare {
                exchange: object_name(name)?,
                kind: own
                    .type_name
                    .as_ref()
                    .map_or_else(|| wire::short("direct"), short)?,
                durable: own.durable != Some(false),
                auto_delete: own.auto_delete == Some(true),
                internal: own.internal == Some(true),
                arguments: arguments(own.arguments.as_ref().unwrap_or(&Table::default()))?,
                ..Default::default()
            }))
        }
        Declaration::Queue(name, own) => {
            AMQPClass::Queue(queue::AMQPMethod::Declare(queue::Declare {
                queue: object_name(name)?,
                durable: own.durable == Some(true),
                auto_delete: own.auto_delete == Some(true),
                arguments: arguments(&own.arguments_to_declare())?,
                ..Default::default()
            }))
        }
        Declaration::Binding(source, binding) => super::change::method(&Change::Bind {
            source: source.clone(),
            binding: binding.clone(),
        })?,
        _ => return Err(unsendable()),
    })
}
