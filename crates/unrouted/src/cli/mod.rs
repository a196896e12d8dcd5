//! The commands. Each has its own file, with its options, its help and what it does.

mod catch;
mod change;
mod check;
mod contracts;
pub(crate) mod demo;
mod diff;
mod explain;
mod freeze;
mod graph;
mod history;
mod journal;
#[cfg(unix)]
mod lab;
mod losses;
mod message;
mod paths;
mod probe;
mod publish;
mod repair;
mod replay;
mod sample;
mod serve;
mod snapshot;
mod verdict;
mod watch;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::exit::Exit;
use crate::logging::{self, LogDelivery};
use crate::{files, render};

/// RabbitMQ accepted your message, so why did no queue get it?
#[derive(Parser)]
#[command(
    name = "unrouted",
    version,
    max_term_width = 120,
    after_help = "\
Exit codes:
  0  All is well.
  1  A fault was found.
  2  The command could not run.
  3  No fault was found, but something could not be checked.
  4  A write was refused, and nothing was changed.

Start with `unrouted demo`, which needs no broker."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log each step on stderr. No secret is logged. RUST_LOG chooses other levels
    #[arg(long, global = true, env = "UNROUTED_VERBOSE", display_order = 900)]
    #[arg(value_parser = BoolishValueParser::new(), help_heading = "Logging")]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Explain(explain::Explain),
    Losses(losses::ShowLosses),
    Diff(diff::DiffCommand),
    Probe(probe::ProbeCommand),
    Contracts(contracts::Contracts),
    Watch(watch::Watch),
    Serve(serve::Serve),
    Sample(sample::Sample),
    History(history::ShowHistory),
    Graph(graph::DrawGraph),
    Snapshot(snapshot::TakeSnapshot),
    Paths(paths::Paths),
    Publish(Box<publish::Publish>),
    Repair(repair::RepairBindings),
    Replay(Box<replay::ReplayCommand>),
    Catch(catch::Catch),
    Bind(change::Bind),
    Unbind(change::Unbind),
    DeleteExchange(change::DeleteExchange),
    Freeze(freeze::Freeze),
    Thaw(freeze::Thaw),
    Journal(journal::ShowJournal),
    Demo(demo::Demo),
    #[cfg(unix)]
    Lab(lab::Lab),
    /// Print a script that lets a shell complete commands and options
    #[command(after_help = "\
Example:
  unrouted completions bash > ~/.local/share/bash-completion/completions/unrouted")]
    Completions {
        shell: Shell,
    },
    /// Write a man page for each command into a folder
    #[command(after_help = "Example:\n  unrouted man ~/.local/share/man/man1")]
    Man {
        folder: PathBuf,
    },
}

impl Cli {
    pub(crate) async fn run(self) -> Result<Exit> {
        // A service queues its log, so that it keeps working while nobody reads its stderr.
        let delivery = match self.command {
            Command::Watch(_) | Command::Serve(_) => LogDelivery::Queued,
            _ => LogDelivery::Direct,
        };
        let _log = logging::start(self.verbose, delivery);
        self.command.run().await
    }
}

impl Command {
    async fn run(self) -> Result<Exit> {
        match self {
            Command::Check(command) => command.run().await,
            Command::Explain(command) => command.run().await,
            Command::Losses(command) => command.run().await,
            Command::Diff(command) => command.run().await,
            Command::Probe(command) => command.run().await,
            Command::Contracts(command) => command.run().await,
            Command::Watch(command) => command.run().await,
            Command::Sample(command) => command.run().await,
            Command::History(command) => command.run(),
            Command::Graph(command) => command.run().await,
            Command::Snapshot(command) => command.run().await,
            Command::Paths(command) => command.run().await,
            Command::Publish(command) => command.run().await,
            Command::Repair(command) => command.run().await,
            Command::Replay(command) => command.run().await,
            Command::Catch(command) => command.run().await,
            Command::Bind(command) => command.run().await,
            Command::Unbind(command) => command.run().await,
            Command::DeleteExchange(command) => command.run().await,
            Command::Serve(command) => command.run().await,
            Command::Freeze(command) => command.run().await,
            Command::Thaw(command) => command.run().await,
            Command::Journal(command) => command.run(),
            Command::Demo(command) => command.run(),
            #[cfg(unix)]
            Command::Lab(command) => command.run().await,
            Command::Man { folder } => write_man_pages(&folder),
            Command::Completions { shell } => print_completions(shell),
        }
    }
}

fn write_man_pages(folder: &Path) -> Result<Exit> {
    let failure = || {
        format!(
            "cannot write the man pages to {}",
            files::display_name(folder)
        )
    };
    std::fs::create_dir_all(folder).with_context(failure)?;
    clap_mangen::generate_to(Cli::command(), folder).with_context(failure)?;
    Ok(Exit::Success)
}

fn print_completions(shell: Shell) -> Result<Exit> {
    // clap_complete panics when it cannot write, as at a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "unrouted", &mut script);
    render::print(|out| out.write_all(&script))?;
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_examples_parse(command: &clap::Command) {
        let help = command.get_after_help().cloned().unwrap_or_default();
        let help = help.to_string();
        let is_example = |line: &&str| line.starts_with("  unrouted ");
        let examples: Vec<&str> = help.lines().filter(is_example).collect();
        assert!(!examples.is_empty(), "{command} has no example");
        for example in examples {
            let words = shell_words::split(example).unwrap();
            let before_redirection = words.into_iter().take_while(|word| word != ">");
            if let Err(error) = Cli::try_parse_from(before_redirection) {
                panic!("{example}: {error}");
            }
        }
        for subcommand in command.get_subcommands() {
            assert_examples_parse(subcommand);
        }
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        for command in Cli::command().get_subcommands() {
            assert_examples_parse(command);
        }
    }
}
