//! OverridePolicies as Overrides.
//!
//! The two differ in their order, and in what an image or a label change touches. So each object is rendered both ways,
//! and one that would come out otherwise gets an Override of its own, which spells out Karmada's result.

use std::collections::{BTreeMap, BTreeSet};

use json_patch::{PatchOperation, diff};
use muster_api::{ClusterSet, MemberName, ObjectKey};
use muster_plan::{
    json::{cut_keys, items, kind_of, text},
    overrides::apply_rules,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    clusters::{Affinity, Clusters},
    overriders::{Image, Overriders, add_maps},
    selector::{Selector, Subject, check},
};
use crate::{
    source::{Faults, Rest, Source},
    translation::{LONGEST_LIST, Tidied, Translation, own_name, selector, step},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    resource_selectors: Vec<Selector>,
    override_rules: Vec<Rule>,
    target_cluster: Option<Affinity>,
    overriders: Overriders,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    target_cluster: Option<Affinity>,
    overriders: Overriders,
}

struct Policy<'a> {
    key: &'a ObjectKey,
    selectors: Vec<Selector>,
    rules: Vec<(ClusterSet, Overriders)>,
    faults: Faults,
    /// Whether an Override can say the same of any object, and holds no Secret's data.
    is_general: bool,
}

/// What Karmada has made of each object for each member.
type Works<'a> = BTreeMap<(ObjectKey, &'a str), &'a Value>;

impl<'a> Policy<'a> {
    fn read(key: &'a ObjectKey, object: &Value, clusters: &Clusters) -> Self {
        let mut faults = Faults::default();
        let Spec { mut override_rules, target_cluster, overriders, rest, mut resource_selectors } = faults.spec(object);
        if !faults.is_empty() {
            resource_selectors = Vec::deserialize(&object["spec"]["resourceSelectors"]).unwrap_or_default();
        }
        faults.unknown("spec", &rest);
        if override_rules.is_empty() {
            override_rules.push(Rule { target_cluster, overriders });
        }
        let rules = Vec::from_iter(override_rules.into_iter().enumerate().map(|(index, it)| {
            (
                clusters.set(
                    &it.target_cluster.unwrap_or_default(),
                    &format!("spec.overrideRules[{index}].targetCluster"),
                    &mut faults,
                ),
                it.overriders,
            )
        }));
        let sets_data = rules
            .iter()
            .flat_map(|(_, it)| it.paths())
            .any(|path| path.starts_with("/data") || path.starts_with("/stringData"));
        let may_hold_secrets =
            sets_data && (resource_selectors.is_empty() || resource_selectors.iter().any(|it| it.kind == "Secret"));
        check(&resource_selectors, &mut faults);
        let count = rules.iter().map(|(_, it)| Some(it.rules()?.len())).sum::<Option<usize>>();
        Self {
            key,
            selectors: resource_selectors,
            is_general: count.is_some_and(|it| it <= LONGEST_LIST) && !may_hold_secrets,
            rules,
            faults,
        }
    }

    fn fit(&self, subject: &Subject) -> Option<u8> {
        let is_within = self.key.namespace.is_empty() || self.key.namespace == subject.key.namespace;
        if self.selectors.is_empty() { is_within.then_some(0) } else { subject.fit(self.key, &self.selectors) }
    }

    fn manifest_rules(&self) -> Vec<Value> {
        let aimed = |set: &ClusterSet, mut rule: Value| {
            (*set != ClusterSet::default()).then(|| rule["clusters"] = json!(set));
            rule
        };
        self.rules
            .iter()
            .flat_map(|(set, it)| it.rules().into_iter().flatten().map(move |rule| aimed(set, rule)))
            .collect()
    }
}

/// Takes out of `templates` those whose overrides cannot be translated.
pub fn translate(
    source: &Source,
    clusters: &Clusters,
    templates: &mut BTreeMap<ObjectKey, Tidied>,
    out: &mut Translation,
) {
    let given = source
        .all()
        .filter(|(key, _)| &*key.kind.group == "policy.karmada.io" && key.kind.kind.ends_with("OverridePolicy"));
    let policies = Vec::from_iter(given.map(|(key, object)| Policy::read(key, object, clusters)));
    let works = works(source);
    // For each policy, the objects that it selects, and whether each is left to its general Override.
    let mut selected = vec![Vec::new(); policies.len()];
    templates.retain(|key, template| {
        let subject = Subject::new(key, source.get(key).unwrap_or(&Value::Null));
        let mut fitting = Vec::from_iter(policies.iter().enumerate().filter_map(|(index, it)| Some((it.fit(&subject)?, it, index))));
        fitting.sort_by_key(|(fit, it, _)| (!it.key.namespace.is_empty(), *fit, &it.key.name));
        let own = Vec::from_iter(fitting.iter().map(|it| it.1));
        let outcome = if own.iter().all(|it| it.faults.is_empty()) { own_rules(key, template, &own, clusters, &works).map_err(Some) } else { Err(None) };
        let api_version = &template.written["apiVersion"];
        fitting.iter().for_each(|(_, _, index)| selected[*index].push((key.clone(), api_version.clone(), outcome == Ok(None))));
        match &outcome {
            Ok(Some(rules)) if !rules.is_empty() && out.covers(key) => {
                let spec = json!({"resources": [selector(api_version, key, false)], "rules": rules});
                let name = format!("imported-{}", own_name(key));
                out.add(Translation::policy("Override", &key.namespace, &name, spec), key.kind.is("", "Secret"));
                out.note(key, "", &format!("the Override {name} spells out its overrides for today's clusters, and fails if the template changes there"));
            }
            Err(Some(why)) if out.covers(key) => out.refuse_field(key, "", why),
            _ => {}
        }
        outcome.is_ok()
    });
    policies.into_iter().zip(selected).for_each(|(policy, selected)| add_general(policy, &selected, out));
}

fn works(source: &Source) -> Works<'_> {
    let manifests = source.of("work.karmada.io", "Work").flat_map(|(key, work)| {
        let member = key.namespace.trim_start_matches("karmada-es-");
        let key =
            |it: &Value| ObjectKey::new(kind_of(it), text(&it["metadata"]["namespace"]), text(&it["metadata"]["name"]));
        items(&work["spec"]["workload"]["manifests"]).iter().map(move |it| ((key(it), member), it))
    });
    manifests.collect()
}

fn add_general(policy: Policy, selected: &[(ObjectKey, Value, bool)], out: &mut Translation) {
    let (key, rules, is_wide) = (policy.key, policy.manifest_rules(), policy.key.namespace.is_empty());
    if !out.covers(key) && !selected.iter().any(|(key, ..)| out.covers(key)) {
        return;
    }
    if !policy.faults.is_empty() {
        return out.refuse(key, policy.faults);
    }
    if !policy.is_general {
        return out.note(
            key,
            "spec.overrideRules",
            "its effect depends on each object, so it reaches only those that it selects today",
        );
    }
    // What it sets in a Secret is as secret as that, so each Secret has an Override of its own.
    let others = selected.iter().filter(|(key, ..)| !key.kind.is("", "Secret"));
    let mut resources =
        Vec::from_iter(policy.selectors.iter().filter(|it| it.kind != "Secret").map(|it| json!(it.translated(key))));
    if policy.selectors.is_empty() {
        let kinds = BTreeSet::from_iter(
            others.clone().filter(|it| it.2).map(|(key, version, _)| (text(version), &key.kind.kind)),
        );
        resources.extend(kinds.into_iter().map(|(version, kind)| json!({"apiVersion": version, "kind": kind})));
        out.note(key, "spec.resourceSelectors", "it has none, so its Override names the kinds that it changes today");
    }
    let mut exclude =
        Vec::from_iter(others.filter(|it| !it.2).map(|(key, version, _)| selector(version, key, is_wide)));
    // What it names and excludes, it need not mention.
    exclude.retain(|it| {
        resources.extract_if(.., |named| named == it).count() == 0
            || is_wide
            || resources.iter().any(|it| it["name"].is_null())
    });
    if exclude.len().max(resources.len()) > LONGEST_LIST {
        out.held_back.extend(selected.iter().filter(|it| it.2).map(|it| it.0.clone()));
        out.refuse_field(
            key,
            "spec.resourceSelectors",
            &format!("its Override would need over {LONGEST_LIST} selectors or exclusions; split it"),
        );
    } else if !resources.is_empty() && !rules.is_empty() {
        out.add(
            Translation::policy(
                "Override",
                &key.namespace,
                &key.name,
                json!({"resources": resources, "exclude": exclude, "rules": rules}),
            ),
            false,
        );
    }
}

/// The rules of the object's own Override, unless the general ones do. `policies` are in Karmada's order.
fn own_rules(
    key: &ObjectKey,
    template: &mut Tidied,
    policies: &[&Policy],
    clusters: &Clusters,
    works: &Works,
) -> Result<Option<Vec<Value>>, String> {
    let all =
        Vec::from_iter(policies.iter().flat_map(|policy| policy.rules.iter().map(move |(set, it)| (*policy, set, it))));
    let is_default = |path: &str| template.whole.pointer(path).is_some() && template.written.pointer(path).is_none();
    if all
        .iter()
        .flat_map(|it| it.2.paths())
        .any(|path| is_default(path) || path.rsplit_once('/').is_some_and(|(parent, _)| is_default(parent)))
    {
        template.written = template.whole.clone();
    }
    let (template, mut groups) = (&template.written, BTreeMap::<Vec<usize>, Vec<&MemberName>>::new());
    for (name, labels) in clusters.all.iter().filter(|_| !all.is_empty()) {
        groups
            .entry((0..all.len()).filter(|index| all[*index].1.contains(name, labels)).collect())
            .or_default()
            .push(name);
    }
    let render =
        |rules: Vec<Value>| apply_rules(&key.kind, template, Vec::deserialize(Value::from(rules)).ok()?).ok().map(bare);
    let (mut is_general, mut results) =
        (policies.iter().all(|it| it.is_general) && !key.kind.is("", "Secret"), Vec::new());
    let mut unknown = Vec::new();
    let work_in = |name: &MemberName| works.get(&(key.clone(), &**name)).copied();
    for (indexes, members) in groups.iter().filter(|(indexes, _)| !indexes.is_empty()) {
        let (mut rules, work) =
            (Vec::from_iter(indexes.iter().map(|index| all[*index])), members.iter().find_map(|name| work_in(name)));
        if rules.iter().any(|it| it.2.needs_work()) && work.is_none() {
            clusters
                .all
                .keys()
                .find_map(work_in)
                .ok_or("a fieldOverrider's result is in its Works, which were not read; export those too")?;
            // Until someone says what such a member should get, it gets nothing.
            let refusal = step("test", "/metadata/name", &"write this member's fieldOverrider here".into());
            unknown.push(json!({"clusters": {"names": members}, "jsonPatch": [refusal]}));
            continue;
        }
        let theirs = rules
            .iter()
            .try_fold(template.clone(), |object, it| it.2.apply(object, work.unwrap_or(&Value::Null)))
            .map(bare);
        rules.sort_by_key(|(policy, ..)| (policy.key.namespace.is_empty(), &policy.key.name));
        is_general = is_general && render(rules.iter().flat_map(|it| it.2.rules()).flatten().collect()) == theirs;
        results.push((members, theirs));
    }
    if is_general || policies.is_empty() {
        return Ok(None);
    }
    let mut rules = unknown;
    for (members, theirs) in results {
        let theirs = theirs.ok_or_else(|| format!("its overrides fail on it for {}; correct them", members[0]))?;
        let is_exact = |rule: &Value| render(vec![rule.clone()]).as_ref() == Some(&theirs);
        if theirs != bare(template.clone()) {
            let rule =
                [true, false].into_iter().map(|by_images| spelt_out(template, &theirs, by_images)).find(is_exact);
            let mut rule = rule.ok_or_else(|| {
                format!("its overrides for {} change what an Override may not; correct them", members[0])
            })?;
            rule["clusters"] = json!({"names": members});
            rules.push(rule);
        }
    }
    rules.sort_by_key(|rule| rule["clusters"].to_string());
    if rules.len() > LONGEST_LIST {
        Err(format!("its overrides need over {LONGEST_LIST} rules; use the MemberClusters' values"))
    } else {
        Ok(Some(rules))
    }
}

fn bare(mut object: Value) -> Value {
    ["/metadata/labels", "/metadata/annotations"].into_iter().for_each(|map| cut_keys(&mut object, map, |_, _| false));
    object
}

/// The rule that turns one into the other. It tests what it replaces, so that it never hides a later edit of the template.
fn spelt_out(before: &Value, after: &Value, by_images: bool) -> Value {
    let (mut steps, mut images) = (Vec::new(), Vec::new());
    let [before, after] = [before, after].map(|it| {
        let mut object = it.clone();
        add_maps(&mut object);
        object
    });
    let mut current = before.clone();
    for operation in diff(&before, &after).0 {
        let (path, written) = (operation.path().to_string(), json!(operation));
        let old = current.pointer(&path).filter(|_| !matches!(operation, PatchOperation::Add(_)));
        match old.and_then(Value::as_str).filter(|_| by_images && path.ends_with("/image")).map(Image::parse) {
            Some(mut old) => {
                let new = Image::parse(text(&written["value"]));
                let changed = new.0.iter().enumerate().filter(|(part, value)| old.0[*part] != **value);
                let mut change =
                    Value::from_iter(changed.map(|(part, value)| (Image::field(part, value), value.as_str())));
                old.0[2].clear();
                change["name"] = old.text().into();
                images.push(change);
            }
            None => steps.extend(old.map(|old| step("test", &path, old)).into_iter().chain([step(
                text(&written["op"]),
                &path,
                &written["value"],
            )])),
        }
        json_patch::patch(&mut current, &[operation]).ok();
    }
    [("jsonPatch", steps), ("images", images)].into_iter().filter(|(_, list)| !list.is_empty()).collect()
}
