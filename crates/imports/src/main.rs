//! Checks that imports go one way. Its tests check this workspace, and the program checks the checkout that it is given.

mod modules;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};

use self::modules::Imports;

/// Each crate's folder, and the crates that it may list in `[dependencies]`.
const MAY_IMPORT: &[(&str, &str)] = &[
    ("api", ""),
    ("plan", "api"),
    ("client", ""),
    ("runtime", "api client"),
    ("tunnel", "client runtime"),
    ("members", "api plan client runtime tunnel"),
    ("index", "api plan client runtime members"),
    ("apply", "api plan client"),
    ("inventory", "api plan"),
    ("controllers", "api plan client runtime members index apply inventory"),
    ("preview", "api plan client runtime members index apply"),
    ("proxy", "api client runtime inventory"),
    ("import", "api plan"),
    ("sandbox", ""),
    ("cli", "api plan client runtime tunnel members index apply inventory controllers preview proxy import sandbox"),
    ("bench", "client tunnel sandbox"),
    ("e2e", "sandbox"),
    ("fuzz", ""),
    ("imports", ""),
];

/// The modules of the `controllers` crate that must not import one another, even one way.
const CONTROLLERS: &[&str] = &["sync", "status", "rollout", "ingress_uid", "inventory", "cluster_profiles"];

fn main() -> Result<ExitCode> {
    let root = std::env::args().nth(1).unwrap_or_else(|| ".".into());
    let problems = check(Path::new(&root))?;
    problems.iter().for_each(|problem| println!("{problem}\n"));
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check(root: &Path) -> Result<Vec<String>> {
    let crates = fs::read_dir(root.join("crates")).with_context(|| format!("{} has no crates", root.display()))?;
    let mut folders = crates.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>>>()?;
    folders.extend(["bench", "e2e"].map(|name| root.join(name)));
    let mut problems = Vec::new();
    for folder in folders.iter().filter(|folder| folder.join("Cargo.toml").exists()) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        problems.extend(forbidden_crates(&name, &fs::read_to_string(folder.join("Cargo.toml"))?));
        let imports = modules::imports(&folder.join("src"))?;
        problems.extend(circles(&name, &imports));
        if name == "controllers" {
            problems.extend(between_controllers(&imports));
        }
    }
    Ok(problems)
}

fn forbidden_crates(name: &str, manifest: &str) -> Vec<String> {
    let Some((_, allowed)) = MAY_IMPORT.iter().find(|(folder, _)| *folder == name) else {
        return vec![format!("The crate {name} needs a row in MAY_IMPORT, in crates/imports/src/main.rs")];
    };
    let sections = manifest.split("\n[").filter(|section| section.split(['.', ']']).any(|key| key == "dependencies"));
    let lines = sections.flat_map(str::lines).map(|line| line.trim_start_matches("dependencies."));
    lines
        .filter_map(|line| line.strip_prefix("muster-")?.split(['.', ' ', '=', ']']).next())
        .filter(|imported| !allowed.split(' ').any(|allowed| allowed == *imported))
        .map(|imported| format!("The crate {name} may not import {imported}"))
        .collect()
}

/// Describes each set of files that all reach one another.
fn circles(name: &str, imports: &Imports) -> Vec<String> {
    let reach: BTreeMap<_, _> = imports.keys().map(|file| (file, reachable(imports, file))).collect();
    let leads_to = |from: &PathBuf, to: &PathBuf| reach.get(from).is_some_and(|reached| reached.contains(to));
    let circle_of = |file| Vec::from_iter(reach[file].iter().copied().filter(|other| leads_to(other, file)));
    let circles: BTreeSet<_> = imports.keys().map(circle_of).collect();
    let described = circles.iter().filter(|files| !files.is_empty()).map(|files| {
        let lines = describe(imports, |from, to| files.contains(&from) && files.contains(&to));
        format!("A circle of {} files in {name}:{lines}", files.len())
    });
    described.collect()
}

fn reachable<'a>(imports: &'a Imports, from: &'a PathBuf) -> BTreeSet<&'a PathBuf> {
    let (mut reached, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(file) = next.pop() {
        next.extend(imports.get(file).into_iter().flat_map(|to| to.keys()).filter(|to| reached.insert(*to)));
    }
    reached
}

fn between_controllers(imports: &Imports) -> Option<String> {
    let controller = |file: &PathBuf| CONTROLLERS.iter().find(|name| file.with_extension("").starts_with(name));
    let lines = describe(imports, |from, to| controller(from).zip(controller(to)).is_some_and(|(a, b)| a != b));
    (!lines.is_empty()).then(|| format!("One controller imports another:{lines}"))
}

fn describe(imports: &Imports, chosen: impl Fn(&PathBuf, &PathBuf) -> bool) -> String {
    let mut lines = String::new();
    for (from, imported) in imports {
        for (to, items) in imported.iter().filter(|(to, _)| chosen(from, to)) {
            let items = Vec::from_iter(items.iter().map(String::as_str)).join(", ");
            lines += &format!("\n  {} -> {}: {items}", from.display(), to.display());
        }
    }
    lines
}
