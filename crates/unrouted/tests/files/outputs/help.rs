//! `--help` of every command.

use crate::support::unrouted;

/// The commands that a help text lists.
fn commands_in(help: &str) -> Vec<&str> {
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let first_lines = listed.filter(|line| !line.starts_with("   "));
    first_lines
        .filter_map(|line| line.split_whitespace().next())
        .filter(|command| *command != "help")
        .collect()
}

fn pin(command: &str) -> usize {
    let help = unrouted(&format!("{command} --help")).run().exits(0).stdout;
    insta::assert_snapshot!(format!("unrouted{}", command.replace(' ', "-")), help);
    1 + commands_in(&help)
        .iter()
        .map(|below| pin(&format!("{command} {below}")))
        .sum::<usize>()
}

#[test]
fn the_help_of_every_command() {
    assert!(pin("") > 20, "the list of commands was not understood");
}
