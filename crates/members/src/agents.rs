//! Lets an agent in, and keeps its tunnel for as long as its key is pinned.

use std::{sync::Arc, time::Duration};

use muster_api::{MemberCluster, Presence, Time, Tunnel};
use muster_client::{
    Patch, RequestError, is_word,
    tunnel::{self, Traffic},
};
use muster_plan::tunnel::{Claim, Refusal, admit};
use muster_runtime::informer::Name;
use muster_tunnel::{Answer, Arrival, Hello, NEW_KEY, digest};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    context::{LastProblem, Members},
    registry::uid_of,
};

/// How long the requests under way may go on in a tunnel whose key has been replaced.
const HANDOVER: Duration = Duration::from_secs(2);
const AGENT_DEADLINE: Duration = Duration::from_secs(10);
const ROTATION_RETRY: Duration = Duration::from_secs(2);

/// An agent that has been let in.
struct Agent {
    members: Arc<Members>,
    name: String,
    uid: String,
    key: String,
}

/// Returns when the agent has been turned away, or its tunnel has ended.
pub async fn judge_agent(members: Arc<Members>, arrival: Arrival) {
    let (name, key, for_users) = (arrival.hello.member.clone(), arrival.pin.clone(), arrival.hello.for_users);
    let (uid, spec) = match check(&members, &arrival.hello, &key).await {
        Ok(admitted) => admitted,
        Err(answer) => {
            // Anyone can cause this line.
            tracing::debug!(member = %name, "turned an agent away: {answer:?}");
            return arrival.turn_away(answer).await;
        }
    };
    let (set, Ok(stream)) = (members.tunnels.of(&uid, &spec), arrival.welcome().await) else { return };
    let Ok(tunnel) = set.add(stream, if for_users { Traffic::Users } else { Traffic::Own }).await else { return };
    tracing::info!(member = %name, %key, for_users, "its tunnel is open");
    members.tunnels.news.send_replace(());

    let agent = Agent { members, name, uid, key };
    tokio::select! {
        () = tunnel.ended() => tracing::info!(member = %agent.name, for_users, "its tunnel has ended"),
        () = agent.rotate_when_asked(&tunnel), if !for_users => {}
        () = agent.until(|spec| !spec.is_some_and(|it| it.keys.contains(&agent.key))) => {
            tracing::info!(member = %agent.name, key = %agent.key, "closing its tunnel, since the key is pinned no more");
            tunnel.retire();
            if !set.is_empty() && agent.spec(|spec| spec.is_some_and(|it| !it.keys.is_empty())) {
                sleep(HANDOVER).await;
            }
        }
    }
    drop(tunnel);
    agent.members.tunnels.news.send_replace(());
}

/// The MemberCluster's UID and `spec.tunnel`. A token is spent in the host before its agent hears that it worked.
async fn check(members: &Members, hello: &Hello, key: &str) -> Result<(String, Tunnel), Answer> {
    let refused = |refusal: Refusal| Answer::Refused(refusal.to_string());
    let cluster = match members.registry.clusters().get(&Name::new("", &hello.member)) {
        Presence::Present(cluster) if is_word(&hello.cluster) => cluster,
        Presence::Unknown(_) => return Err(Answer::Later("muster cannot read its members just now".into())),
        _ => return Err(refused(Refusal::Unknown)),
    };
    let (old, token) =
        (cluster.spec.tunnel.as_ref().ok_or(refused(Refusal::Unknown))?, hello.token.as_ref().map(digest));
    let claim = Claim { key, token: token.as_deref(), cluster: &hello.cluster };
    let new = admit(old, &claim, Time::now()).map_err(refused)?;
    if new != *old {
        let is_it = |other: &MemberCluster| {
            uid_of(other) != uid_of(&cluster) && other.status.as_ref().is_some_and(|it| it.id == hello.cluster)
        };
        if let Some((other, _)) = members.registry.clusters().entries().iter().find(|(_, other)| is_it(other)) {
            return Err(Answer::Refused(format!(
                "this cluster is already the member {0}; to rename it, run `muster unjoin {0}`",
                other.name
            )));
        }
        store(members, &cluster, &new).await.map_err(|error| {
            tracing::warn!(member = %hello.member, "cannot pin its agent's key: {error}");
            Answer::Later("muster cannot pin this key just now".into())
        })?;
        tracing::info!(member = %hello.member, %key, "its token is used, and its agent's key is pinned");
    }
    Ok((uid_of(&cluster).to_owned(), new))
}

/// Fails if the spec has changed meanwhile, whatever the status has done.
async fn store(members: &Members, cluster: &MemberCluster, tunnel: &Tunnel) -> Result<(), RequestError> {
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": uid_of(cluster)},
        {"op": "test", "path": "/metadata/generation", "value": cluster.metadata.generation},
        {"op": "replace", "path": "/spec/tunnel", "value": tunnel},
    ]);
    members.patch(cluster.metadata.name.as_deref().unwrap_or_default(), Patch::Json, patch).await
}

impl Agent {
    /// Asks about `spec.tunnel` as last known, so that an outage of the host closes no tunnel.
    fn spec(&self, question: impl Fn(Option<&Tunnel>) -> bool) -> bool {
        let member = self.members.registry.member(&self.name).filter(|member| member.uid == self.uid);
        question(member.as_ref().and_then(|member| member.spec.tunnel.as_ref()))
    }

    async fn until(&self, holds: impl Fn(Option<&Tunnel>) -> bool) {
        let mut edits = self.members.registry.edits_of(&self.name);
        while !self.spec(&holds) && edits.changed().await.is_ok() {}
    }

    /// The old key's tunnel gets a next key pinned beside it, and the next key's tunnel then drops the old one.
    async fn rotate_when_asked(&self, tunnel: &tunnel::Tunnel) {
        let mut problem = LastProblem::default();
        loop {
            self.until(|spec| spec.is_some_and(|it| it.rotate && it.keys.contains(&self.key))).await;
            match Box::pin(self.rotate(tunnel)).await {
                Err(error) if problem.is_news(&error) => {
                    tracing::warn!(member = %self.name, "cannot rotate its key: {error}")
                }
                _ => {}
            }
            sleep(ROTATION_RETRY).await;
        }
    }

    async fn rotate(&self, tunnel: &tunnel::Tunnel) -> Result<(), RequestError> {
        let cluster = self.members.registry.clusters().get(&Name::new("", &self.name)).present();
        let Some(cluster) = cluster.filter(|it| uid_of(it) == self.uid) else { return Ok(()) };
        let Some(old) = cluster.spec.tunnel.as_ref().filter(|it| it.rotate) else { return Ok(()) };
        let new = match old.keys.iter().position(|key| *key == self.key) {
            None => return Ok(()),
            Some(0) => {
                let next = String::from_utf8_lossy(&tunnel.ask_agent(NEW_KEY, AGENT_DEADLINE).await?).into_owned();
                Tunnel { keys: vec![self.key.clone(), next], ..old.clone() }
            }
            Some(_) => Tunnel { keys: vec![self.key.clone()], rotate: false, ..old.clone() },
        };
        if new == *old { Ok(()) } else { store(&self.members, &cluster, &new).await }
    }
}
