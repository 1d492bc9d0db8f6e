//! The commands and their flags as the parser has them, their examples, and their completion.

use std::collections::BTreeSet;
use std::ffi::OsString;

use clap::{ArgAction, Command};

use crate::command::{Outcome, Sandbox};

/// Every command that is not hidden, with the words that name it.
pub fn all() -> Vec<(String, Command)> {
    let mut root = sextant::internal::command();
    root.build();
    let (mut found, mut next) = (vec![("sextant".to_owned(), root)], 0);
    while let Some((words, command)) = found.get(next).cloned() {
        let shown = command.get_subcommands().filter(|below| !below.is_hide_set() && below.get_name() != "help");
        found.extend(shown.map(|below| (format!("{words} {}", below.get_name()), below.clone())));
        next += 1;
    }
    found
}

#[test]
fn the_flags_are_kept_and_each_has_help() {
    let mut lines = BTreeSet::new();
    for (words, command) in all() {
        assert!(command.get_about().is_some(), "`{words}` has no help");
        lines.insert(words.clone());
        let is_own = |flag: &&clap::Arg| words == "sextant" || !flag.is_global_set() && flag.get_id() != "help";
        for flag in command.get_arguments().filter(is_own) {
            let name =
                flag.get_long().map_or_else(|| format!("#{}", flag.get_index().unwrap()), |long| format!("--{long}"));
            assert!(flag.get_help().is_some(), "`{words} {name}` has no help");
            let mut form = format!("takes {}", flag.get_num_args().unwrap());
            form.extend(flag.is_required_set().then_some(", required"));
            form.extend(matches!(flag.get_action(), ArgAction::Append).then_some(", repeats"));
            form.extend(flag.is_global_set().then_some(", for every command"));
            let mut facts = vec![form];
            facts.extend(flag.get_short().map(|short| format!("is also -{short}")));
            facts.extend(flag.get_all_aliases().into_iter().flatten().map(|alias| format!("is also --{alias}")));
            if flag.get_action().takes_values() {
                facts.extend(flag.get_possible_values().iter().map(|value| format!("may be {}", value.get_name())));
                facts.extend(flag.get_default_values().iter().map(|value| format!("defaults to {value:?}")));
            }
            lines.extend(facts.iter().map(|fact| format!("{words} {name} {fact}")));
        }
    }
    super::assert_kept("commands.txt", &lines);
}

#[test]
fn each_help_ends_with_examples_that_parse() {
    let sandbox = Sandbox::new();
    for (words, _) in all() {
        let help = sandbox.run(&format!("{} --help", &words["sextant".len()..])).succeeded().stdout;
        let examples = help.rsplit_once("\nExample").map_or(Vec::new(), |(_, end)| end.lines().skip(1).collect());
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            assert!(example.contains(&words), "`{example}` is no example of `{words}`");
            let typed = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
            sextant::internal::check_usage(&Vec::from_iter(typed.map(OsString::from)))
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}

#[test]
fn each_shell_gets_the_commands_that_are_not_hidden() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = sandbox.run(&format!("completions {shell}")).succeeded().stdout;
        assert!(
            script.contains("transcribe") && script.contains("max-iter") && !script.contains("workloads"),
            "{shell}"
        );
        assert_eq!(sandbox.run(&format!("completions {shell} --json")).json()["script"], script);
    }
    sandbox.run("completions csh").failed(2, "bash, elvish");
}

#[test]
fn bash_completes_commands_flags_and_values() {
    if cfg!(windows) || std::process::Command::new("bash").arg("--version").output().is_err() {
        return sextant_testing::skip("bash");
    }
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.run("completions bash").succeeded().stdout);
    let press_tab = r#"source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _sextant "$1" "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("sextant cla", "classify"),
        ("sextant speech tr", "train transcribe"),
        ("sextant series train --hor", "--horizon"),
        ("sextant series train --device c", "cpu cuda"),
        ("sextant --precision b", "bf16"),
        ("sextant inspect lenet --stage p", "program plan"),
        ("sextant caffe dev", "device_query"),
        ("sextant classify lenet --labels fc", "fc.prototxt"),
    ] {
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", press_tab, "bash"]).args(typed.split(' ')).current_dir(sandbox.path(""));
        assert_eq!(Outcome::of(&mut bash).succeeded().stdout.trim(), offered, "{typed}");
    }
}
