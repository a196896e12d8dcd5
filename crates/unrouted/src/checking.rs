//! What `check`, `probe`, `watch` and the console hold a broker to.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{BoolishValueParser, PossibleValuesParser};
use unrouted_core::{Expected, Gap, GapKind, Report, Snapshot};

use crate::files;
use crate::source::Source;

#[derive(clap::Args)]
pub(crate) struct ExpectOptions {
    /// Route contracts, definitions, a snapshot or the topology operator's YAML; a file or a folder. Repeatable
    #[arg(long, env = "UNROUTED_EXPECT", value_name = "PATH")]
    pub(crate) expect: Vec<PathBuf>,
    /// Judge only what is declared, so that a broker without node access can pass
    #[arg(long, env = "UNROUTED_DECLARED_ONLY", value_parser = BoolishValueParser::new())]
    pub(crate) declared_only: bool,
}

#[derive(clap::Args)]
pub(crate) struct CriteriaOptions {
    #[command(flatten)]
    expect: ExpectOptions,
    /// With --expect, also report what is there and is not expected
    #[arg(long, env = "UNROUTED_EXTRA", requires = "expect", value_parser = BoolishValueParser::new())]
    extra: bool,
    /// Leave a rule out; repeatable
    #[arg(
        long,
        env = "UNROUTED_IGNORE",
        value_name = "RULE",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(unrouted_core::rule_ids()))]
    ignore: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Criteria {
    pub(crate) expected: Expected,
    pub(crate) ignore: Vec<String>,
    pub(crate) declared_only: bool,
}

impl ExpectOptions {
    /// Files that expect nothing are an error, since nothing could fail.
    pub(crate) fn load(&self, source: &Source) -> Result<Expected> {
        let mut expected = Expected::default();
        for path in &self.expect {
            source.leave_stdin_to(path)?;
            for file in files::list(path)? {
                if !file.is_notes() {
                    expected.add(
                        &files::shown(&file.path),
                        files::read(&file.path)?,
                        file.chosen,
                        source.vhost.as_ref(),
                    )?;
                }
            }
        }
        source
            .vhost
            .iter()
            .for_each(|vhost| expected.keep_only(vhost));
        let place = source
            .vhost
            .as_ref()
            .map(|vhost| format!(" in vhost {vhost}"))
            .unwrap_or_default();
        ensure!(
            self.expect.is_empty() || !expected.is_empty(),
            "--expect names no exchange, queue, binding, policy or contract{place}"
        );
        Ok(expected)
    }
}

impl CriteriaOptions {
    pub(crate) fn resolve(self, source: &Source) -> Result<Criteria> {
        let mut expected = self.expect.load(source)?;
        expected.report_extra = self.extra;
        Ok(Criteria {
            expected,
            ignore: [self.ignore, source.config.ignore.clone()].concat(),
            declared_only: self.expect.declared_only,
        })
    }
}

pub(crate) fn unread_tables() -> Gap {
    let message = "the routing tables: the management API lists a dead binding like any other. \
                   Add --dist or --ctl, or accept that with --declared-only";
    Gap::new(GapKind::UnreadTables, message)
}

impl Criteria {
    pub(crate) fn check(&self, snapshot: &mut Snapshot) -> Report {
        // A saved copy of such a read is no better than the read itself.
        let is_live_without_tables = snapshot.taken_at.is_some() && snapshot.nodes.is_empty();
        if self.declared_only {
            snapshot.forget_routing_tables();
        } else if is_live_without_tables {
            snapshot.gaps.push(unread_tables());
        }
        let mut report = unrouted_core::check(snapshot, &self.ignore);
        self.expected.check(snapshot, &mut report);
        report
    }
}
