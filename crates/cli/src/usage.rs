//! Wrong usage, which exits with status 2, and the checks on flags that several commands share.

use std::{
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

/// A mistake on the command line that the parser cannot see.
#[derive(Debug)]
pub struct WrongUsage(pub String);

impl fmt::Display for WrongUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

/// Parses the name of a namespace.
pub fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = is_label(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let rule = "a namespace is 1 to 63 lower-case letters, digits and '-', with a letter or digit at each end";
    valid.then(|| text.to_owned()).ok_or(rule)
}

/// Parses a label's value that is not empty.
pub fn label_value(text: &str) -> Result<String, &'static str> {
    let valid = is_label(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let rule = "a label's value is 1 to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    valid.then(|| text.to_owned()).ok_or(rule)
}

/// Whether Kubernetes takes it as an object's name, or as the prefix of a label. Unlike DNS, it limits no single part.
pub fn is_subdomain(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_edge) && part.ends_with(is_edge) && part.chars().all(|c| is_edge(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

/// Parses `NAME` or `KIND/NAME`. Returns whether it is a Placement rather than a ClusterPlacement, and its name.
pub fn placement(text: &str) -> Option<(bool, &str)> {
    let (kind, name) = text.split_once('/').unwrap_or(("placement", text));
    match kind.to_ascii_lowercase().trim_end_matches(".muster.dev").trim_end_matches('s') {
        "placement" => Some((true, name)),
        "clusterplacement" => Some((false, name)),
        _ => None,
    }
}

/// A path that is missing at start-up is most likely a typing mistake. What the files hold is for the members
/// controller to judge, so that one broken file stops no other member.
pub fn check_member_paths(members: &[OsString]) -> Result<()> {
    for value in members {
        // A file may be named after an EKS context, colons and all.
        if Path::new(value).exists() {
            continue;
        }
        let paths: Vec<PathBuf> = env::split_paths(value).filter(|path| !path.as_os_str().is_empty()).collect();
        if paths.is_empty() {
            bail!(WrongUsage("--members is empty; give a kubeconfig, or a folder of them".into()));
        }
        if let Some(missing) = paths.iter().find(|path| matches!(path.try_exists(), Ok(false))) {
            bail!("--members {}: no such file or folder; give a kubeconfig, or a folder of them", missing.display());
        }
    }
    Ok(())
}

fn is_label(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63 && text.starts_with(edge) && text.ends_with(edge) && text.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_follow_the_rules_of_kubernetes() {
        assert!(is_subdomain(&"a".repeat(253)) && !is_subdomain(&"a".repeat(254)) && !is_subdomain("a..b"));
        assert!(namespace("muster-system").is_ok() && label_value("Prod_1.a").is_ok());
        assert!(namespace("Prod").is_err() && namespace("a.b").is_err());
        for text in ["", "-a", "a-", "a b", "a,b=c", "é", &"a".repeat(64)] {
            assert!(namespace(text).is_err() && label_value(text).is_err(), "{text}");
        }
    }
}
