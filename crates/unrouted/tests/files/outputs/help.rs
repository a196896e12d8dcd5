//! The help, the man pages and the completions of every command.

use crate::support::{Scratch, unrouted};

/// The commands that a help text lists, without `help` itself.
fn commands_in(help: &str) -> Vec<String> {
    let Some((_, after_heading)) = help.split_once("\nCommands:\n") else {
        return Vec::new();
    };
    let mut commands = Vec::new();
    for line in after_heading.lines().take_while(|line| !line.is_empty()) {
        // A command is indented by two spaces, and the later lines of its description by more.
        let continues_a_description = line.starts_with("   ");
        let first_word = line.split_whitespace().next().unwrap();
        if !continues_a_description && first_word != "help" {
            commands.push(first_word.to_owned());
        }
    }
    commands
}

fn help_of(command: &str) -> String {
    unrouted(&format!("{command} --help")).run().exits(0).stdout
}

/// The program itself, as an empty string, and then each command and subcommand after a space.
fn all_commands() -> Vec<String> {
    let mut found = Vec::new();
    let mut waiting = vec![String::new()];
    while let Some(command) = waiting.pop() {
        for subcommand in commands_in(&help_of(&command)) {
            waiting.push(format!("{command} {subcommand}"));
        }
        found.push(command);
    }
    assert!(found.len() > 20, "the list of commands was not understood");
    found
}

/// The name of a command's man page and of the reviewed copy of its help, such as
/// `unrouted-lab-up`.
fn page_name(command: &str) -> String {
    format!("unrouted{}", command.replace(' ', "-"))
}

#[test]
fn the_help_of_every_command() {
    for command in all_commands() {
        insta::assert_snapshot!(page_name(&command), help_of(&command));
    }
}

/// The man pages are made from the help, so one example shows their form.
#[test]
fn every_command_has_a_man_page() {
    let scratch = Scratch::new();
    unrouted("man").args([scratch.path("")]).run().exits(0);
    let read_page = |name: &str| std::fs::read_to_string(scratch.path(&format!("{name}.1")));
    for command in all_commands() {
        assert!(read_page(&page_name(&command)).is_ok(), "{command}");
    }
    insta::assert_snapshot!("man-page", read_page("unrouted-demo").unwrap());
}

#[test]
fn the_completions_of_each_shell_name_every_command() {
    let commands = commands_in(&help_of(""));
    for shell in ["bash", "zsh", "fish"] {
        let script = unrouted("completions").args([shell]).run().exits(0).stdout;
        for command in &commands {
            assert!(script.contains(command), "{shell} lacks {command}");
        }
    }
}
