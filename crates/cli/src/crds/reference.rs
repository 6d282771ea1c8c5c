//! Writes `docs/api.md` from the CRDs' schemas. It is a test, so none of it is in the released binary.

use std::{collections::BTreeMap, env, fs};

use muster_plan::json::{items, text};
use serde_json::{Value, json};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/api.md");
const UPDATE: &str = "MUSTER_UPDATE_DOCS=1 cargo test --workspace --bins api_reference";
const HEAD: &str = "| Field | Type | Required | Description |\n|---|---|---|---|\n";
/// The types that are described once, at the end: each one's name, a field that only it has, and its purpose.
const SHARED: [(&str, &str, &str); 2] = [
    ("LabelSelector", "matchLabels", "A Kubernetes label selector. An object must meet every part of it."),
    (
        "Condition",
        "lastTransitionTime",
        "One aspect of an object's state. Each kind's `status.conditions` names its own.",
    ),
];
const INTRODUCTION: &str = "\
In a field's path, `[]` stands for each item of a list, and `*` for each value of a map. A required field is needed only
when the object that holds it is present. A duration is written like `30s`, `5m` or `1h30m`. muster writes every
`status`. `kubectl explain placement.spec` shows the same descriptions in a terminal.";

#[derive(Default)]
struct Rows<'a> {
    /// Each field's path, and its row of the table.
    rows: Vec<(String, String)>,
    /// Where each set of fields was first listed.
    listed: Vec<(&'a Value, String)>,
    shared: BTreeMap<&'static str, &'a Value>,
}

impl<'a> Rows<'a> {
    fn of(schema: &'a Value) -> Self {
        let mut rows = Self::default();
        rows.add_fields("", schema);
        rows
    }

    /// Required fields come first.
    fn add_fields(&mut self, prefix: &str, parent: &'a Value) {
        let is_required = |name: &str| items(&parent["required"]).contains(&json!(name));
        let mut fields: Vec<_> = parent["properties"].as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| (!is_required(name), *name));
        for (name, field) in fields {
            let path = format!("{prefix}{name}");
            let (containers, suffix, inner) = match (&field["items"], &field["additionalProperties"]) {
                (item @ Value::Object(_), _) => ("list of ", "[]", item),
                (_, value @ Value::Object(_)) => ("map of ", ".*", value),
                _ => ("", "", field),
            };
            let own_fields = &inner["properties"];
            let shared = SHARED.iter().find(|(_, marker, _)| own_fields[marker].is_object()).map(|(name, ..)| *name);
            let earlier = self.listed.iter().find(|(fields, _)| *fields == own_fields).map(|(_, at)| at.clone());
            let mut notes = vec![text(&field["description"]).to_owned()];
            notes.extend(earlier.iter().map(|at| format!("It has the same fields as `{at}`.")));
            notes.extend(constraints(field));
            notes.extend(constraints(inner).into_iter().filter(|_| inner != field));
            let kind = shared.map_or_else(|| type_name(inner).into(), |it| format!("[{it}](#{})", it.to_lowercase()));
            let (required, notes) = (if is_required(name) { "yes" } else { "" }, escape(&notes.join(" ")));
            self.rows.push((path.clone(), format!("| `{path}` | {containers}{kind} | {required} | {notes} |\n")));
            if let Some(name) = shared {
                self.shared.insert(name, inner);
            } else if own_fields.is_object() && earlier.is_none() {
                self.listed.push((own_fields, format!("{path}{suffix}")));
                self.add_fields(&format!("{path}{suffix}."), inner);
            }
        }
    }

    fn table(&self, except: &[(String, String)]) -> String {
        self.rows.iter().filter(|row| !except.contains(row)).fold(HEAD.into(), |table, (_, row)| table + row)
    }
}

fn type_name(schema: &Value) -> &str {
    match text(&schema["type"]) {
        "" => "any",
        _ if text(&schema["pattern"]).contains("(h|m|s|ms)") => "duration",
        _ if schema["format"] == "date-time" => "time",
        other => other,
    }
}

/// What the API server fills in and what it refuses, as sentences.
fn constraints(schema: &Value) -> Vec<String> {
    let allowed = Vec::from_iter(items(&schema["enum"]).iter().map(|value| format!("`{}`", text(value))));
    let mut notes = Vec::from_iter((!allowed.is_empty()).then(|| format!("One of {}.", allowed.join(", "))));
    let is_duration = type_name(schema) == "duration";
    let bounds = [
        ("minimum", "At least", ""),
        ("maximum", "At most", ""),
        ("maxLength", "At most", " characters"),
        ("maxItems", "At most", " items"),
        ("maxProperties", "At most", " entries"),
    ];
    for (key, words, unit) in bounds.into_iter().filter(|_| !is_duration) {
        // Every count is at least 0, and fits in 32 bits.
        let bound = schema[key].as_f64().filter(|bound| *bound != 0.0 && bound.abs() < f64::from(i32::MAX));
        notes.extend(bound.map(|bound| format!("{words} {bound}{unit}.")));
    }
    notes.extend((schema["minItems"] == 1 || schema["minLength"] == 1).then(|| "Not empty.".into()));
    let pattern = schema["pattern"].as_str().filter(|_| !is_duration);
    notes.extend(pattern.map(|pattern| format!("Matches `{pattern}`.")));
    notes.extend(schema.get("default").map(|value| format!("The default is `{value}`.")));
    let rules = items(&schema["x-kubernetes-validations"]).iter().filter_map(|rule| rule["message"].as_str());
    notes.extend(rules.map(|message| format!("Rule: {message}.")));
    notes
}

/// Keeps Markdown from reading a description as a table's edge or as emphasis.
fn escape(words: &str) -> String {
    let parts =
        words.split('`').enumerate().map(|(at, it)| if at % 2 == 0 { it.replace('*', r"\*") } else { it.into() });
    Vec::from_iter(parts).join("`").replace('|', r"\|")
}

fn page() -> String {
    let crds = Vec::from_iter(muster_api::crds().iter().map(|crd| json!(crd.spec)));
    let (mut contents, mut sections) = (String::new(), String::new());
    let mut kinds = BTreeMap::<&str, Rows>::new();
    for crd in &crds {
        let (kind, schema) = (text(&crd["names"]["kind"]), &crd["versions"][0]["schema"]["openAPIV3Schema"]);
        let (scope, purpose, rows) = (text(&crd["scope"]), text(&schema["description"]), Rows::of(schema));
        contents += &format!("| [{kind}](#{}) | {scope} | {purpose} |\n", kind.to_lowercase());
        sections += &format!("\n## {kind}\n\n{purpose}\n\nScope: {scope}.");
        sections += &match kind.strip_prefix("Cluster").and_then(|twin| kinds.get_key_value(twin)) {
            None => format!("\n\n{}", rows.table(&[])),
            Some((name, twin)) => {
                let has = |path: &String| rows.rows.iter().any(|(own, _)| own == path);
                assert!(twin.rows.iter().all(|(path, _)| has(path)), "{kind} lacks a field of {name}");
                let (link, table) = (format!("[{name}](#{})", name.to_lowercase()), rows.table(&twin.rows));
                format!(" It has every field of {link}. These are added, or differ:\n\n{table}")
            }
        };
        kinds.insert(kind, rows);
    }
    for (name, _, purpose) in SHARED {
        let schema = kinds.values().find_map(|rows| rows.shared.get(name)).unwrap();
        sections += &format!("\n## {name}\n\n{purpose}\n\n{}", Rows::of(schema).table(&[]));
    }
    format!(
        "# API reference\n\n<!-- Generated from the doc comments in crates/api, by `{UPDATE}`. -->\n\n\
         Every kind has `apiVersion: {}`.\n\n| Kind | Scope | Purpose |\n|---|---|---|\n{contents}\n{INTRODUCTION}\n{sections}",
        muster_api::API_VERSION
    )
}

#[test]
fn the_api_reference_is_current() {
    if env::var_os("MUSTER_UPDATE_DOCS").is_some() {
        fs::write(PAGE, page()).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap_or_default() == page(), "docs/api.md is out of date; run `{UPDATE}`");
}
