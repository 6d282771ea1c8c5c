//! Probes each member once, with the credentials that `muster run` would use, and tells the roster and the fleet.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use muster_api::{Condition, MemberCluster, MemberName, Time};
use muster_client::{
    Client,
    budget::Budget,
    decode,
    kubeconfig::{Credentials, MemberFiles, read_members},
    resource::ApiResource,
};
use muster_plan::member::{Link, Reach};

use super::PreviewError;
use crate::{
    Settings,
    engine::Engine,
    members::{cluster_id, duplicate_message, kubeconfig_in},
};

const PROBE: Duration = Duration::from_secs(5);

/// Returns a warning for each member that cannot be reached. Without a host, every member is ready and empty.
pub async fn members(engine: &Engine) -> Result<Vec<String>, PreviewError> {
    let mut clusters: Vec<_> = engine.roster.clusters().entries();
    let mut warnings = Vec::new();
    let tell = |name: &MemberName, cluster: &MemberCluster, link| {
        engine.roster.link(name, cluster.metadata.uid.as_deref().unwrap_or_default(), link);
    };
    if engine.host.is_detached() {
        for (name, cluster) in clusters {
            let (id, name) = (name.name.to_string(), MemberName::from(&*name.name));
            tell(&name, &cluster, Link { reach: Reach::Ready { since: Time::default() }, id, ..Link::default() });
            engine.clients.connect(&name, Client::detached());
        }
        return Ok(warnings);
    }
    let failed = |error| PreviewError::Host { act: "read the namespace kube-system".into(), error };
    let host_id = cluster_id(&engine.host).await.map_err(failed)?;
    let paths = engine.settings.member_files.clone();
    let files = tokio::task::spawn_blocking(move || read_members(&paths)).await.unwrap_or_default();
    warnings.extend(files.problems.iter().map(|problem| format!("--members: {problem}")));

    // Of two names for one cluster, the one that muster knows it by stands for it.
    clusters.sort_by_key(|(_, cluster)| {
        let created = cluster.metadata.creation_timestamp.as_ref().map(|time| time.0);
        (stored_id(cluster).is_empty(), created.is_none(), created)
    });
    let answers = join_all(clusters.iter().map(|(_, cluster)| probe(engine, &files, cluster))).await;
    let mut claims = HashMap::<String, MemberName>::new();
    for ((name, cluster), answer) in clusters.iter().zip(answers) {
        let name = MemberName::from(&*name.name);
        let stored = cluster.status.as_ref().and_then(|status| status.conditions.get(Condition::READY));
        let since =
            |holds| stored.filter(|it| it.holds() == holds).map_or_else(Time::now, |it| it.last_transition_time);
        let id = answer.as_ref().map_or(stored_id(cluster), |(_, id)| id).to_owned();
        let twin_of = claims.get(&id).filter(|_| !id.is_empty()).cloned();
        claims.entry(id.clone()).or_insert_with(|| name.clone());
        let reach = match (&twin_of, answer) {
            (Some(first), _) => {
                Reach::Down { since: since(false), unreachable: false, message: duplicate_message(first).into() }
            }
            (None, Ok((client, _))) => {
                engine.clients.connect(&name, client);
                Reach::Ready { since: since(true) }
            }
            (None, Err(why)) => {
                let caveat = match stored.is_some_and(Condition::holds) {
                    true => "; muster last found it Ready, and may give it replicas that are shown elsewhere here",
                    false => "",
                };
                warnings.push(format!("{name} cannot be reached, so its copies are unknown: {why}{caveat}"));
                // Only what muster itself found can start a failover.
                let unreachable = stored.is_some_and(|it| it.reason == "Unreachable");
                Reach::Down { since: since(false), unreachable, message: Arc::from(why) }
            }
        };
        tell(&name, cluster, Link { reach, is_host: id == host_id, id, twin_of });
    }
    Ok(warnings)
}

fn stored_id(cluster: &MemberCluster) -> &str {
    cluster.status.as_ref().map_or("", |status| &status.id)
}

async fn probe(engine: &Engine, files: &MemberFiles, cluster: &MemberCluster) -> Result<(Client, String), String> {
    let client = member_client(&engine.host, &engine.settings, files, cluster).await?;
    let id = cluster_id(&client.with_deadline(PROBE)).await.map_err(|error| format!("{}: {error}", client.server()))?;
    Ok((client, id))
}

/// A client with the credentials that `muster run` would use: the member's Secret in the host, or else `files`.
pub async fn member_client(
    host: &Client,
    settings: &Settings,
    files: &MemberFiles,
    cluster: &MemberCluster,
) -> Result<Client, String> {
    let config =
        credentials(host, settings, files, cluster).await?.config().await.map_err(|error| error.to_string())?;
    let client = Client::connect(config).await.map_err(|error| error.to_string())?;
    Ok(client.with_budget(Budget::new(muster_plan::footprint::budget(&cluster.spec))))
}

async fn credentials(
    host: &Client,
    settings: &Settings,
    files: &MemberFiles,
    cluster: &MemberCluster,
) -> Result<Credentials, String> {
    let Some(secret) = &cluster.spec.secret_ref else {
        let listed = files.members.iter().find(|member| Some(&member.name) == cluster.metadata.name.as_ref());
        let listed = listed.ok_or("it has no spec.secretRef; give the --members of `muster run`")?;
        return listed.credentials.clone().map_err(|error| error.to_string());
    };
    let namespace = &settings.namespace;
    let about = |fault: &dyn std::fmt::Display| format!("Secret {namespace}/{}: {fault}", secret.name);
    let path = ApiResource::new("v1", "Secret", "secrets", true).object(namespace, &secret.name);
    let body = host.find(&path).await.map_err(|error| about(&error))?;
    let body = body.ok_or_else(|| about(&"it does not exist; check --muster-namespace"))?;
    let secret = decode(&body).map_err(|error| about(&error))?;
    kubeconfig_in(&secret, &settings.exec_plugins).map_err(|fault| about(&fault))
}
