//! Loads `e2e/fixtures/format-1` into clusters as if they had stored it themselves.
//!
//! An API server gives each object a UID of its own choosing. So every later mention of a recorded UID is replaced,
//! and so is every digest that was made from one, after checking that today's build still arrives at the recorded one.

use std::{fs, io::Write as _, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_e2e::*;
use muster_plan::{json::digest, rollout::Revision};
use regex::Regex;

fn path(file: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../e2e/fixtures/format-1").join(file)
}

pub fn objects(file: &str) -> Vec<Value> {
    // muster waits out a delay that started in its future.
    let text = fs::read_to_string(path(file)).unwrap();
    let text = Regex::new(r"\d{4}-\d\d-\d\dT").unwrap().replace_all(&text, "2025-01-01T");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn inventory() -> Vec<u8> {
    gzip("-dc", &fs::read(path("inventory.db.gz")).unwrap())
}

fn gzip(flags: &str, input: &[u8]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    std::io::Seek::rewind(&mut file).unwrap();
    let output = Command::new("gzip").arg(flags).stdin(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What each recorded UID and digest has become.
#[derive(Default)]
pub struct Loader(Vec<(String, String)>);

impl Loader {
    fn translate(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }

    /// Has `uid` stand for the recorded object's.
    pub fn identify(&mut self, recorded: &Value, uid: &str) {
        let old = text(&recorded["metadata"]["uid"]);
        self.0.push((old.into(), uid.into()));
        // A copy names the CRD of an Override by the start of its UID.
        self.0.push((format!("@{}", &old[..8]), format!("@{}", &uid[..8])));
    }

    pub fn load(&mut self, cluster: &Cluster, recorded: &Value) {
        let mut object: Value = serde_json::from_str(&self.translate(&recorded.to_string())).unwrap();
        if object["type"] == "muster.dev/revision" {
            self.translate_revision(&mut object["data"]["revision.json.gz"]);
        }
        if object["metadata"]["annotations"]["muster.dev/overrides"].is_string() {
            assert_eq!(recorded["metadata"]["annotations"]["muster.dev/applied"], stamp(recorded));
            object["metadata"]["annotations"]["muster.dev/applied"] = stamp(&object).into();
        }
        let (managers, status) = (object["metadata"]["managedFields"].clone(), object["status"].clone());
        let stored = cluster.apply_json(&crate::recovery::as_new(&object));
        self.identify(recorded, text(&stored["metadata"]["uid"]));

        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        let name = format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        if kind.starts_with("muster.dev/") && !status.is_null() {
            cluster.patch_status(&kind, &name, status);
        }
        if !managers.is_null() {
            cluster.patch(&kind, &name, json!({"metadata": {"managedFields": managers}}));
        }
    }

    fn translate_revision(&mut self, packed: &mut Value) {
        let old = String::from_utf8(gzip("-dc", &BASE64_STANDARD.decode(text(packed)).unwrap())).unwrap();
        let new = self.translate(&old);
        let [before, after] = [&old, &new].map(|json| Revision::decode(1, json.as_bytes()).unwrap().digest());
        assert!(fs::read_to_string(path("host.jsonl")).unwrap().contains(&before), "a revision's digest has changed");
        self.0.push((before, after));
        *packed = BASE64_STANDARD.encode(gzip("-c", new.as_bytes())).into();
    }
}

/// The `muster.dev/applied` of a ConfigMap that Overrides changed.
fn stamp(copy: &Value) -> String {
    let mut metadata = copy["metadata"].clone();
    let fields = metadata.as_object_mut().unwrap();
    fields.retain(|field, _| ["name", "namespace", "labels", "annotations"].contains(&&**field));
    metadata["labels"].as_object_mut().unwrap().remove("muster.dev/federation");
    metadata["annotations"].as_object_mut().unwrap().retain(|key, _| key == "muster.dev/overrides");
    let mut content = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": copy["data"]});
    content.sort_all_objects();
    format!("{:016x}", digest(&content.to_string()))
}
