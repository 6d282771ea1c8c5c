//! The rights that each kind needs of its author, in CEL that Kubernetes 1.30 understands.

use serde_json::json;

use super::policy::{Needs, may};
use crate::rights::ORDINARY_KINDS;

const RBAC: &str = "rbac.authorization.k8s.io";
const ANY_CHANGE: &[&str] = &["CREATE", "UPDATE", "DELETE"];

/// The group of `it`, a manifest or a selector. A wildcard without a version covers every group.
const GROUP_OF: &str = "(!has(it.apiVersion) ? '*' : it.apiVersion.contains('/') ? it.apiVersion.split('/')[0] : '')";

/// `resource.group` for each of a list of manifests or selectors. A policy cannot ask discovery, and the host need not
/// have a bundled kind at all, so the plural is the regular one.
fn resources(list: &str) -> String {
    let plural = "[it.kind.lowerAscii()].map(k, k in ['*', 'endpoints'] ? k : k.matches('([sxz]|[cs]h)$') ? k + 'es' \
                  : k.matches('[^aeiou]y$') ? k.substring(0, k.size() - 1) + 'ies' : k + 's')[0]";
    format!("{list}.map(it, {plural} + '.' + {GROUP_OF})")
}

/// Each verb on each of a list of resources.
fn rights(verbs: &[&str], resources: &str) -> String {
    Vec::from_iter(verbs.iter().map(|verb| format!("{resources}.map(r, '{verb} ' + r + ' ')"))).join(" + ")
}

/// A list in the spec of `object` or `oldObject`, either of which may be absent.
fn list_in(object: &str, field: &str) -> String {
    format!("({object} == null ? [] : dyn({object}).spec.?{field}.orValue([]))")
}

const NO_LISTS: (&str, &str) = (
    "variables.manifests.all(it, !it.kind.endsWith('List') || !has(it.items))",
    "the host cannot check what a List holds; put its items in spec.manifests, as `muster bundle` does",
);

fn of_manifests(object: &str, operations: &'static [&'static str], verbs: &[&str], advice: &'static str) -> Needs {
    let variables = vec![
        ("manifests", list_in(object, "manifests")),
        ("all", resources("variables.manifests")),
        ("common", json!(ORDINARY_KINDS.map(|(_, resource)| resource)).to_string()),
        // Each of the common kinds only once, or a large Bundle would use up the budget.
        (
            "resources",
            "variables.common.filter(r, r in variables.all) + variables.all.filter(r, !(r in variables.common))".into(),
        ),
        ("needed", rights(verbs, "variables.resources")),
    ];
    Needs { resource: "bundles", operations, exempt: None, variables, rules: vec![NO_LISTS], advice }
}

pub fn bundles() -> Needs {
    let advice = "A Bundle needs create and patch on each kind that it holds.";
    of_manifests("object", &["CREATE", "UPDATE"], &["create", "patch"], advice)
}

pub fn bundle_removals() -> Needs {
    let advice = "To change or delete a Bundle, you need delete on each kind that it holds now.";
    of_manifests("oldObject", &["UPDATE", "DELETE"], &["delete"], advice)
}

/// As RBAC's own check against escalation. A binding to a Role of the same Bundle gives only what that Role was checked
/// for, and muster writes it only where that very Role is in place.
pub fn bundle_roles() -> Needs {
    let manifests = list_in("object", "manifests");
    let of_kind = |kind: &str| format!("{manifests}.filter(it, it.kind == '{kind}' && it.apiVersion == '{RBAC}/v1')");
    let of_other_version =
        format!("{manifests}.filter(it, it.apiVersion.startsWith('{RBAC}/') && it.apiVersion != '{RBAC}/v1')");
    // Joining and splitting flattens a list.
    let granted = "variables.roles.filter(it, has(it.rules) && it.rules != null).map(it, it.rules.map(rule, \
                   rule.apiGroups.map(g, rule.resources.map(r, rule.verbs.map(v, v + ' ' + r + '.' + g + ' ')\
                   .join('|')).join('|')).join('|')).join('|')).join('|').split('|')";
    let bound = format!(
        "{}.map(it, it.roleRef).filter(ref, ref.kind != 'Role' || variables.roles.all(it, it.metadata.name != ref.name))\
         .map(ref, 'bind ' + ref.kind.lowerAscii() + 's.{RBAC} ' + ref.name)",
        of_kind("RoleBinding")
    );
    Needs {
        resource: "bundles",
        operations: &["CREATE", "UPDATE"],
        exempt: Some(may("'escalate'", &format!("'{RBAC}'"), "'roles'", "''")),
        variables: vec![
            ("unchecked", of_other_version),
            ("roles", of_kind("Role")),
            ("needed", format!("{bound} + {granted}")),
        ],
        rules: vec![("variables.unchecked.size() == 0", "write Roles and RoleBindings in version v1")],
        advice: "A Role in a Bundle may grant only rights that you have, and a RoleBinding needs bind on its role \
                 unless the Bundle holds that Role.",
    }
}

/// What an Override makes of an object cannot be seen here, so it needs the right to make anything of it.
pub fn overrides() -> Needs {
    let selectors = format!("({} + {})", list_in("object", "resources"), list_in("oldObject", "resources"));
    let selected = format!("{}.map(r, r == 'bundles.muster.dev' ? '*.*' : r)", resources(&selectors));
    let grants = json!([format!("escalate roles.{RBAC} "), format!("bind clusterroles.{RBAC} ")]);
    let needed = format!(
        "{} + (variables.resources.exists(r, r == '*.*' || r.endsWith('.{RBAC}')) ? {grants} : [])",
        rights(&["patch"], "variables.resources")
    );
    Needs {
        resource: "overrides",
        operations: ANY_CHANGE,
        exempt: None,
        variables: vec![("resources", selected), ("needed", needed)],
        rules: Vec::new(),
        advice: "An Override needs patch on all that it can select, and escalate and bind for Roles and RoleBindings. \
                 Name your own kinds, rather than a Bundle or kind '*'.",
    }
}

/// A Placement creates, changes and removes copies of what it governs. `kind: "*"` is checked here for the ordinary
/// kinds, and for the others by muster as it meets them.
pub fn placements() -> Needs {
    const VERBS: &[&str] = &["list", "patch", "delete"];
    let selectors = format!("({} + {})", list_in("object", "resources"), list_in("oldObject", "resources"));
    let ordinary = Vec::from_iter(ORDINARY_KINDS.iter().map(|(_, resource)| *resource).chain(["bundles.muster.dev"]));
    let selected = format!(
        "variables.given.filter(r, !r.startsWith('*')) + {}.filter(r, '*.*' in variables.given || \
         '*.' + r.split('.', 2)[1] in variables.given)",
        json!(ordinary)
    );
    let dependencies = format!(
        "object == null || !dyn(object).spec.?dependencies.orValue(true) || variables.present.all(r, r in {}) ? [] : {}",
        json!(["configmaps.", "persistentvolumeclaims.", "secrets.", "services."]),
        json!(["configmaps.", "persistentvolumeclaims.", "secrets.", "serviceaccounts."]),
    );
    let hands_over = "object != null && [dyn(object).spec].all(spec, spec.?conflict.orValue('') == 'Adopt' || \
                      spec.?onDelete.orValue('') == 'Orphan' || spec.?release.orValue(false))";
    let handed_over =
        "variables.handsOver ? variables.present.filter(r, r.startsWith('*')) + variables.dependencies : []";
    let needed = [
        rights(VERBS, "variables.selected"),
        rights(&["list"], "variables.dependencies"),
        rights(&["patch", "delete"], "variables.handedOver"),
        rights(&["patch"], "variables.excluded"),
        // A Bundle may be an administrator's, and hold anything.
        "(object != null && dyn(object).spec.?release.orValue(false) && 'bundles.muster.dev' in variables.present ? \
         ['patch *.* '] : [])"
            .to_owned(),
    ];
    Needs {
        resource: "placements",
        operations: ANY_CHANGE,
        exempt: None,
        variables: vec![
            ("given", resources(&selectors)),
            ("present", resources(&list_in("object", "resources"))),
            ("excluded", resources(&list_in("object", "exclude"))),
            ("selected", selected),
            ("dependencies", dependencies),
            ("handsOver", hands_over.to_owned()),
            ("handedOver", handed_over.to_owned()),
            ("needed", needed.join(" + ")),
        ],
        rules: Vec::new(),
        advice: "Check each kind's spelling and apiVersion. A Placement needs list, patch and delete on what it selects, \
                 patch on what it excludes, and list on its dependencies. Adopt, Orphan and release need them on every \
                 kind (*.*), unless it names its kinds.",
    }
}
