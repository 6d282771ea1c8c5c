//! `muster import`: prints the manifests that take over from Karmada or KubeFed. It writes nowhere.

mod verify;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, Result, ensure};
use muster_api::{GroupKind, InstallationSpec};
use muster_client::{discovery::Served, resource::ApiResource};
use muster_import::{System, Translation};
use muster_index::kind_of;
use muster_plan::json::{put, text};
use serde_json::Value;

use crate::{
    host::{Host, HostFlags},
    manifests::Files,
    output::{Format, count, note, safe, write_raw},
    usage::{self, WrongUsage},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum From {
    Karmada,
    Kubefed,
}

#[derive(clap::Args)]
#[command(override_usage = "muster import <SYSTEM> [OPTIONS] <--from <KUBECONFIG>|-f <FILE>...>")]
pub struct Args {
    /// The system to take over from
    system: From,
    /// A kubeconfig for its control plane; --context picks a context in it
    #[arg(long, value_name = "KUBECONFIG", required_unless_present = "paths", conflicts_with = "paths")]
    from: Option<PathBuf>,
    /// A YAML or JSON file of its exported objects, a folder of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long, conflicts_with = "from")]
    recursive: bool,
    /// Only this namespace, with the members and the cluster-wide policies that concern it [default: all]
    #[arg(short, long, value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Succeed although something is left out for want of an equivalent
    #[arg(long)]
    skip_untranslated: bool,
    /// Print Secrets and the members' credentials too
    #[arg(long)]
    with_secrets: bool,
    /// muster's own namespace in its host, for the members' credentials [default: muster-system]
    #[arg(long, value_name = "NAME", value_parser = usage::namespace, requires = "with_secrets")]
    muster_namespace: Option<String>,
    /// Fail if taking over would restart a pod, move a replica, or add, change or leave behind a copy
    #[arg(long)]
    verify: bool,
    /// Let --verify accept added copies that run no pod
    #[arg(long, requires = "verify")]
    allow_idle_copies: bool,
    /// Kubeconfigs for --verify, with a context named after each member [default: the old system's credentials]
    #[arg(long, value_name = "PATH", requires = "verify")]
    members: Vec<OsString>,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    ensure!(
        host_flags.kubeconfig.is_none(),
        WrongUsage("import does not read muster's host; name the old control plane with --from".into())
    );
    let system = if matches!(args.system, From::Karmada) { System::Karmada } else { System::KubeFed };
    let objects = match &args.from {
        Some(file) => {
            let old = HostFlags { kubeconfig: Some(file.clone()), context: host_flags.context.clone() };
            read(&old.connect().await.context("--from")?, system).await?
        }
        None => Files { paths: args.paths.clone(), recursive: args.recursive }
            .read()?
            .into_iter()
            .map(|it| it.object)
            .collect(),
    };
    let translation = system.translate(objects, args.namespace.as_deref())?;
    print(&translation, &args)?;
    translation.notes.iter().for_each(|it| note(format_args!("note: {}", safe(&it.to_string()))));
    translation.untranslated.iter().for_each(|it| note(format_args!("untranslated: {}", safe(&it.to_string()))));
    translation
        .held_back
        .iter()
        .for_each(|it| note(format_args!("left out, for something untranslated: {}", safe(&it.to_string()))));
    if args.verify {
        verify::run(system, &translation, &args.members, args.allow_idle_copies).await?;
    }
    let untranslated = translation.untranslated.len();
    ensure!(
        untranslated == 0 || args.skip_untranslated,
        "{} not translated; mend them, or accept the rest with --skip-untranslated",
        count(untranslated, "thing is", "things are")
    );
    Ok(())
}

async fn read(old: &Host, system: System) -> Result<Vec<Value>> {
    let served = old.discover().await?;
    if let Some(group) = served.stale().find(|it| it.starts_with("cluster.karmada.io")) {
        anyhow::bail!("{group} does not answer; Karmada's aggregated API server must be running");
    }
    let own = std::collections::BTreeSet::from_iter(
        served.resources().map(|it| kind_of(it)).filter(|it| system.begins_with(it)),
    );
    let mut objects = Vec::new();
    let list = async |kind: &GroupKind, objects: &mut Vec<Value>| match served.preferred(&kind.group, &kind.kind) {
        Served::Yes(resource) if resource.allows("list") => list(old, &resource, objects).await,
        Served::Unknown(why) => anyhow::bail!("cannot read the {kind} objects: {why}"),
        _ => Ok(()),
    };
    for kind in &own {
        list(kind, &mut objects).await?;
    }
    for kind in system.further_kinds(&objects).difference(&own) {
        list(kind, &mut objects).await?;
    }
    Ok(objects)
}

async fn list(old: &Host, resource: &ApiResource, objects: &mut Vec<Value>) -> Result<()> {
    let keep = |mut object: Value| {
        // The items of a built-in kind's list have neither.
        put(&mut object, "/apiVersion", resource.api_version().into());
        put(&mut object, "/kind", resource.kind.as_str().into());
        objects.push(object);
    };
    old.visit(&resource.collection(""), keep)
        .await
        .with_context(|| format!("cannot list the {} in --from", resource.plural))
}

fn print(translation: &Translation, args: &Args) -> Result<()> {
    let namespace = args.muster_namespace.clone().unwrap_or(InstallationSpec::default().namespace);
    let print = |manifest: &Value| write_raw(&format!("---\n{}\n", Format::Yaml.render_manifest(manifest)?));
    for it in translation.printed().filter(|it| args.with_secrets || !it.is_secret) {
        let is_member = args.with_secrets
            && it.manifest["apiVersion"] == "muster.dev/v1alpha1"
            && it.manifest["kind"] == "MemberCluster";
        let mut manifest = it.manifest.clone();
        if let Some(mut secret) =
            translation.credentials.get(text(&manifest["metadata"]["name"])).filter(|_| is_member).cloned()
        {
            secret["metadata"]["namespace"] = namespace.as_str().into();
            manifest["spec"]["secretRef"]["name"] = secret["metadata"]["name"].clone();
            print(&secret)?;
        }
        print(&manifest)?;
    }
    let (secrets, overrides): (Vec<_>, Vec<_>) =
        translation.printed().filter(|it| it.is_secret).partition(|it| it.manifest["kind"] == "Secret");
    let counts = [
        (secrets.len(), "Secret", "Secrets"),
        (overrides.len(), "Override of a Secret", "Overrides of Secrets"),
        (translation.credentials.len(), "member's credentials", "members' credentials"),
    ];
    let left_out = Vec::from_iter(
        counts
            .into_iter()
            .filter(|it| it.0 > 0 && !args.with_secrets)
            .map(|(number, one, many)| count(number, one, many)),
    );
    if !left_out.is_empty() {
        note(format_args!("left out: {}; --with-secrets prints them", left_out.join(", ")));
    }
    Ok(())
}
