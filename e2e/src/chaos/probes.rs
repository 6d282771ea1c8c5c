//! Objects that each test one promise. Only their own edits touch them, so what may become of them is simple to say.

use serde_json::{Value, json};

use super::{
    manifests::{API, names},
    model::{MEMBERS, World},
    seen::Seen,
};

pub(super) const PROBED: &str = "$ID-probed";
/// Its Placement selects everything, and its tenant may read nothing there, so nothing of it may reach a member.
pub(super) const TENANTS: &str = "$ID-tenants";

/// Deployments that move from member to member: one is divided, and one is whole in a member that muster picks.
pub(super) const MOVING: [&str; 2] = ["divided", "picked"];
/// The Deployment that has a rollout.
pub(super) const STAGED: &str = "staged";
/// The member of its first stage.
pub(super) const CANARY: usize = 0;
pub(super) const REPLICAS: u64 = 6;
/// The ConfigMap that the moving ones refer to.
const NEEDED: &str = "needed";

pub(super) fn image(release: u16) -> String {
    format!("{}:{release}", if release.is_multiple_of(4) { "broken" } else { "app" })
}

/// Whether it never becomes ready.
pub(super) fn is_broken(image: &str) -> bool {
    image.starts_with("broken")
}

pub(super) fn object(api_version: &str, kind: &str, (namespace, name): (&str, &str), mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"] = json!({"namespace": namespace, "name": name});
    rest
}

pub(super) fn deployment(name: &str, release: u16) -> Value {
    let (app, mut container) = (json!({"app": name}), json!({"name": "app", "image": image(release)}));
    if MOVING.contains(&name) {
        container["envFrom"] = json!([{"configMapRef": {"name": NEEDED}}]);
    }
    let pod = json!({"metadata": {"labels": app}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": REPLICAS, "selector": {"matchLabels": app}, "template": pod});
    object("apps/v1", "Deployment", (PROBED, name), json!({"spec": spec}))
}

pub(super) fn placement(name: &str, mut spec: Value) -> Value {
    spec["resources"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}]);
    object(API, "Placement", (PROBED, name), json!({"spec": spec}))
}

/// The rules of a Placement that divides among these members, and fails over quickly.
pub(super) fn divided(among: [bool; MEMBERS.len()]) -> Value {
    let replicas = json!({"mode": "Divide", "rebalance": true});
    json!({"clusters": {"names": names(among)}, "replicas": replicas, "failover": {"after": "1s"}})
}

/// The Placements of the moving ones, among these members.
pub(super) fn moves(among: [bool; MEMBERS.len()]) -> [Value; 2] {
    let picked = json!({"clusters": {"names": names(among), "count": 1}, "failover": {"after": "1s"}});
    [placement(MOVING[0], divided(among)), placement(MOVING[1], picked)]
}

/// What the host has before muster first starts.
pub(super) fn rights() -> Vec<Value> {
    let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let rbac = |kind, rest| object("rbac.authorization.k8s.io/v1", kind, (TENANTS, "tenant"), rest);
    let rules = json!([{"apiGroups": ["muster.dev"], "resources": ["placements"], "verbs": ["*"]}]);
    let binding =
        json!({"roleRef": {"kind": "Role", "name": "tenant"}, "subjects": [{"kind": "User", "name": "tenant"}]});
    vec![namespace(PROBED), namespace(TENANTS), rbac("Role", json!({"rules": rules})), rbac("RoleBinding", binding)]
}

/// What it has throughout a run.
pub(super) fn fixtures() -> Vec<Value> {
    let stages = json!([{"name": "canary", "clusters": {"names": [MEMBERS[CANARY]]}}]);
    let mut all = vec![
        object(API, "Placement", (TENANTS, "all"), json!({"spec": {"resources": [{"kind": "*"}]}})),
        object("v1", "ConfigMap", (PROBED, NEEDED), json!({})),
        placement(STAGED, json!({"rollout": {"stages": stages}})),
    ];
    all.extend(MOVING.map(|name| deployment(name, 1)));
    all
}

/// The probes as they were seen.
#[derive(Clone, Copy)]
pub(super) struct Probes<'a> {
    /// By member.
    pub copies: &'a [(usize, Seen)],
    pub propagations: &'a [Seen],
}

impl<'a> Probes<'a> {
    pub fn copy(self, member: usize, name: &str) -> Option<&'a Seen> {
        self.copies.iter().find(|(at, it)| *at == member && it.metadata("name") == name).map(|it| &it.1)
    }

    pub fn propagation(self, name: &str) -> Option<&'a Seen> {
        self.propagations.iter().find(|it| it.0["spec"]["resource"]["name"] == name)
    }

    /// The members in its Propagation. A copy in any other is a stray.
    pub fn holders(self, name: &str) -> impl Iterator<Item = usize> {
        let entries = self.propagation(name).and_then(|it| it.0["spec"]["clusters"].as_array()).into_iter().flatten();
        entries.filter_map(|entry| MEMBERS.iter().position(|member| entry["name"] == *member))
    }
}

/// What is not as it should be, once every member is there.
pub(super) fn faults(world: &World, probes: Probes) -> Vec<String> {
    let copy = |member, name| probes.copy(member, name);
    let mut faults = Vec::new();
    for name in MOVING {
        let (propagation, holders) = (probes.propagation(name), probes.holders(name));
        let shares = Vec::from_iter(holders.map(|member| (member, copy(member, name).map_or(0, Seen::replicas))));
        let is_right = shares.iter().map(|(_, share)| share).sum::<u64>() == REPLICAS
            && shares.iter().all(|(member, _)| world.among[*member] && copy(*member, NEEDED).is_some())
            && propagation.is_some_and(|it| it.is("Ready"));
        if !is_right {
            let (among, propagation) = (world.among, propagation.map(|it| it.0.to_string()));
            faults.push(format!("{name} has (member, share) {shares:?} among {among:?}, and {propagation:?}"));
        }
    }
    let wanted = image(world.release);
    for member in (0..MEMBERS.len()).filter(|member| *member == CANARY || !is_broken(&wanted)) {
        let found = copy(member, STAGED).map(Seen::image);
        faults.extend(
            (found != Some(&wanted)).then(|| format!("{STAGED} in {} has {found:?}, not {wanted}", MEMBERS[member])),
        );
    }
    faults
}
