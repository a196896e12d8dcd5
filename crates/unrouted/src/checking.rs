//! The criteria by which `check`, `probe`, `watch` and the console judge a broker.
//!
//! A *gap* is something that could not be read. It makes a check incomplete.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::builder::{BoolishValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use unrouted_core::{Exclusions, Expected, Gap, GapKind, Ignores, Report, Snapshot};

use crate::source::Source;
use crate::{files, ignore_entry};

#[derive(clap::Args)]
pub(crate) struct ExpectOptions {
    /// A file or folder that says what the broker should have: route contracts, definitions, a
    /// snapshot, or YAML for the topology operator. Can be repeated
    #[arg(long, env = "UNROUTED_EXPECT", value_name = "PATH")]
    pub(crate) expect: Vec<PathBuf>,
    /// Check only what is declared, and not the routing tables. A check can then pass without
    /// --dist or --ctl
    #[arg(long, env = "UNROUTED_DECLARED_ONLY", value_parser = BoolishValueParser::new())]
    pub(crate) declared_only: bool,
    #[command(flatten)]
    exclude: ExcludeOption,
}

#[derive(clap::Args)]
pub(crate) struct ExcludeOption {
    /// Leave the queues and exchanges with such names out of the comparison, as in 'tmp.*'. Names
    /// that are generated for one client are always left out. Can be repeated
    #[arg(
        long,
        env = "UNROUTED_EXCLUDE",
        value_name = "PATTERN",
        value_delimiter = ','
    )]
    exclude: Vec<String>,
}

impl ExcludeOption {
    /// The patterns of the command line, and those that the config file has for these sources.
    pub(crate) fn resolve(&self, sources: &[&Source]) -> Exclusions {
        let configured = sources.iter().flat_map(|it| it.configured_exclusions());
        Exclusions::new(configured.chain(self.exclude.clone()).collect())
    }
}

#[derive(clap::Args)]
pub(crate) struct CriteriaOptions {
    #[command(flatten)]
    expect: ExpectOptions,
    /// With --expect, also report objects that exist but are not expected
    #[arg(
        long,
        env = "UNROUTED_EXTRA",
        value_parser = BoolishValueParser::new()
    )]
    extra: bool,
    #[command(flatten)]
    ignore: IgnoreOptions,
}

#[derive(clap::Args)]
pub(crate) struct IgnoreOptions {
    /// Do not report the findings of this rule, such as dead-end-exchange. To ignore only some, add
    /// conditions, as in 'queue-loses-messages:queue=cache.*'. The others are :vhost=, :exchange=
    /// and :cause=, and :reason=TEXT can follow. Can be repeated
    #[arg(
        long,
        env = "UNROUTED_IGNORE",
        value_name = "RULE",
        value_delimiter = ',',
        value_parser = IgnoreParser,
        hide_possible_values = true
    )]
    ignore: Vec<String>,
}

impl IgnoreOptions {
    /// The entries of the command line and of the config file.
    fn entries(&self, source: &Source) -> Vec<String> {
        [self.ignore.clone(), source.configured_ignores()].concat()
    }

    pub(crate) fn resolve(&self, source: &Source) -> Ignores {
        Ignores::new(&self.entries(source))
    }
}

/// Accepts a rule's id, which shells can complete, or an id with conditions.
#[derive(Clone)]
struct IgnoreParser;

impl TypedValueParser for IgnoreParser {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        if !value.as_encoded_bytes().contains(&b':') {
            let rules = PossibleValuesParser::new(unrouted_core::rule_ids());
            return rules.parse_ref(command, argument, value);
        }
        let with_conditions = |entry: &str| ignore_entry::check(entry).map(|()| entry.to_owned());
        with_conditions.parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(unrouted_core::rule_ids().map(PossibleValue::new)))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Criteria {
    pub(crate) expected: Expected,
    /// What to ignore, from the command line and the config file.
    pub(crate) ignore: Vec<String>,
    pub(crate) declared_only: bool,
}

impl ExpectOptions {
    /// Reads the files of `--expect`. Fails if they expect nothing, since no check could then fail.
    pub(crate) fn load(&self, source: &Source) -> Result<Expected> {
        self.load_files(&self.expect, source)
    }

    fn load_files(&self, paths: &[PathBuf], source: &Source) -> Result<Expected> {
        let mut expected = Expected::default();
        expected.exclude(self.exclude.resolve(&[source]));
        for path in paths {
            add_files(&mut expected, path, source)?;
        }
        let mut in_vhost = String::new();
        if let Some(vhost) = &source.vhost {
            expected.keep_only(vhost);
            in_vhost = format!(" in vhost {vhost}");
        }
        if !paths.is_empty() && expected.is_empty() {
            bail!(
                "--expect names no exchange, queue, binding, policy or contract{in_vhost}, so \
                 there is nothing to compare with. Check the files in --expect, and --vhost and \
                 --exclude if you gave them"
            );
        }
        Ok(expected)
    }
}

fn add_files(expected: &mut Expected, path: &Path, source: &Source) -> Result<()> {
    source.refuse_second_use_of_stdin(path)?;
    for file in files::list(path)? {
        if file.is_markdown_in_folder() {
            continue;
        }
        let name = files::display_name(&file.path);
        let content = files::read(&file.path)?;
        expected.add(&name, content, file.chosen, source.vhost.as_ref())?;
    }
    Ok(())
}

impl CriteriaOptions {
    pub(crate) fn resolve(&self, source: &Source) -> Result<Criteria> {
        let paths = [&self.expect.expect, source.configured_expectations()].concat();
        ensure!(
            !self.extra || !paths.is_empty(),
            "--extra needs --expect, or `expect` in the connection, to say what is expected"
        );
        let mut expected = self.expect.load_files(&paths, source)?;
        expected.report_extra = self.extra;
        Ok(Criteria {
            expected,
            ignore: self.ignore.entries(source),
            declared_only: self.expect.declared_only || source.is_configured_as_declared_only(),
        })
    }
}

/// The gap of a live broker that was read without node access.
pub(crate) fn unread_tables() -> Gap {
    let message = "the routing tables. Without them, a binding that is listed but does not route \
                   looks healthy. They can be read from the broker only with --dist or --ctl. To \
                   accept this limit, add --declared-only";
    Gap::new(GapKind::UnreadTables, message)
}

impl Criteria {
    /// Checks the snapshot by the rules, and against what is expected.
    ///
    /// The snapshot is changed first. With `declared_only`, it loses its routing tables. Otherwise,
    /// if it comes from a broker whose tables were not read, it gets a gap that says so.
    pub(crate) fn check(&self, snapshot: &mut Snapshot) -> Report {
        // Only a snapshot that was read from a broker has a time. It keeps the time when it is
        // saved to a file. An export or pasted output has none.
        let was_read_from_broker = snapshot.taken_at.is_some();
        let has_routing_tables = !snapshot.nodes.is_empty();
        if self.declared_only {
            snapshot.forget_routing_tables();
        } else if was_read_from_broker && !has_routing_tables {
            snapshot.gaps.push(unread_tables());
        }
        let mut report = unrouted_core::check(snapshot, &self.ignore);
        self.expected.check(snapshot, &mut report);
        report
    }
}
