//! Runs `docs/tutorial.md` as a reader would.
//!
//! Each `sh` block must succeed, and print what the `text` block after it shows, or nothing if none follows. A last
//! line of `...` stands for the rest of the output. Nothing is tried twice, so the page itself must wait for each state
//! that it shows.

use std::{env, fs, path::Path, process::Command};

use muster_e2e::run;
use regex::Regex;

use crate::sandbox_command::Place;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tutorial.md");
/// What differs from run to run: a port, an age, and how far a failing Deployment has got.
const VARYING: &str = r"127\.0\.0\.1:[0-9]+| ([0-9]+[ms])+$|[0-9] of 4 replicas are updated";

struct Step<'a> {
    commands: &'a str,
    output: &'a str,
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step<'_>> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n') {
            Some(("sh", commands)) => steps.push(Step { commands, output: "" }),
            Some(("text", output)) if steps.last().is_some_and(|step| step.output.is_empty()) => {
                steps.last_mut().unwrap().output = output;
            }
            _ => panic!("expected an `sh` block, or one `text` block after it, but found:\n{block}"),
        }
    }
    steps
}

/// The lines without progress messages, the padding of columns, or anything that varies.
fn comparable(output: &str) -> Vec<String> {
    let varying = Regex::new(VARYING).unwrap();
    output
        .lines()
        .filter(|line| !line.starts_with("Waiting"))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .map(|line| varying.replace_all(&line, "*").into_owned())
        .collect()
}

/// A shell that has this build of muster, and can reach no cluster until the page points it at the sandbox.
fn shell(sandbox: &Path, script: &str) -> Command {
    let bin = Path::new(env!("CARGO_BIN_EXE_muster")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]);
    shell.env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap()));
    // kubectl refuses a folder as its kubeconfig. With an empty file, it would try localhost:8080.
    shell.env("KUBECONFIG", sandbox).env("MUSTER_SANDBOX_DIR", sandbox).env("NO_COLOR", "1");
    for variable in ["KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy"] {
        shell.env_remove(variable);
    }
    shell
}

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    let (page, place) = (fs::read_to_string(PAGE).unwrap(), Place::new());
    let steps = steps(&page);
    assert!(!steps.is_empty(), "the tutorial has no `sh` blocks");

    // Each block has a shell of its own, so the block that sets up the reader's shell is repeated before later ones.
    let mut setup = "";
    for Step { commands, output } in steps {
        let mut printed = comparable(&run(&mut shell(&place.dir, &format!("{setup}{commands}"))).success());
        let mut shown = comparable(output);
        if output.ends_with("\n...\n") {
            shown.pop();
            printed.truncate(shown.len());
        }
        assert_eq!(printed, shown, "what was printed (left) is not what the tutorial shows (right) for:\n{commands}");
        if commands.starts_with("eval ") {
            setup = commands;
        }
    }
    assert!(!place.dir.exists(), "the tutorial left its sandbox running");
}
