//! Checks muster's own kinds against their CRDs, as an API server would. No fault quotes a value: it may be a Secret's.

use std::collections::HashMap;

use anyhow::Result;
use kube_cel::Validator;
use muster_api::API_VERSION;
use muster_plan::json::{cut, items, text};
use regex::Regex;
use serde_json::{Value, json};

use crate::{
    manifests::{Manifest, refuse},
    usage,
};

const NAME_RULE: &str =
    "a name is up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
const KEY_RULE: &str = "a key is up to 63 letters, digits, '-', '_' and '.', after an optional domain and '/'";
const METADATA: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Also does to each what the server would: drops its status and nulls, and fills in defaults.
pub fn check(manifests: &mut [Manifest]) -> Result<()> {
    let schemas: HashMap<_, _> = (muster_api::crds().into_iter())
        .map(|crd| (crd.spec.names.kind, json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take()))
        .collect();
    let (validator, mut all) = (Validator::new(), Vec::new());
    let rules: HashMap<_, _> = schemas.keys().map(|kind| (kind, std::cell::OnceCell::new())).collect();
    for Manifest { place, object } in manifests.iter_mut().filter(|it| it.object["apiVersion"] == API_VERSION) {
        let Some((kind, schema)) = schemas.get_key_value(text(&object["kind"])) else { continue };
        cut(object, "/status");
        let mut faults = Faults::default();
        if !usage::is_subdomain(text(&object["metadata"]["name"])) {
            faults.add("metadata.name", NAME_RULE);
        }
        faults.metadata(&object["metadata"], "metadata");
        faults.value(schema, object, "", true);
        // The rules take the types for granted.
        if faults.0.is_empty() {
            let rules = rules[kind].get_or_init(|| kube_cel::compile_schema(schema));
            let broken = validator.validate_compiled(rules, object, None).err();
            broken.into_iter().flat_map(|all| all.into_vec()).for_each(|it| faults.add(&it.field_path, it.message));
        }
        let name = text(&object["metadata"]["name"]);
        all.extend(faults.0.iter().map(|fault| format!("{place}: {kind} {name}: {fault}")));
    }
    refuse(&all)
}

#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn add(&mut self, path: &str, fault: impl std::fmt::Display) {
        self.0.push(format!("{}: {fault}", path.trim_start_matches('.')));
    }

    fn metadata(&mut self, metadata: &Value, path: &str) {
        let entries = |map: &Value| map.as_object().cloned().unwrap_or_default();
        for (name, _) in entries(metadata).iter().filter(|(name, _)| !METADATA.contains(&name.as_str())) {
            self.add(&format!("{path}.{name}"), "unknown field");
        }
        if let Some(Err(rule)) = metadata["namespace"].as_str().filter(|it| !it.is_empty()).map(usage::namespace) {
            self.add(&format!("{path}.namespace"), rule);
        }
        for map in ["labels", "annotations"] {
            for (key, value) in entries(&metadata[map]) {
                let cased = if map == "labels" { key.clone() } else { key.to_ascii_lowercase() };
                let (prefix, name) = cased.split_once('/').unwrap_or(("none", &cased));
                let path = format!("{path}.{map}.{key}");
                if !usage::is_subdomain(prefix) || usage::label_value(name).is_err() {
                    self.add(&path, KEY_RULE);
                }
                match value.as_str() {
                    None if !value.is_null() => self.add(&path, "must be a string"),
                    Some(value) if map == "labels" && !value.is_empty() => {
                        usage::label_value(value).err().into_iter().for_each(|rule| self.add(&path, rule));
                    }
                    _ => {}
                }
            }
        }
    }

    fn value(&mut self, schema: &Value, value: &mut Value, path: &str, is_resource: bool) {
        let fits = match text(&schema["type"]) {
            "object" => value.is_object(),
            "array" => value.is_array(),
            "string" => value.is_string(),
            "integer" => value.is_i64(),
            "number" => value.is_number(),
            "boolean" => value.is_boolean(),
            _ => true,
        };
        if !fits {
            return self.add(path, format_args!("must be of type {}", text(&schema["type"])));
        }
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
            self.add(path, format_args!("must be one of {}", allowed.iter().map(text).collect::<Vec<_>>().join(", ")));
        }
        match value {
            Value::Object(fields) => {
                self.bounds(schema, ["minProperties", "maxProperties"], fields.len() as i64, path, " entries");
                self.object(schema, value, path, is_resource);
            }
            Value::Array(list) => {
                self.bounds(schema, ["minItems", "maxItems"], list.len() as i64, path, " items");
                for (index, item) in list.iter_mut().enumerate() {
                    self.value(&schema["items"], item, &format!("{path}[{index}]"), false);
                }
            }
            Value::String(string) => {
                self.bounds(schema, ["minLength", "maxLength"], string.chars().count() as i64, path, " characters");
                if let Some(pattern) = schema["pattern"].as_str()
                    && !Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(string))
                {
                    self.add(path, format_args!("must match {pattern}"));
                }
                if schema["format"] == "date-time" && string.parse::<jiff::Timestamp>().is_err() {
                    self.add(path, "must be a time, such as 2030-01-31T12:00:00Z");
                }
            }
            Value::Number(number) => {
                number.as_i64().into_iter().for_each(|it| self.bounds(schema, ["minimum", "maximum"], it, path, ""));
            }
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn bounds(&mut self, schema: &Value, [least, most]: [&str; 2], size: i64, path: &str, unit: &str) {
        let verb = if unit.is_empty() { "be" } else { "have" };
        if let Some(least) = schema[least].as_f64().filter(|least| (size as f64) < *least) {
            self.add(path, format_args!("must {verb} at least {least}{unit}"));
        }
        if let Some(most) = schema[most].as_f64().filter(|most| (size as f64) > *most) {
            self.add(path, format_args!("must {verb} at most {most}{unit}"));
        }
    }

    fn object(&mut self, schema: &Value, object: &mut Value, path: &str, is_resource: bool) {
        let is_embedded = schema["x-kubernetes-embedded-resource"] == true;
        if is_embedded {
            self.metadata(&object["metadata"], &format!("{path}.metadata"));
        }
        let Value::Object(fields) = object else { return };
        let known = schema["properties"].as_object().cloned().unwrap_or_default();
        let schema_of = |name: &str| known.get(name).or(schema.get("additionalProperties").filter(|it| it.is_object()));
        fields.retain(|name, value| !value.is_null() || schema_of(name).is_none());
        for (name, default) in known.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
            fields.entry(name).or_insert_with(|| default.clone());
        }
        let identity = ["apiVersion", "kind"].into_iter().filter(|_| is_embedded);
        for name in items(&schema["required"]).iter().map(text).chain(identity).filter(|it| !fields.contains_key(*it)) {
            self.add(&format!("{path}.{name}"), "is required");
        }
        for (name, value) in fields {
            let path = format!("{path}.{name}");
            match schema_of(name) {
                _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
                Some(schema) => self.value(schema, value, &path, false),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => {
                    let names: Vec<_> = known.keys().map(String::as_str).collect();
                    self.add(&path, format_args!("unknown field; the fields here are {}", names.join(", ")));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keywords<'a>(schema: &'a Value, found: &mut Vec<&'a str>) {
        let Some(fields) = schema.as_object() else { return };
        found.extend(fields.keys().map(String::as_str));
        let properties = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
        properties.chain([&schema["items"], &schema["additionalProperties"]]).for_each(|it| keywords(it, found));
    }

    #[test]
    fn the_crds_use_no_keyword_that_is_not_checked_here() {
        const CHECKED: &str = "additionalProperties default description enum format items maxItems maxLength \
            maxProperties maximum minItems minLength minProperties minimum pattern properties required title type \
            x-kubernetes-embedded-resource x-kubernetes-preserve-unknown-fields x-kubernetes-validations";
        let (crds, mut found) = (json!(muster_api::crds()), Vec::new());
        items(&crds)
            .iter()
            .for_each(|crd| keywords(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &mut found));
        assert!(found.contains(&"pattern"));
        found.retain(|keyword| !CHECKED.split_whitespace().any(|checked| checked == *keyword));
        assert_eq!(found, Vec::<&str>::new());
    }
}
