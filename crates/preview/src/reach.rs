//! Probes each member once, with the credentials that `muster run` would use.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use muster_api::{Condition, MemberCluster, MemberName, Time};
use muster_client::{Client, cluster_id};
use muster_members::{duplicate_message, outage};
use muster_plan::member::{Link, Outage, Reach};

use crate::{
    access::MemberAccess,
    error::PreviewError,
    state::{PreviewSettings, PreviewState},
};

/// That of `muster run`, unless it has a flag for it.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns a warning for each member that cannot be reached. Without a host, every member is ready, and
/// empty unless it is among the `given` clusters.
pub async fn reach_members(
    state: &mut PreviewState,
    settings: &PreviewSettings,
    given: BTreeMap<MemberName, Client>,
) -> Result<Vec<String>, PreviewError> {
    let (mut clusters, mut warnings) = (state.index().clusters.list(None), Vec::new());
    let Some(host) = &state.clusters.host else {
        state.clusters.members.extend(clusters.iter().map(|(name, _)| (MemberName::from(&*name.name), None)));
        state.clusters.members.extend(given.into_iter().map(|(name, client)| (name, Some(client))));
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
    let access = MemberAccess::new(host, settings).await;
    warnings.extend(access.problems());

    // Of two names for one cluster, the one that muster knows it by stands for it.
    clusters.sort_by_key(|(_, cluster)| {
        let created = cluster.metadata.creation_timestamp.as_ref().map(|time| time.0);
        (stored_id(cluster).is_empty(), created.is_none(), created)
    });
    let answers = join_all(clusters.iter().map(|(_, cluster)| probe(&access, cluster))).await;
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
                Reach::Down { since: since(false), outage: Outage::Unusable, message: duplicate_message(first).into() }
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
                let outage = outage(stored.map_or("", |it| &it.reason), PROBE_INTERVAL);
                Reach::Down { since: since(false), outage, message: Arc::from(why) }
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

async fn probe(access: &MemberAccess, cluster: &MemberCluster) -> Result<(Client, String), String> {
    let client = access.client(cluster).await?;
    let id = cluster_id(&client.with_deadline(PROBE_TIMEOUT))
        .await
        .map_err(|error| format!("{}: {error}", client.server()))?;
    Ok((client, id))
}
