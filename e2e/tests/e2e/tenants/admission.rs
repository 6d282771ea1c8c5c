//! What the host refuses a team, with nothing set up but `deploy/roles.yaml` and a binding.

use muster_api::{admission::MOST_RIGHTS, rights::*};

use super::{user::User, *};

const QUOTA: &str = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: '5'}}}";
const QUOTAS: &str = "{apiVersion: v1, kind: ResourceQuota}";
const WIDGETS: &str = "{apiVersion: $ID.example.com/v1, kind: Widget}";
const A_WIDGET: &str = "{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: one}}";

/// The owner of the test's namespace, once the host checks what it writes.
fn owner(fleet: &Fleet) -> User<'_> {
    fleet.hub().apply(include_str!("../../../../deploy/roles.yaml"));
    fleet.hub().kubectl(&["create", "rolebinding", "owner", "--clusterrole=admin", "--user=owner"]).success();
    let owner = User::new(fleet, "owner");
    let accepts = |yaml: &str| owner.tries(yaml).code == Some(0);
    wait_for(
        || [accepts(&wildcard_placement("all", "")), accepts(&bundle("own", &[&binding("all", "admin")]))],
        [true; 2],
    );
    owner
}

fn role(name: &str, rules: &str) -> String {
    format!("{{apiVersion: {RBAC}/v1, kind: Role, metadata: {{name: {name}}}, rules: [{rules}]}}")
}

fn role_binding(name: &str, role: &str) -> String {
    binding(name, role).replace("ClusterRole", "Role")
}

fn give(hub: &Cluster, user: &str, rules: &str) {
    hub.apply(&role(user, rules));
    let subjects = format!("subjects: [{{kind: User, name: {user}}}]");
    let role = format!("roleRef: {{apiGroup: {RBAC}, kind: Role, name: {user}}}");
    hub.apply(&format!(
        "{{apiVersion: {RBAC}/v1, kind: RoleBinding, metadata: {{name: {user}-own}}, {role}, {subjects}}}"
    ));
}

#[test]
fn the_host_refuses_what_would_do_more_in_a_member_than_its_author_may() {
    let fleet = Fleet::builder().members(0).start();
    let (hub, owner) = (fleet.hub(), owner(&fleet));
    let held = |manifest: &str| bundle("own", &[&settings("fine", "fine"), manifest]);
    let granting = |rule: &str| held(&role("own", rule));
    let bindings = format!("{{apiVersion: {RBAC}/v1, kind: RoleBinding}}");
    let everything = "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}";
    for (manifest, words) in [
        (held(&binding("mine", "cluster-admin")), "bind clusterroles.rbac.authorization.k8s.io cluster-admin in"),
        (held(&role_binding("mine", "theirs")), "bind roles.rbac.authorization.k8s.io theirs"),
        (held(&binding("mine", "cluster-admin").replace("/v1", "/v1beta1")), "in version v1"),
        (held(QUOTA), "you may not create resourcequotas in this namespace. A Bundle needs"),
        (held(A_WIDGET), "create widgets."),
        (held(&format!("{{apiVersion: v1, kind: List, items: [{QUOTA}]}}")), "what a List holds"),
        (granting(everything), "you may not * *.*"),
        (granting("{apiGroups: [''], resources: [pods, resourcequotas], verbs: [get, patch]}"), "patch resourcequotas"),
        (granting(&format!("{{apiGroups: [{RBAC}], resources: [roles], verbs: [escalate]}}")), "escalate roles"),
        (override_of(&bindings, "{roleRef: {name: cluster-admin}}"), "escalate roles"),
        (override_of(QUOTAS, "{spec: {hard: {pods: '5000'}}}"), "patch resourcequotas"),
        (override_of("{kind: '*'}", "{spec: {hard: {pods: '5000'}}}"), "patch *.*"),
        (override_of(BUNDLES, "{spec: {hard: {pods: '5000'}}}"), "patch *.*"),
        (placement_of("own", WIDGETS, ""), "list widgets."),
        (placement_of("own", QUOTAS, ""), "patch resourcequotas"),
        (wildcard_placement("own", &format!("exclude: [{QUOTAS}]")), "patch resourcequotas"),
        (wildcard_placement("own", "conflict: Adopt"), "patch *.*"),
        (wildcard_placement("own", "onDelete: Orphan"), "patch *.*"),
        (wildcard_placement("own", "release: true"), "patch *.*"),
        (placement_of("own", BUNDLES, "release: true"), "patch *.*"),
    ] {
        owner.tries(&manifest).fails(1, words);
        let administrator = ["create", "--dry-run=server", "-f", &owner.file(&manifest)];
        hub.kubectl(&administrator).success();
    }

    // Nor can it take back what an administrator put in its namespace.
    let administrators = [bundle("base", &[QUOTA]), override_of(QUOTAS, "{}"), placement_of("base", QUOTAS, "")];
    for (manifest, name) in administrators.iter().zip(["bundle/base", "override/mine", "placement/base"]) {
        hub.apply(manifest);
        owner.kubectl(&format!("delete {name}")).fails(1, "resourcequotas");
        owner.kubectl(&format!("label {name} mine=true")).fails(1, "resourcequotas");
    }
    owner.apply(&bundle("base", &[])).fails(1, "delete resourcequotas");

    // Someone with less than `edit` is asked about each kind, and about what would follow it.
    let own_kinds = "{apiGroups: [muster.dev], resources: ['*'], verbs: ['*']}";
    give(hub, "deployer", &format!("{own_kinds}, {{apiGroups: [apps], resources: [deployments], verbs: ['*']}}"));
    let deployer = User::new(&fleet, "deployer");
    wait_for(|| deployer.tries(&placement_of("own", DEPLOYMENTS, "dependencies: false")).code, Some(0));
    deployer.tries(&placement_of("own", DEPLOYMENTS, "")).fails(1, "list configmaps");
    deployer.tries(&wildcard_placement("own", "")).fails(1, "list configmaps");
    deployer.tries(&held(&deployment_with("web", 1, ""))).fails(1, "create configmaps");

    hub.kubectl(&["create", "clusterrole", "$ID", "--verb=create", "--resource=clusterplacements.muster.dev"])
        .success();
    hub.kubectl(&["create", "clusterrolebinding", "$ID", "--clusterrole=$ID", "--user=deployer"]).success();
    let wide = cluster_placement_of("wide", CONFIG_MAPS, "");
    eventually(|| deployer.tries(&wide).stderr, |words| words.contains("needs the ClusterRole muster-operator"));
}

#[test]
fn a_bundle_of_real_size_is_checked_and_one_that_needs_too_many_rights_is_refused() {
    let fleet = Fleet::builder().members(0).start();
    let (hub, owner) = (fleet.hub(), owner(&fleet));
    let of = |manifests: &[String]| bundle("own", &Vec::from_iter(manifests.iter().map(String::as_str)));
    let object = |version: &str, kind: &str, index| {
        format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: n{index}}}}}")
    };

    // The policies take these rights for granted in whoever has `edit`.
    let rule = |resource: &str, verbs: &[&str]| {
        let (resource, group) = resource.split_once('.').unwrap();
        json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}).to_string()
    };
    let writable = ORDINARY_KINDS.iter().map(|(_, resource)| *resource).chain(ALSO_WRITABLE);
    let rules = writable.map(|it| rule(it, &[&READ_VERBS[..], &WRITE_VERBS].concat()));
    let all = role("all", &Vec::from_iter(rules.chain(READ_ONLY.map(|it| rule(it, &READ_VERBS)))).join(", "));
    give(hub, "editor", &rule(&format!("roles.{RBAC}"), &["create"]));
    hub.kubectl(&["create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor"]).success();
    eventually(|| User::new(&fleet, "editor").tries(&all), |output| output.code == Some(0));
    owner.tries(&of(&[all, role_binding("all", "all")])).success();

    give(hub, "owner", "{apiGroups: [example.com], resources: ['*'], verbs: [create, patch, delete]}");
    let custom =
        |kinds| Vec::from_iter((0..kinds).map(|index| object("example.com/v1", &format!("Kind{index}"), index)));
    let ordinary = ORDINARY_KINDS.iter().cycle().zip(0..1000).map(|((kind, resource), index)| {
        object(format!("{}/v1", resource.split_once('.').unwrap().1).trim_start_matches('/'), kind, index)
    });
    let mut large = [Vec::from_iter(ordinary), custom(MOST_RIGHTS / 2)].concat();
    eventually(|| owner.tries(&of(&large)), |output| output.code == Some(0));
    owner.tries(&of(&custom(MOST_RIGHTS / 2 + 1))).fails(1, "more than the 24 rights");
    *large.last_mut().unwrap() = QUOTA.to_owned();
    owner.tries(&of(&large)).fails(1, "create resourcequotas");
}

#[test]
fn a_teams_application_is_placed_and_its_binding_never_meets_anothers_role() {
    let fleet = Fleet::start();
    let ([hub, a, b], owner) = (fleet.clusters(), owner(&fleet));
    b.apply(&role("app", "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}"));
    let reader = role("app", "{apiGroups: [''], resources: [configmaps, endpoints], verbs: [get, list, watch]}");
    let manifests = [reader, role_binding("app", "app"), binding("view", "view"), deployment_with("web", 0, "")];
    owner.apply(&bundle("app", &manifests.each_ref().map(String::as_str))).success();
    owner.apply(&override_of(DEPLOYMENTS, "{spec: {minReadySeconds: 5}}")).success();
    owner.apply(&placement_of("app", BUNDLES, "")).success();

    a.wait_present("RoleBinding", "app");
    b.wait_for("Deployment", "web", "/spec/minReadySeconds", 5);
    b.wait_present("RoleBinding", "view");
    wait_for_state(hub, "Role", "app", "b", "Conflict");
    assert_contains(&wait_for_state(hub, "RoleBinding", "app", "b", "Pending"), "it goes after Role");
    assert!(!b.has("RoleBinding", "app"));

    // Nor does a plain one, which the host let in for a harmless Role of that name.
    a.apply(&role("plain", "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}"));
    owner.apply(&role("plain", "")).success();
    owner.apply(&role_binding("plain", "plain")).success();
    owner.apply(&placement_of("plain", &format!("{{apiVersion: {RBAC}/v1, kind: '*', name: plain}}"), "")).success();
    b.wait_present("RoleBinding", "plain");
    assert_contains(&wait_for_state(hub, "RoleBinding", "plain", "a", "Pending"), "it goes after Role");
    assert!(!a.has("RoleBinding", "plain"));

    // The team may write Roles, so it may take this one over, and then the binding gives what the team wrote.
    owner.apply(&placement_of("app", BUNDLES, "conflict: Adopt, onDelete: Orphan")).success();
    b.wait_present("RoleBinding", "app");
    assert_eq!(b.field("Role", "app", "/rules/0/verbs"), json!(["get", "list", "watch"]));
    owner.kubectl("delete bundle/app override/mine placement/app").success();
}

#[test]
fn a_wildcard_neither_places_what_a_team_may_not_read_nor_takes_what_it_may_not_write() {
    let fleet = Fleet::start();
    let ([hub, a, b], owner) = (fleet.clusters(), owner(&fleet));
    for cluster in [hub, a] {
        cluster.apply(WIDGET_DEFINITION);
        cluster.wait_for_condition("CustomResourceDefinition", "widgets.$ID.example.com", "Established", "True");
    }
    hub.apply(QUOTA);
    hub.apply(A_WIDGET);
    hub.apply(&cluster_placement_of("quotas", QUOTAS, ""));
    b.wait_present("ResourceQuota", "quota");

    owner.apply(&wildcard_placement("all", "priority: 1000, clusters: {names: [a]}")).success();
    assert_contains(&wait_for_reason(hub, "Placement", "all", "Synced", "NotPlaced"), "may not read Widget");
    assert!(!a.has(WIDGET, "one"));
    assert_eq!(propagation(hub, "ResourceQuota", "quota")["spec"]["placement"]["name"], "quotas");
    let members = format!("--members={}", a.kubeconfig());
    let explained = fleet.cli(&["explain", "quota/quota", "--federation=$ID", &members]).success();
    assert_contains(&explained, "it does not name this kind");

    give(hub, "owner", "{apiGroups: [$ID.example.com], resources: [widgets], verbs: [list]}");
    a.wait_present(WIDGET, "one");
    fleet.cli(&["status", "--wait"]).success();

    // An administrator's manifest in a Bundle there does not replace the member's own at the team's word.
    let limits = "{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: []}}";
    a.apply(limits);
    hub.apply(&bundle("base", &[limits]));
    owner.apply(&placement_of("adopt", BUNDLES, "priority: 2000, conflict: Adopt, clusters: {names: [a]}")).success();
    wait_for_reason(hub, "Placement", "adopt", "Synced", "Conflict");
    a.delete("LimitRange", "limits");
    owner.apply(&placement_of("adopt", BUNDLES, "priority: 2000, clusters: {names: [a]}")).success();
    wait_ready(hub, "adopt");
    owner.apply(&placement_of("adopt", BUNDLES, "priority: 2000, onDelete: Orphan, clusters: {names: [a]}")).success();
    assert_contains(&wait_for_reason(hub, "Placement", "adopt", "Synced", "Refused"), "cannot orphan");
    hub.delete("Bundle", "base");
    a.wait_absent("LimitRange", "limits");
    assert_eq!(b.deletes(), []);
}

#[test]
fn nothing_is_placed_while_the_host_does_not_enforce_the_policies() {
    let fleet = Fleet::builder().members(1).start();
    let ([hub, a], owner) = (fleet.clusters(), owner(&fleet));
    owner.apply(&placement_of("own", BUNDLES, "")).success();
    hub.delete("ValidatingAdmissionPolicyBinding", "bundle-roles.muster.dev");
    let says =
        |answer: &Option<(u16, String)>| answer.as_ref().is_some_and(|it| it.0 == 503 && it.1.contains("bundle-roles"));
    eventually(|| fleet.muster.http_get("/readyz"), says);

    let unchecked = bundle("own", &[&binding("mine", "cluster-admin")]);
    wait_for(|| owner.apply(&unchecked).code, Some(0));
    assert_contains(&wait_for_reason(hub, "Placement", "own", "Synced", "Frozen"), "nobody's rights are checked");
    assert!(!a.has("RoleBinding", "mine"));

    assert_eq!(fleet.muster.terminate(), Some(0));
    fleet.muster.set_flags(&["--install-crds=false"]);
    fleet.muster.spawn();
    assert_eq!(fleet.muster.wait_exit(), Some(1));
    fleet.muster.wait_for_log("has no ValidatingAdmissionPolicyBinding bundle-roles.muster.dev");

    hub.apply(&bundle("own", &[&settings("reviewed", "fine")]));
    hub.kubectl(&["apply", "--server-side", "-f", &fleet.file("crds.yaml", &fleet.cli(&["crds"]).success())]).success();
    fleet.muster.start();
    a.wait_present("ConfigMap", "reviewed");
    assert!(!a.has("RoleBinding", "mine"));
}
