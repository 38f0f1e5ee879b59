//! Holds the command line stable: `tests/fixtures/formats/flags.txt` may gain lines but never lose
//! one.

use std::collections::BTreeSet;
use std::fs;

use clap::{Arg, Command, CommandFactory};

/// One line for each spelling of each argument, each value that it lists, and its default.
fn promises(command: &Command, path: &str) -> Vec<String> {
    let path = format!("{path} {}", command.get_name());
    let own = command.get_arguments().flat_map(|argument| {
        let name = argument
            .get_long()
            .map_or_else(|| format!("<{}>", argument.get_id()), |long| format!("--{long}"));
        let lines = details(argument).into_iter().map(|detail| format!("{path} {name} {detail}"));
        lines.map(|line| line.trim().to_owned()).collect::<Vec<_>>()
    });
    own.chain(command.get_subcommands().flat_map(|inner| promises(inner, &path))).collect()
}

fn details(argument: &Arg) -> Vec<String> {
    let mut details = vec![format!("{:?}", argument.get_action()).to_lowercase()];
    details.extend(argument.is_required_set().then(|| "required".to_owned()));
    details.extend(argument.get_short().map(|short| format!("alias -{short}")));
    details.extend(
        argument.get_all_aliases().into_iter().flatten().map(|long| format!("alias --{long}")),
    );
    details.extend(argument.get_env().map(|name| format!("variable {}", name.display())));
    details.extend(
        argument.get_default_values().iter().map(|value| format!("default {}", value.display())),
    );
    for value in
        argument.get_possible_values().iter().filter(|_| argument.get_action().takes_values())
    {
        details.extend(value.get_name_and_aliases().map(|name| format!("takes {name}")));
    }
    details
}

#[test]
fn the_command_line_is_as_pinned() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/formats/flags.txt");
    let pinned = BTreeSet::from_iter(fs::read_to_string(file).unwrap().lines().map(str::to_owned));
    let found = BTreeSet::from_iter(promises(&crate::Cli::command(), ""));
    let only = |these: &BTreeSet<String>, those| {
        Vec::from_iter(these.difference(those).cloned()).join("\n")
    };
    let (lost, new) = (only(&pinned, &found), only(&found, &pinned));
    assert!(lost.is_empty(), "users' scripts rely on these:\n{lost}");
    assert!(new.is_empty(), "add these to {file}:\n{new}");
}
