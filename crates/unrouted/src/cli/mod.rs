//! One command a file.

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
mod message;
mod paths;
mod probe;
mod publish;
mod repair;
mod sample;
mod serve;
mod snapshot;
mod verdict;
mod watch;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::Exit;
use crate::render;

/// RabbitMQ accepted your message, so why did no queue get it?
#[derive(Parser)]
#[command(
    name = "unrouted",
    version,
    max_term_width = 120,
    after_help = "\
Exit codes: 0 all is well; 1 a fault; 2 could not run; 3 no fault found, but not everything was read or decided;
4 refused by a guard.

Start with `unrouted demo`, which needs no broker."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Explain(explain::Explain),
    Diff(diff::Diff),
    Probe(probe::Probe),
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
    Bind(change::Bind),
    Unbind(change::Unbind),
    DeleteExchange(change::DeleteExchange),
    Freeze(freeze::Freeze),
    Thaw(freeze::Thaw),
    Journal(journal::ShowJournal),
    Demo(demo::Demo),
    #[cfg(unix)]
    Lab(lab::Lab),
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  unrouted completions bash > ~/.local/share/bash-completion/completions/unrouted"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command into a folder
    #[command(after_help = "Example:\n  unrouted man ~/.local/share/man/man1")]
    Man {
        folder: std::path::PathBuf,
    },
}

impl Cli {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self.command {
            Command::Check(command) => command.run().await,
            Command::Explain(command) => command.run().await,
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
            Command::Man { folder } => {
                let written = std::fs::create_dir_all(&folder)
                    .and_then(|()| clap_mangen::generate_to(Self::command(), &folder));
                written
                    .map(|()| Exit::Well)
                    .with_context(|| format!("cannot write to {}", crate::files::shown(&folder)))
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "unrouted", &mut script);
                render::print(|out| out.write_all(&script))?;
                Ok(Exit::Well)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn examples_parse(command: &clap::Command) {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let examples: Vec<&str> = help
            .lines()
            .filter(|line| line.starts_with("  unrouted "))
            .collect();
        assert!(!examples.is_empty(), "{command} has no example");
        for example in examples {
            let words = shell_words::split(example)
                .unwrap()
                .into_iter()
                .take_while(|word| word != ">");
            assert_eq!(
                Cli::try_parse_from(words)
                    .err()
                    .map(|error| error.to_string()),
                None,
                "{example}"
            );
        }
        command.get_subcommands().for_each(examples_parse);
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        Cli::command().get_subcommands().for_each(examples_parse);
    }
}
