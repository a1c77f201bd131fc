//! `completions` and `man`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::Scratch;

/// Calls the function that the script registers, as bash does for a tab after the given words.
const PRESS_TAB: &str = r#"
    source ./script
    [[ $(complete -p auxtrace) =~ -F\ ([^ ]+) ]]
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    "${BASH_REMATCH[1]}" auxtrace "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
    echo -n "${COMPREPLY[*]}"
"#;

#[test]
fn bash_completes_commands_options_and_values() {
    let scratch = Scratch::new();
    scratch.write("script", scratch.run("completions bash").out);
    for (typed, offered) in [
        ("sti", "stitch"),
        ("vm", "vm-time"),
        ("stats --dig", "--digest"),
        ("vm-time --in-p", "--in-place"),
        ("export --format flam", "flamegraph"),
        ("dump --dig", ""),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", PRESS_TAB, "bash", "auxtrace"]).args(typed.split(' '));
        let output = bash.current_dir(scratch.path("")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), offered, "{typed}: {output:?}");
        assert!(output.status.success() && output.stderr.is_empty(), "{typed}: {output:?}");
    }
}

#[test]
fn other_shells_get_their_own_script_or_the_list_of_shells() {
    let scratch = Scratch::new();
    assert!(scratch.run("completions zsh").out.starts_with("#compdef auxtrace\n"));
    assert!(scratch.run("completions fish").out.contains("\ncomplete -c auxtrace "));
    scratch.run("completions csh").assert_fails(2, "bash, elvish, fish, powershell, zsh");
}

/// Writes the pages into `man/man1`, and gives the commands that `--help` lists.
fn write_pages(scratch: &Scratch) -> Vec<String> {
    let run = scratch.run("man -o man/man1");
    assert_eq!((run.status, &*run.out, &*run.err), (Some(0), "", ""));
    let help = scratch.run("--help").out;
    let list = help.split("\n\n").find_map(|part| part.strip_prefix("Commands:\n")).unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|&name| !name.is_empty() && name != "help").map(String::from).collect()
}

#[test]
fn each_command_has_a_page_that_the_first_refers_to() {
    let scratch = Scratch::new();
    let commands = write_pages(&scratch);
    let files = fs::read_dir(scratch.path("man/man1")).unwrap();
    let files: BTreeSet<_> =
        files.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    let pages = commands.iter().map(|command| format!("auxtrace-{command}.1"));
    assert_eq!(files, pages.chain(["auxtrace.1".into()]).collect());

    let first = scratch.run("man").out;
    assert_eq!(first, fs::read_to_string(scratch.path("man/man1/auxtrace.1")).unwrap());
    for command in commands {
        assert!(first.replace("\\-", "-").contains(&format!("auxtrace-{command}(1)")), "{command}");
    }
    scratch.run("man -o man/man1/auxtrace.1").assert_fails(1, "cannot create man/man1/auxtrace.1");
}

#[test]
#[ignore = "needs man"]
fn man_shows_every_option_without_a_warning() {
    let scratch = Scratch::new();
    let commands = write_pages(&scratch);
    for command in commands.iter().map(String::as_str).chain([""]) {
        let name = format!("auxtrace-{command}");
        let mut man = Command::new("man");
        man.args(["--warnings", "--no-hyphenation", "--no-justification"]);
        man.env("MANPATH", scratch.path("man"));
        man.arg(name.trim_end_matches('-')).env("LC_ALL", "C").env("MANWIDTH", "100");
        let output = man.output().unwrap();
        let warnings = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && warnings.is_empty(), "{name}: {warnings}");

        let page = String::from_utf8(output.stdout).unwrap();
        assert!(page.contains(&format!("auxtrace {command}")), "{page}");
        let help = scratch.run(&format!("{command} --help")).out;
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let words = options.flat_map(|line| line.split([' ', ',', '[', '=']));
        for option in words.filter(|word| word.starts_with("--")) {
            assert!(page.contains(option), "{name} lacks {option}");
        }
    }
}
