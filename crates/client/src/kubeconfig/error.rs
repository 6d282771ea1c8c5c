//! What can be wrong with a kubeconfig. Names and paths are quoted, other content never.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use crate::text::printable;

/// A fault, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeconfigError {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
    pub fault: Fault,
}

/// What is wrong with a kubeconfig.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("no kubeconfig was found; pass --kubeconfig, set KUBECONFIG, or create ~/.kube/config")]
    NoKubeconfig,
    #[error("KUBECONFIG is not set, and this pod's service account cannot be read; mount it, or pass --kubeconfig")]
    NoServiceAccount,
    #[error("cannot be read: {}", describe(*.0))]
    Unreadable(io::ErrorKind),
    #[error("is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("line {line}: {problem}")]
    Syntax { line: u64, problem: &'static str },
    #[error("has no contexts; check that it is a kubeconfig")]
    NoContexts,
    #[error("holds no kubeconfig files")]
    EmptyFolder,
    #[error("has several contexts and no current-context; choose one of {known}")]
    NoCurrentContext { known: String },
    #[error("there is no such context; choose one of {known}")]
    UnknownContext { known: String },
    #[error("its {section} {name} is not defined; the {section}s with a name are: {known}")]
    Undefined { section: &'static str, name: String, known: String },
    #[error("line {line}: the {section} {name} is defined a second time, differently; rename one")]
    Ambiguous { line: u64, section: &'static str, name: String },
    #[error("`{field}` {problem}")]
    Field { field: &'static str, problem: &'static str },
    #[error("line {line}: in this entry, `{field}` must be {expected}")]
    Shape { line: u64, field: String, expected: &'static str },
    #[error("`{field}` names {}, which {fault}", shown(path))]
    Referenced { field: &'static str, path: PathBuf, fault: Box<Fault> },
    #[error("`{field}` is not accepted in a Secret; {remedy}")]
    Refused { field: String, remedy: &'static str },
    #[error("`exec` names the plugin {0}, which is not allowed; use a token, or run with --allow-exec-plugin")]
    PluginNotAllowed(String),
    #[error("`exec.args` is not accepted in a Secret: {0}")]
    PluginArguments(String),
    #[error(
        "is left out, because the context {} in {} is also the member \"{member}\"; rename one of them",
        quoted(kept_context),
        shown(kept_file)
    )]
    NameTaken { member: String, kept_context: String, kept_file: PathBuf },
}

/// A name in quotes, so that a stray space in it shows.
pub(super) fn quoted(name: &str) -> String {
    printable(&format!("\"{name}\""), 200)
}

/// The first few of `names`.
pub(super) fn listed<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let mut shown: Vec<_> = names.by_ref().take(10).map(|name| quoted(name)).collect();
    shown.extend(names.next().map(|_| "…".to_owned()));
    if shown.is_empty() { "none".to_owned() } else { shown.join(", ") }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy(), 1000)
}

fn describe(kind: io::ErrorKind) -> String {
    match kind {
        io::ErrorKind::NotFound => "no such file".to_owned(),
        io::ErrorKind::IsADirectory => "it is a folder".to_owned(),
        io::ErrorKind::Unsupported => "it is not a regular file".to_owned(),
        other => other.to_string(),
    }
}

impl Fault {
    pub(super) fn at(self, file: Option<&Path>, context: Option<&str>) -> KubeconfigError {
        KubeconfigError { file: file.map(Path::to_owned), context: context.map(str::to_owned), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.kind())
    }
}

impl fmt::Display for KubeconfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if matches!(self.fault, Fault::NoKubeconfig | Fault::NoServiceAccount) {
            return self.fault.fmt(f);
        }
        f.write_str("kubeconfig")?;
        if let Some(file) = &self.file {
            write!(f, " {}", shown(file))?;
        }
        if let Some(context) = &self.context {
            write!(f, ", context {}", quoted(context))?;
        }
        write!(f, ": {}", self.fault)
    }
}

impl std::error::Error for KubeconfigError {}
