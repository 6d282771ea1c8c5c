//! Follows the `--members` files, and gives each of their contexts a MemberCluster.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{MemberCluster, MemberName, Presence};
use muster_client::{
    kubeconfig::{MemberFiles, read_members},
    resource::ApiResource,
};
use muster_runtime::informer::Name;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::{
    LastProblem, Shared,
    sources::{Access, Lookup},
    verdict::Reason,
};

const REREAD: Duration = Duration::from_secs(1);

/// One reading of the files.
#[derive(Default, PartialEq)]
pub(super) struct Contexts {
    members: BTreeMap<MemberName, Result<Access, String>>,
    problems: Vec<String>,
    /// The first file that could not be read at all, which may be where a missing context was.
    broken: Option<String>,
}

impl From<MemberFiles> for Contexts {
    fn from(files: MemberFiles) -> Self {
        let members = files.members.into_iter().map(|member| {
            (member.name.as_str().into(), member.credentials.map(Access::from).map_err(|error| error.to_string()))
        });
        Self {
            members: members.collect(),
            problems: files.problems.iter().map(ToString::to_string).collect(),
            broken: files.problems.iter().find(|problem| problem.context.is_none()).map(ToString::to_string),
        }
    }
}

impl Contexts {
    pub fn lookup(&self, name: &MemberName) -> Lookup {
        let missing = "it has no spec.secretRef, and no context in --members has its name";
        match (self.members.get(name), &self.broken) {
            (Some(Ok(access)), _) => Lookup::Found(access.clone()),
            (Some(Err(fault)), _) => Lookup::Lacking(Reason::InvalidCredentials.because(fault)),
            (None, Some(broken)) => Lookup::Lacking(Reason::NoCredentials.because(format!("{missing}; {broken}"))),
            (None, None) => Lookup::Lacking(Reason::NoCredentials.because(missing)),
        }
    }

    fn loses_any_of(&self, before: &Self) -> bool {
        before.members.iter().any(|(name, had)| had.is_ok() && !matches!(self.members.get(name), Some(Ok(_))))
    }
}

/// Reads the files again and again. Polling also sees a mounted Secret change, and a file on a network disk.
pub(super) async fn follow(shared: Arc<Shared>) {
    let mut hesitated = false;
    loop {
        let paths = shared.context.settings.member_files.clone();
        let read = match tokio::task::spawn_blocking(move || Contexts::from(read_members(&paths))).await {
            Ok(read) => read,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => return,
        };
        let before = shared.sources.files.borrow().clone();
        // A file that is being rewritten is empty or cut short for a moment.
        hesitated = !hesitated && before.as_ref().is_some_and(|before| read.loses_any_of(before));
        if !hesitated && before.as_deref() != Some(&read) {
            let before = before.unwrap_or_default();
            for problem in read.problems.iter().filter(|problem| !before.problems.contains(problem)) {
                tracing::warn!("--members: {problem}");
            }
            shared.sources.files.send_replace(Some(Arc::new(read)));
            shared.news.send_replace(());
        }
        if shared.context.settings.member_files.is_empty() {
            return;
        }
        sleep(REREAD).await;
    }
}

/// The contexts that have had a MemberCluster under the present CRD. If one is gone now, a user deleted it.
#[derive(Default)]
pub(crate) struct Enrolled(Mutex<(Option<Arc<str>>, HashSet<MemberName>)>);

impl Enrolled {
    fn contains(&self, definition: &Option<Arc<str>>, name: &MemberName) -> bool {
        let (under, names) = &*self.0.lock();
        under == definition && names.contains(name)
    }

    fn insert(&self, definition: &Option<Arc<str>>, name: &MemberName) {
        let (under, names) = &mut *self.0.lock();
        if under != definition {
            under.clone_from(definition);
            names.clear();
        }
        names.insert(name.clone());
    }
}

/// Creates the MemberClusters that the files call for, and leaves alone those that exist.
pub(super) async fn enrol(shared: Arc<Shared>) {
    let context = &shared.context;
    let (mut edits, mut files) = (context.roster.edits(), shared.sources.files.subscribe());
    let (clusters, resource) = (context.roster.clusters(), ApiResource::of::<MemberCluster>());
    let mut problems: BTreeMap<MemberName, LastProblem> = BTreeMap::new();
    loop {
        let contexts = files.borrow_and_update().clone().unwrap_or_default();
        let mut failed = false;
        for name in contexts.members.keys() {
            let definition = clusters.definition();
            if context.enrolled.contains(&definition, name) {
                continue;
            }
            let created = match clusters.get(&Name::new("", name)) {
                Presence::Unknown(_) => continue,
                Presence::Present(_) => Ok(()),
                Presence::Absent => {
                    let (version, kind) = (resource.api_version(), &resource.kind);
                    let body = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": {}});
                    let reply = context.host.create(&resource.collection(""), body.to_string().into()).await;
                    reply.map(|reply| clusters.wrote(&reply))
                }
            };
            match created {
                Err(error) if error.code() != Some(409) => {
                    failed = true;
                    if problems.entry(name.clone()).or_default().is_news(&error) {
                        tracing::warn!(member = %name, "cannot create the MemberCluster: {error}");
                    }
                }
                _ => context.enrolled.insert(&definition, name),
            }
        }
        if failed {
            sleep(REREAD).await;
            continue;
        }
        problems.clear();
        tokio::select! {
            _ = edits.changed() => {}
            _ = files.changed() => {}
        }
    }
}
