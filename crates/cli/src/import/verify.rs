//! `muster import --verify`: plans the translation as an empty host would, against the real members.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
};

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::try_join_all;
use muster_api::{GROUP, GroupKind, MemberName, ObjectKey, labels};
use muster_client::{
    Client,
    discovery::{Discovery, Served},
    kubeconfig::{MemberFiles, read_members},
    pages::Pages,
};
use muster_import::{System, Translation, differences};
use muster_members::kubeconfig_in;
use muster_plan::{
    bundle::is_built_in_namespaced,
    json::{cut, kind_of, text},
    kinds::kind_rules,
};
use muster_preview::{CopyAction, CopyForecast, Intent, Proposed, Reason, forecast};
use serde_json::Value;

use crate::{
    host::PAGE,
    manifests::{Manifest, refuse, title},
    output::{count, first_few, note, safe},
    plan::schema,
    settings::RunFlags,
};

const PATHS_SHOWN: usize = 3;

pub async fn run(system: System, translation: &Translation, files: &[OsString], allows_idle: bool) -> Result<()> {
    let files = read_members(files);
    refuse(&Vec::from_iter(files.problems.iter().map(|it| format!("--members: {it}"))))?;
    let manifests = || translation.printed().map(|it| &it.manifest);

    let members =
        manifests().filter(|it| kind_of(it).is(GROUP, "MemberCluster")).map(|it| text(&it["metadata"]["name"]));
    let surveys = try_join_all(members.map(async |name| {
        let survey = async {
            let client = connect(name, translation, &files).await?;
            let served = Discovery::fetch(&client).await?;
            anyhow::Ok((
                MemberName::from(name),
                copies(&client, &served, &format!("{}=true", system.label())).await?,
                copies(&client, &served, labels::FEDERATION).await?,
                client,
            ))
        };
        survey.await.with_context(|| format!("cannot verify {}", safe(name)))
    }));
    let (mut clients, mut theirs) = (BTreeMap::new(), BTreeSet::new());
    let mut taken = BTreeSet::new();
    for (name, copies, ours, client) in surveys.await? {
        taken.extend(ours);
        theirs.extend(
            copies
                .into_iter()
                .filter(|it| translation.covers(it) && !translation.held_back.contains(it))
                .map(|it| (it, name.clone())),
        );
        clients.insert(name, client);
    }
    let mut resumed = Vec::from_iter(manifests().map(|it| Manifest { place: title(it), object: it.clone() }));
    schema::check(&mut resumed)?;
    let proposed = resumed.into_iter().map(|Manifest { place, mut object }| {
        if &*kind_of(&object).group == GROUP {
            cut(&mut object, "/spec/suspend");
        }
        Proposed { place, object }
    });
    let (settings, members) = (RunFlags::default().settings(None).await?, clients.len());
    let forecast = forecast(None, settings, "default", Intent::Begin(proposed.collect(), clients)).await?;

    let unknown = forecast.warnings.iter().filter(|it| it.reason == Reason::Unknown);
    let (mut faults, mut kept, mut why_not) =
        (Vec::from_iter(unknown.map(|it| it.message.clone())), 0, BTreeMap::new());
    // An earlier takeover has had these.
    theirs.iter().for_each(|(key, _)| _ = taken.remove(key));
    for object in forecast.objects.iter().filter(|it| !taken.contains(&it.resource.key())) {
        let key = object.resource.key();
        for copy in &object.clusters {
            theirs.remove(&(key.clone(), copy.name.clone()));
            kept += usize::from(copy.action == CopyAction::Adopt);
            faults
                .extend(fault(system, &key, copy, allows_idle).map(|words| format!("{key} in {}: {words}", copy.name)));
        }
        why_not.insert(key, object);
    }
    faults.extend(theirs.into_iter().map(|(key, member)| {
        let object = why_not.get(&key);
        let why = object
            .and_then(|it| it.reason.as_ref().or(it.rejected.iter().find(|it| it.name == member).map(|it| &it.reason)));
        format!(
            "{key} in {member}: it would be left behind ({})",
            why.map_or("nothing that was read places it", String::as_str)
        )
    }));
    faults.iter().for_each(|it| note(format_args!("differs: {}", safe(it))));
    ensure!(faults.is_empty(), "--verify found {}", count(faults.len(), "difference", "differences"));
    note(format_args!(
        "verified: {} in {} would be taken over unchanged",
        count(kept, "copy", "copies"),
        count(members, "member", "members")
    ));
    Ok(())
}

async fn connect(name: &str, translation: &Translation, files: &MemberFiles) -> Result<Client> {
    let credentials = match (files.members.iter().find(|it| it.name == name), translation.credentials.get(name)) {
        (Some(given), _) => given.credentials.clone().map_err(|it| it.to_string()),
        (None, Some(secret)) => kubeconfig_in(secret, &[]),
        (None, None) => {
            Err("no credentials for it were read; give --members a kubeconfig with a context of that name".into())
        }
    };
    Ok(Client::connect(credentials.map_err(|it| anyhow!(it))?.config().await?).await?)
}

/// What has this label in a member, unless a controller there has passed it on.
async fn copies(client: &Client, served: &Discovery, label: &str) -> Result<Vec<ObjectKey>> {
    let mut keys = Vec::new();
    // Endpoints take their Service's labels, and metrics their pod's.
    let is_copied = |kind: &GroupKind| !kind.is("", "Endpoints") && !kind.group.ends_with("metrics.k8s.io");
    if let Some(group) = served.stale().find(|it| !it.contains("metrics.k8s.io")) {
        anyhow::bail!("its API {group} does not answer");
    }
    for kind in BTreeSet::from_iter(
        served.resources().filter(|it| it.allows("list")).map(|it| muster_index::kind_of(it)).filter(is_copied),
    ) {
        let Served::Yes(resource) = served.preferred(&kind.group, &kind.kind) else { continue };
        let path = resource.collection("");
        let mut pages = Pages::new(client, &path, PAGE).selecting(label, "").metadata_only(true);
        while let Some(objects) = pages.next::<Value>().await? {
            let own = objects
                .iter()
                .map(|it| &it["metadata"])
                .filter(|it| it["ownerReferences"].is_null() && it["labels"]["karmada.io/system"].is_null());
            keys.extend(own.map(|it| ObjectKey::new(kind.clone(), text(&it["namespace"]), text(&it["name"]))));
        }
    }
    Ok(keys)
}

/// How a copy would not be what the member runs now.
fn fault(system: System, key: &ObjectKey, copy: &CopyForecast, allows_idle: bool) -> Option<String> {
    let changed = copy.states.as_deref().map(|(before, after)| differences(before, after)).unwrap_or_default();
    let changed = first_few(&changed, PATHS_SHOWN).join(", ");
    let runs_pods = (kind_rules(&key.kind).pod_spec.is_some()
        || is_built_in_namespaced(&key.kind.group, &key.kind.kind).is_none())
        && copy.replicas != Some(0);
    // A member often has the namespace before it joins.
    let is_foreign =
        |before: &Value| before["metadata"]["labels"][system.label()] != "true" && !key.kind.is("", "Namespace");
    Some(match (copy.action, copy.previous_replicas.zip(copy.replicas)) {
        _ if copy.fails || copy.unknown => copy.reason.to_string(),
        (CopyAction::Create, _) if runs_pods || copy.replicas > Some(0) => "it would be added".into(),
        (CopyAction::Create, _) if allows_idle => return None,
        (CopyAction::Create, _) => "it would be added, and run no pod; --allow-idle-copies accepts that".into(),
        (CopyAction::Adopt, _) if copy.states.as_deref().is_some_and(|(before, _)| is_foreign(before)) => {
            format!("muster would adopt it, although it lacks the label {}=true", system.label())
        }
        (CopyAction::Adopt, _) if copy.restarts => format!("its pods would restart, for a change at {changed}"),
        (CopyAction::Adopt, Some((before, after))) if before != after => {
            format!("it would go from {before} to {after} replicas")
        }
        (CopyAction::Adopt, _) if changed.is_empty() => return None,
        (CopyAction::Adopt, _) => format!("it would change at {changed}"),
        _ => format!("it would not be taken over ({})", copy.reason),
    })
}
