//! Parses a kubeconfig into named entries. What is inside an entry is checked only when a context needs it, so that
//! one broken entry does not spoil the others. kube's `Kubeconfig` would refuse the whole file instead, and its merge
//! forgets which file an entry came from.

use std::{
    borrow::Cow,
    collections::HashMap,
    path::{Path, PathBuf},
};

use kube::config::Context;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    Fault, KubeconfigError,
    entry::Entry,
    error::{listed, quoted},
};

/// The most bytes that a kubeconfig may have.
pub(super) const MAX_KUBECONFIG: usize = 8 << 20;
const MAX_DEPTH: usize = 32;
const OVER_BUDGET: &str = "this nests deeper than 32 levels, or has too many values or aliases";

/// One YAML document of a kubeconfig.
pub(super) struct Document {
    pub file: Option<PathBuf>,
    pub current_context: Option<String>,
    pub contexts: Section,
    pub clusters: Section,
    pub users: Section,
}

#[derive(Default)]
pub(super) struct Section {
    /// In the order written.
    pub names: Vec<String>,
    /// The lines of entries that have no usable name.
    pub nameless: Vec<u64>,
    entries: HashMap<String, Result<Entry, Fault>>,
}

/// A context, with the entries that it refers to and the documents that they are in.
pub(super) struct Resolved<'a> {
    pub namespace: Option<String>,
    pub cluster: (&'a Entry, &'a Document),
    pub user: Option<(&'a Entry, &'a Document)>,
}

#[derive(Deserialize)]
struct Written {
    #[serde(rename = "current-context")]
    current_context: Option<String>,
    contexts: Option<Vec<Spanned<Value>>>,
    clusters: Option<Vec<Spanned<Value>>>,
    users: Option<Vec<Spanned<Value>>>,
}

pub(super) fn parse(bytes: &[u8], file: Option<&Path>) -> Result<Vec<Document>, Fault> {
    if bytes.len() > MAX_KUBECONFIG {
        return Err(Fault::TooLarge(MAX_KUBECONFIG));
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH },
    };
    let written: Vec<Option<Written>> =
        serde_saphyr::from_multiple_with_options(&text(bytes)?, options).map_err(|error| syntax_fault(&error))?;
    let documents = written.into_iter().flatten().map(|written| Document {
        file: file.map(Path::to_owned),
        current_context: written.current_context.filter(|name| !name.is_empty()),
        contexts: Section::new("context", written.contexts),
        clusters: Section::new("cluster", written.clusters),
        users: Section::new("user", written.users),
    });
    Ok(documents.collect())
}

/// Decodes UTF-8, or the UTF-16 that PowerShell's `>` writes.
pub(super) fn text(bytes: &[u8]) -> Result<Cow<'_, str>, Fault> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = 1 + text.chars().take_while(|c| *c != '\u{fffd}').filter(|c| *c == '\n').count() as u64;
        return Err(Fault::Syntax { line, problem: "this is not UTF-8 text; save the file as UTF-8" });
    }
    Ok(text)
}

/// The parser's own messages quote the text around a fault, which may be a token.
fn syntax_fault(error: &serde_saphyr::Error) -> Fault {
    use serde_saphyr::Error::*;
    let line = error.location().map_or(1, |location| location.line().max(1));
    let problem = match error.without_snippet() {
        DuplicateMappingKey { .. } => "a key appears twice; to join kubeconfigs, put a `---` line between them",
        Budget { .. } | AliasError { .. } | AliasReplayLimitExceeded { .. } => OVER_BUDGET,
        ExternalMessage { msg, .. } if msg.contains("recursion limit") => OVER_BUDGET,
        Unexpected { .. } | SerdeInvalidType { .. } => {
            "this is not a kubeconfig, which is a mapping with lists of clusters, users and contexts"
        }
        _ => "this is not valid YAML; check the indentation (no tabs) and the quotes",
    };
    Fault::Syntax { line, problem }
}

impl Section {
    fn new(section: &'static str, written: Option<Vec<Spanned<Value>>>) -> Self {
        let mut read = Self::default();
        for Spanned { mut value, referenced, .. } in written.unwrap_or_default() {
            let line = referenced.line();
            let Some(name) = value.get("name").and_then(Value::as_str).filter(|name| !name.is_empty()) else {
                read.nameless.push(line);
                continue;
            };
            let name = name.to_owned();
            let body = value.get_mut(section).map(Value::take).unwrap_or_default();
            match read.entries.get_mut(&name) {
                None => {
                    read.names.push(name.clone());
                    read.entries.insert(name, Ok(Entry { line, body }));
                }
                Some(Ok(first)) if first.body == body => {}
                Some(first) => *first = Err(Fault::Ambiguous { line, section, name: quoted(&name) }),
            }
        }
        read
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().flatten()
    }
}

pub(super) fn nameless(line: u64) -> Fault {
    Fault::Shape { line, field: "name".into(), expected: "given, and in quotes if it looks like a number" }
}

impl Document {
    pub fn fault(&self, fault: Fault, context: &str) -> KubeconfigError {
        fault.at(self.file.as_deref(), Some(context))
    }
}

/// The context to use: the one `asked` for, else the current one, else the only one.
pub(super) fn choose<'a>(documents: &'a [Document], asked: Option<&'a str>) -> Result<&'a str, KubeconfigError> {
    let file = documents.first().and_then(|document| document.file.as_deref());
    let names: Vec<_> = documents.iter().flat_map(|document| &document.contexts.names).collect();
    let known = || listed(names.iter().copied());
    let current = || documents.iter().find_map(|document| document.current_context.as_deref());
    match (asked.filter(|name| !name.is_empty()).or_else(current), names.as_slice()) {
        (_, []) => {
            let unnamed = documents.first().and_then(|document| document.contexts.nameless.first());
            Err(unnamed.map_or(Fault::NoContexts, |line| nameless(*line)).at(file, None))
        }
        (Some(name), _) if names.iter().any(|known| *known == name) => Ok(name),
        (Some(name), _) => Err(Fault::UnknownContext { known: known() }.at(file, Some(name))),
        (None, [only]) => Ok(only),
        (None, _) => Err(Fault::NoCurrentContext { known: known() }.at(file, None)),
    }
}

/// `documents`, with those that define `context` first, so that it takes its cluster and user from beside it.
pub(super) fn own_first<'a>(documents: &'a [Document], context: &str) -> Vec<&'a Document> {
    let mut order = Vec::from_iter(documents);
    order.sort_by_key(|document| !document.contexts.entries.contains_key(context));
    order
}

/// Looks up a context and what it refers to. The first of `documents` that defines a name wins.
pub(super) fn resolve<'a>(documents: &[&'a Document], context: &str) -> Result<Resolved<'a>, KubeconfigError> {
    let find =
        |section: &'static str, of: fn(&Document) -> &Section, name: &str, home: Option<&Document>| match documents
            .iter()
            .find_map(|&document| Some((of(document).entries.get(name)?, document)))
        {
            Some((Ok(entry), document)) => Ok((entry, document)),
            Some((Err(fault), document)) => Err(document.fault(fault.clone(), context)),
            None => {
                let file = home.and_then(|home| home.file.as_deref());
                let known = listed(home.iter().flat_map(|home| &of(home).names));
                Err(Fault::Undefined { section, name: quoted(name), known }.at(file, Some(context)))
            }
        };
    let (entry, home) = find("context", |document| &document.contexts, context, None)?;
    let Context { cluster, user, namespace, .. } = entry.context().map_err(|fault| home.fault(fault, context))?;
    Ok(Resolved {
        namespace,
        cluster: find("cluster", |document| &document.clusters, &cluster, Some(home))?,
        user: user.map(|user| find("user", |document| &document.users, &user, Some(home))).transpose()?,
    })
}
