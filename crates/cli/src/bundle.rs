//! `muster bundle`: wraps manifests in a Bundle or ClusterBundle, and prints it. It talks to no cluster.

mod hooks;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use muster_plan::{
    bundle::{Refusal, is_built_in_namespaced, unpack},
    json::{cut, items, text},
    order::position::Position,
};
use serde_json::{Value, json};

use crate::{
    manifests::{
        Files, Manifest,
        built_in::{self, Unchecked},
        is_stdin, title,
    },
    output::{self, Format, count, first_few, safe, say},
    usage,
};

/// etcd takes 1536 KiB by default. The rest is for the status and the API server's bookkeeping.
const MAX_STORED: usize = 1500 << 10;

/// Client-side `kubectl apply` keeps the whole object in an annotation, and all annotations may hold 256 KiB.
const MAX_ANNOTATED: usize = 255 << 10;

/// Files with more than this, comments and indentation aside, are refused unparsed. It leaves room for what is left out.
const MAX_WRITTEN: usize = 4 * MAX_STORED;

/// How many objects one message names.
const NAMED: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// The Bundle's name [default: that of the first file; for standard input, the Helm release or the first object]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// The Bundle's namespace [default: the one that the manifests name]. With --cluster, that of manifests without one
    #[arg(short, long, value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Make a ClusterBundle, which may hold cluster-scoped objects and several namespaces
    #[arg(long)]
    cluster: bool,
    /// How to print it
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn run(args: &Args) -> Result<()> {
    let (mut warnings, mut written) = (Vec::new(), 0);
    let bundle = wrap(args, args.files.read_if(|text| check_written(text, &mut written))?, &mut warnings)?;
    warnings.iter().for_each(|warning| output::warn(safe(warning)));
    say(args.output.render_manifest(&bundle)?)
}

fn wrap(args: &Args, mut manifests: Vec<Manifest>, warnings: &mut Vec<String>) -> Result<Value> {
    let mut seen = HashSet::new();
    manifests.retain(|manifest| seen.insert(manifest.object.to_string()));
    let mut warn = |manifests: &[Manifest], concerns: fn(&Value) -> bool, words: &str| {
        let objects: Vec<_> = manifests.iter().map(|it| &it.object).filter(|it| concerns(it)).map(title).collect();
        warnings.extend((!objects.is_empty()).then(|| format!("{}: {words}", first_few(&objects, NAMED).join(", "))));
    };
    warn(
        &manifests,
        hooks::is_left_out,
        "left out, since muster has no hooks for tests, rollbacks, failures or deletions",
    );
    manifests.retain(|manifest| !hooks::is_left_out(&manifest.object));
    ensure!(!manifests.is_empty(), "the files hold only hooks for tests, rollbacks, failures and deletions");
    warn(
        &manifests,
        hooks::runs_otherwise,
        "it will run for every revision, the first included, and at the same point each time; check its muster.dev/hook",
    );
    warn(
        &manifests,
        hooks::runs_once,
        "it will run only once; only a Job before or after the rest runs for each revision",
    );
    warn(&manifests, is_secret, "whoever may read the Bundle can read a Secret in it; consider applying Secrets apart");
    warn(
        &manifests,
        has_allocations,
        "exported from a cluster; remove the addresses, ports or volume that it was given",
    );

    if manifests.iter().any(|it| hooks::is_from_chart(&it.object)) {
        let words = "a chart is rendered once for the whole fleet, so every member gets the same result of lookup, \
                     .Capabilities and random values";
        warnings.push(words.into());
    }
    built_in::check(&manifests, Unchecked::All)?;
    for Manifest { place, object } in &mut manifests {
        hooks::translate(object);
        if let Position::Invalid(mistake) = Position::read(object) {
            bail!(safe(&format!("{place}: {}: {mistake}", title(object))));
        }
    }
    let name = args.name.clone().unwrap_or_else(|| default_name(args, &manifests));
    let namespace = if args.cluster { None } else { args.namespace.clone().or_else(|| first_namespace(&manifests)) };
    let kind = if args.cluster { "ClusterBundle" } else { "Bundle" };
    let contents = contents(args, namespace.as_deref(), &manifests)?;
    let mut bundle = json!({"apiVersion": "muster.dev/v1alpha1", "kind": kind, "metadata": {"name": name}});
    if let Some(namespace) = namespace {
        bundle["metadata"]["namespace"] = namespace.into();
    }
    bundle["spec"]["manifests"] = contents.into();
    check_size(&bundle, warnings)?;
    Ok(bundle)
}

/// The objects as the Bundle is to hold them, unless muster would refuse one.
fn contents(args: &Args, namespace: Option<&str>, manifests: &[Manifest]) -> Result<Vec<Value>> {
    let mut objects: Vec<_> = manifests.iter().map(|manifest| manifest.object.clone()).collect();
    if let Some(namespace) = args.namespace.as_deref().filter(|_| args.cluster) {
        for object in objects.iter_mut().filter(|object| text(&object["metadata"]["namespace"]).is_empty()) {
            object["metadata"]["namespace"] = namespace.into();
        }
    }
    // Only a cluster knows the scope of a custom kind whose CRD is elsewhere, so the manifests are taken at their word.
    let is_namespaced = |group: &str, kind: &str| {
        let mut own = objects.iter().filter(|object| object["kind"] == kind);
        let presumed = || !args.cluster || own.any(|object| !text(&object["metadata"]["namespace"]).is_empty());
        Some(is_built_in_namespaced(group, kind).unwrap_or_else(presumed))
    };
    let (mut held, mut refusals) = (Vec::new(), Vec::new());
    for item in unpack((!args.cluster).then(|| namespace.unwrap_or_default()), &objects, is_namespaced) {
        let Manifest { place, object } = &manifests[item.index];
        match item.manifest {
            Ok(mut manifest) => {
                // Without one, the Bundle can be applied to any namespace.
                if !args.cluster {
                    cut(&mut manifest, "/metadata/namespace");
                }
                held.push(manifest);
            }
            Err(refusal) => refusals.push(safe(&format!("{place}: {}: {refusal}{}", title(object), remedy(&refusal)))),
        }
    }
    if !refusals.is_empty() {
        let some = first_few(&refusals, NAMED).join("\n  ");
        bail!("{} cannot be bundled:\n  {some}", count(refusals.len(), "object", "objects"));
    }
    Ok(held)
}

fn remedy(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::ClusterScoped | Refusal::ForeignNamespace => "; pass --cluster",
        Refusal::NoNamespace => "; pass -n",
        _ => "",
    }
}

/// `written` adds up over the files.
fn check_written(text: &str, written: &mut usize) -> Result<()> {
    *written += text.lines().map(str::trim).filter(|line| !line.starts_with('#')).map(str::len).sum::<usize>();
    ensure!(
        *written <= MAX_WRITTEN,
        "the manifests have over {} KiB, and the API stores at most {} KiB in a Bundle; split them over several Bundles",
        *written >> 10,
        MAX_STORED >> 10
    );
    Ok(())
}

fn check_size(bundle: &Value, warnings: &mut Vec<String>) -> Result<()> {
    let size = stored_size(bundle);
    let kib = |bytes: usize| bytes.div_ceil(1024);
    if size > MAX_STORED {
        let mut objects: Vec<_> = items(&bundle["spec"]["manifests"]).iter().collect();
        objects.sort_by_cached_key(|object| std::cmp::Reverse(stored_size(object)));
        let largest = objects.iter().take(3).map(|it| format!("{} ({} KiB)", title(it), kib(stored_size(it))));
        bail!(
            "the Bundle would be {} KiB, and the API stores at most {} KiB; split the manifests over several Bundles. \
             The largest: {}",
            kib(size),
            kib(MAX_STORED),
            safe(&largest.collect::<Vec<_>>().join(", ")),
        );
    }
    if size > MAX_ANNOTATED {
        let advice = "too large for plain `kubectl apply`; use `kubectl apply --server-side`";
        warnings.push(format!("at {} KiB the Bundle is {advice}", kib(size)));
    }
    Ok(())
}

/// Go writes each of these characters as a six-byte escape.
fn stored_size(object: &Value) -> usize {
    let width = |c: char| if matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') { 6 } else { c.len_utf8() };
    object.to_string().chars().map(width).sum()
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

fn has_allocations(object: &Value) -> bool {
    let is_given = |field: &str| !matches!(text(&object["spec"][field]), "" | "None");
    object["metadata"]["uid"].is_string() && (is_given("clusterIP") || is_given("volumeName"))
}

fn first_namespace(manifests: &[Manifest]) -> Option<String> {
    let mut named = manifests.iter().map(|manifest| text(&manifest.object["metadata"]["namespace"]));
    named.find(|namespace| !namespace.is_empty()).map(str::to_owned)
}

fn default_name(args: &Args, manifests: &[Manifest]) -> String {
    let file = args.files.paths.first().filter(|path| !is_stdin(path) && !path.starts_with("/dev"));
    let file = file.and_then(|path| std::path::absolute(path).ok());
    let stem = file.as_deref().and_then(|path| path.file_stem()?.to_str());
    let metadata = || manifests.iter().map(|manifest| &manifest.object["metadata"]);
    let release = metadata().find_map(|metadata| metadata["labels"]["app.kubernetes.io/instance"].as_str());
    let sources = stem.into_iter().chain(release).chain(metadata().map(|metadata| text(&metadata["name"])));
    let mut names = sources.map(|source| {
        let words = source.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
    });
    names.find(|made| name(made).is_ok()).unwrap_or_else(|| "bundle".into())
}

fn name(text: &str) -> Result<String, &'static str> {
    let rule = "a name is lower-case letters, digits, '-' and '.', with a letter or digit at each end";
    usage::is_subdomain(text).then(|| text.to_owned()).ok_or(rule)
}
