//! `muster rules test`: reads objects as muster would read copies in a member, with no cluster.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use muster_api::{GROUP, KindRule, ResourceRef};
use muster_plan::{
    health::judge,
    json::{items, kind_of, text},
    kinds::is_built_in,
    references::{names_at, references},
    rules::{CustomKind, ParsedRule, ScalePaths, rule_for},
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    manifests::{Files, Manifest, refuse},
    output::{Format, lines, safe, say, warn},
    plan::schema,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Print this format in place of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    resource: ResourceRef,
    rule: Option<String>,
    health: String,
    message: Box<str>,
    replicas: Option<u32>,
    ready_replicas: Option<u32>,
    references: Vec<String>,
    /// By pointer. Null for a field that the object lacks.
    leave: BTreeMap<String, Value>,
    sum: BTreeMap<String, Value>,
    /// What looks like a mistake.
    #[serde(skip)]
    doubts: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut manifests = args.files.read()?;
    schema::check(&mut manifests)?;
    let (rules, others): (Vec<_>, Vec<_>) =
        manifests.into_iter().partition(|it| kind_of(&it.object).is(GROUP, "KindRule"));
    let mut others = unbundled(others)?;
    others.retain(|it| !is_built_in(&kind_of(&it.object).group) || it.object["kind"] == "CustomResourceDefinition");
    let is_definition = |it: &Manifest| kind_of(&it.object).is("apiextensions.k8s.io", "CustomResourceDefinition");
    let (definitions, objects): (Vec<_>, Vec<_>) = others.into_iter().partition(is_definition);
    let parse = |it: &Manifest| serde_json::from_value::<KindRule>(it.object.clone()).context(it.place.clone());
    let parsed = rules.iter().map(|it| Ok(Arc::new(parse(it)?.into()))).collect::<Result<Vec<Arc<ParsedRule>>>>()?;
    let refusals =
        rules.iter().zip(&parsed).filter_map(|(it, rule)| Some(format!("{}: {}", it.place, rule.refusal(&parsed)?.1)));
    refuse(&Vec::from_iter(refusals))?;
    ensure!(
        !objects.is_empty(),
        "the files hold no object of a custom kind to try a rule on; add one, with its status"
    );

    let readings: Vec<_> = objects.iter().map(|it| read(&it.object, &parsed, &definitions)).collect();
    for rule in parsed.iter().filter_map(|it| it.rule.as_ref()) {
        if readings.iter().all(|it| it.rule.as_ref() != Some(&rule.origin)) {
            warn(safe(&format!("{} is for {}, and no object is of that kind", rule.origin, rule.spec.group_kind())));
        }
    }
    readings.iter().flat_map(|it| &it.doubts).for_each(|doubt| warn(safe(doubt)));
    match args.output {
        Some(format) => format.print(&readings),
        None => say(Vec::from_iter(readings.iter().map(render)).join("\n\n")),
    }
}

/// The manifests with those of each Bundle in its place, and without muster's other kinds.
fn unbundled(manifests: Vec<Manifest>) -> Result<Vec<Manifest>> {
    let (own, mut all): (Vec<_>, Vec<_>) = manifests.into_iter().partition(|it| &*kind_of(&it.object).group == GROUP);
    let kinds = muster_api::crds();
    for Manifest { place, object } in own {
        let kind = text(&object["kind"]);
        ensure!(
            kinds.iter().any(|it| it.spec.names.kind == kind),
            "{place}: muster has no kind {}; a rule is a KindRule",
            safe(kind)
        );
        all.extend(
            items(&object["spec"]["manifests"]).iter().map(|it| Manifest { place: place.clone(), object: it.clone() }),
        );
    }
    Ok(all)
}

fn doubts(object: &Value, kind: Option<&CustomKind>) -> Vec<String> {
    let Some((kind, rule)) = kind.and_then(|it| Some((it, it.rule.as_ref()?))) else {
        return vec!["no rule is for its kind, so it is judged by its conditions".into()];
    };
    let counted = kind.replicas_at().filter(|it| !object.pointer(it).is_some_and(Value::is_u64));
    let ready = rule.spec.replicas.iter().filter_map(|it| it.ready.as_deref());
    let misfits = ready.chain(kind.sums(false)).filter(|it| object.pointer(it).is_some_and(|it| !it.is_number()));
    let numbers = counted.into_iter().chain(misfits).map(|pointer| format!("it has no number at {pointer}"));
    // A built-in rule names many fields, of which an object uses few.
    let paths = rule.spec.references.iter().flatten().filter(|_| !rule.is_built_in());
    let unused = paths.filter(|it| names_at(object, &it.path).next().is_none());
    numbers.chain(unused.map(|it| format!("it has no name at {}", it.path))).collect()
}

fn read(object: &Value, rules: &[Arc<ParsedRule>], definitions: &[Manifest]) -> Reading {
    let (kind, api_version, metadata) = (kind_of(object), text(&object["apiVersion"]), &object["metadata"]);
    let defines = |crd: &&Value| kind.is(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
    let definition = definitions.iter().map(|it| &it.object).find(defines);
    let scale = definition.and_then(|crd| ScalePaths::read(crd, api_version.rsplit('/').next()));
    let custom = CustomKind::new(scale, rule_for(&kind, rules));
    let vitals = judge(&kind.group, &kind.kind, object, custom.as_ref());
    let value = |pointer: &str| (pointer.to_owned(), object.pointer(pointer).cloned().unwrap_or_default());
    let key = muster_api::ObjectKey::new(kind.clone(), text(&metadata["namespace"]), text(&metadata["name"]));
    let referred = references(&kind, object, custom.as_ref());
    Reading {
        resource: ResourceRef::new(api_version, &key),
        doubts: doubts(object, custom.as_ref()).into_iter().map(|doubt| format!("{key}: {doubt}")).collect(),
        rule: custom.as_ref().and_then(|it| Some(it.rule.as_ref()?.origin.clone())),
        health: format!("{:?}", vitals.health),
        message: vitals.message,
        replicas: vitals.replicas.map(|it| it.desired),
        ready_replicas: vitals.replicas.map(|it| it.ready),
        references: referred.iter().map(|it| format!("{}/{}", it.kind.kind, it.name)).collect(),
        leave: custom.iter().flat_map(CustomKind::leave).map(|pointer| value(pointer)).collect(),
        sum: custom.iter().flat_map(|it| it.sums(false)).map(value).collect(),
    }
}

fn render(it: &Reading) -> String {
    let values = |all: &BTreeMap<String, Value>| {
        let shown = |(pointer, value): (&String, &Value)| match value {
            Value::Null => format!("{pointer} (absent)"),
            value => format!("{pointer} = {value}"),
        };
        Vec::from_iter(all.iter().map(shown)).join(", ")
    };
    let ready = it.replicas.map(|wanted| format!("{} of {wanted} ready", it.ready_replicas.unwrap_or(0)));
    let rows = [
        ("Rule:", it.rule.clone().unwrap_or_else(|| "none".into())),
        ("Health:", it.health.clone()),
        ("Message:", it.message.to_string()),
        ("Replicas:", ready.unwrap_or_default()),
        ("Refers to:", it.references.join(", ")),
        ("Leave:", values(&it.leave)),
        ("Sum:", values(&it.sum)),
    ];
    let rows =
        rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("  {name:<11}{value}"));
    lines([it.resource.key().to_string()].into_iter().chain(rows))
}
