//! The `unrouted` command line: thin commands over `unrouted-core` and `unrouted-broker`.

mod access;
mod baseline;
mod batch;
mod checking;
mod cli;
mod clock;
mod config;
mod console;
mod direct_reply;
mod error_advice;
mod error_text;
mod exit;
mod files;
mod fleet;
mod header;
mod ignore_entry;
mod logging;
mod passwords;
mod refusal_advice;
mod render;
mod signals;
mod source;
mod timeline;
mod unrouted_message;
mod watch;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = match cli::Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::report_usage(&error).into(),
    };
    match cli.run().await {
        Ok(exit) => exit.into(),
        Err(error) => exit::report(&error).into(),
    }
}
