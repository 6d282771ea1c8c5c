//! Probes each member once, with the credentials that `muster run` would use.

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
use muster_members::{MemberSettings, cluster_id, duplicate_message, kubeconfig_in};
use muster_plan::member::{Link, Reach};

use crate::{error::PreviewError, state::PreviewState};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns a warning for each member that cannot be reached. Without a host, every member is ready and empty.
pub async fn reach_members(state: &mut PreviewState, settings: &MemberSettings) -> Result<Vec<String>, PreviewError> {
    let (mut clusters, mut warnings) = (state.index().clusters.list(None), Vec::new());
    let Some(host) = &state.clusters.host else {
        state.clusters.members.extend(clusters.iter().map(|(name, _)| (MemberName::from(&*name.name), None)));
        let reach = Reach::Ready { since: Time::default() };
        state.memory.link_members(|it| Link {
            reach: reach.clone(),
            id: it.metadata.name.clone().unwrap_or_default(),
            ..Link::default()
        });
        return Ok(warnings);
    };
    let failed = |error| PreviewError::Host { act: "read the namespace kube-system".into(), error };
    let host_id = cluster_id(host).await.map_err(failed)?;
    let paths = settings.files.clone();
    let files = tokio::task::spawn_blocking(move || read_members(&paths)).await.unwrap_or_default();
    warnings.extend(files.problems.iter().map(|problem| format!("--members: {problem}")));

    // Of two names for one cluster, the one that muster knows it by stands for it.
    clusters.sort_by_key(|(_, cluster)| {
        let created = cluster.metadata.creation_timestamp.as_ref().map(|time| time.0);
        (stored_id(cluster).is_empty(), created.is_none(), created)
    });
    let answers = join_all(clusters.iter().map(|(_, cluster)| probe(host, settings, &files, cluster))).await;
    let (mut claims, mut links) = (HashMap::<String, MemberName>::new(), HashMap::new());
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
                state.clusters.members.insert(name.clone(), Some(client));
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
        links.insert(cluster.metadata.name.clone(), Link { reach, is_host: id == host_id, id, twin_of });
    }
    state.memory.link_members(|cluster| links.get(&cluster.metadata.name).cloned().unwrap_or_default());
    Ok(warnings)
}

fn stored_id(cluster: &MemberCluster) -> &str {
    cluster.status.as_ref().map_or("", |status| &status.id)
}

async fn probe(
    host: &Client,
    settings: &MemberSettings,
    files: &MemberFiles,
    cluster: &MemberCluster,
) -> Result<(Client, String), String> {
    let client = member_client(host, settings, files, cluster).await?;
    let id = cluster_id(&client.with_deadline(PROBE_TIMEOUT))
        .await
        .map_err(|error| format!("{}: {error}", client.server()))?;
    Ok((client, id))
}

/// A client with the credentials that `muster run` would use: the member's Secret in the host, or else `files`.
pub async fn member_client(
    host: &Client,
    settings: &MemberSettings,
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
    settings: &MemberSettings,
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
