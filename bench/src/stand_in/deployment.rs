//! A Deployment as an API server returns it: with its defaults, its `managedFields` and its controller's status.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

/// A Deployment with this image is past its progress deadline in every tenth member, starting with the first.
pub const BROKEN_IMAGE: &str = "registry.example/broken:1";
const TIME: &str = "2025-01-01T00:00:00Z";

/// Every manifest that was applied. The members share them, so a copy costs a few dozen bytes.
#[derive(Default)]
pub struct Bodies(Mutex<HashMap<String, Arc<Body>>>);

/// What is the same in every member, as JSON.
pub struct Body {
    /// `namespace/name`.
    pub name: Arc<str>,
    /// The fields of the metadata, without braces.
    metadata: String,
    /// muster's entry in `managedFields`.
    manager: String,
    spec: String,
    replicas: u64,
    is_broken: bool,
}

/// A write and its preconditions.
pub struct Applied {
    pub body: Arc<Body>,
    pub uid: Option<String>,
    pub version: Option<String>,
}

pub struct Copy {
    pub body: Arc<Body>,
    /// The versions of its first and last write.
    pub created: u64,
    pub written: u64,
    pub generation: u64,
}

#[derive(Clone, Copy)]
pub enum Stage {
    Written,
    /// Its controller has given it a status.
    Observed,
}

pub fn uid(member: usize, created: u64) -> String {
    // A real one starts as unpredictably, which matters to how well it packs.
    let start =
        (member as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0xbf58_476d_1ce4_e5b9)
            >> 32;
    format!("{start:08x}-0000-4000-8000-{created:012x}")
}

impl Bodies {
    /// `None` for what is no Deployment.
    pub fn read(&self, mut object: Value) -> Option<Applied> {
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        let [uid, version] = ["uid", "resourceVersion"].map(|it| Some(metadata.remove(it)?.as_str()?.to_owned()));
        let (text, mut bodies) = (object.to_string(), self.0.lock());
        let body = match bodies.get(&text) {
            Some(body) => body.clone(),
            None => bodies.entry(text).or_insert(Arc::new(Body::new(object)?)).clone(),
        };
        Some(Applied { body, uid, version })
    }
}

impl Body {
    fn new(mut object: Value) -> Option<Self> {
        let (mut metadata, mut spec) = (object["metadata"].take(), object["spec"].take());
        let name = format!("{}/{}", metadata["namespace"].as_str()?, metadata["name"].as_str()?).into();
        let labelled = json!({"annotations": metadata["annotations"], "labels": metadata["labels"]});
        let manager = manager("muster", "Apply", owned(&json!({"metadata": labelled, "spec": spec}))).to_string();

        let mut is_broken = false;
        for container in spec.pointer_mut("/template/spec/containers")?.as_array_mut()? {
            is_broken |= container["image"] == BROKEN_IMAGE;
            let defaults = json!({
                "imagePullPolicy": "IfNotPresent",
                "terminationMessagePath": "/dev/termination-log",
                "terminationMessagePolicy": "File",
            });
            fill(container, defaults);
            let ports = container.get_mut("ports").and_then(Value::as_array_mut);
            ports.into_iter().flatten().for_each(|port| fill(port, json!({"protocol": "TCP"})));
        }
        let defaults = json!({
            "replicas": 1,
            "progressDeadlineSeconds": 600,
            "revisionHistoryLimit": 10,
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
            "template": {"spec": {
                "dnsPolicy": "ClusterFirst",
                "restartPolicy": "Always",
                "schedulerName": "default-scheduler",
                "securityContext": {},
                "terminationGracePeriodSeconds": 30,
            }},
        });
        fill(&mut spec, defaults);
        metadata["creationTimestamp"] = TIME.into();
        let metadata = metadata.to_string().strip_prefix('{')?.strip_suffix('}')?.to_owned();
        Some(Self { name, metadata, manager, replicas: spec["replicas"].as_u64()?, spec: spec.to_string(), is_broken })
    }
}

impl Copy {
    pub fn json(&self, member: usize, stage: Stage) -> String {
        let Body { metadata, manager, spec, .. } = &*self.body;
        let (version, controller, status) = match stage {
            Stage::Written => (self.written, "", "{}".to_owned()),
            Stage::Observed => (self.written + 1, CONTROLLER.as_str(), self.status(member)),
        };
        let (uid, generation) = (uid(member, self.created), self.generation);
        let own = format!(r#""uid":"{uid}","resourceVersion":"{version}","generation":{generation}"#);
        let metadata = format!(r#"{{{metadata},{own},"managedFields":[{manager}{controller}]}}"#);
        format!(
            r#"{{"kind":"Deployment","apiVersion":"apps/v1","metadata":{metadata},"spec":{spec},"status":{status}}}"#
        )
    }

    fn status(&self, member: usize) -> String {
        let (name, replicas) = (self.body.name.rsplit('/').next().unwrap_or_default(), self.body.replicas);
        let (ready, holds, available, progressing, outcome) = match self.body.is_broken && member % 10 == 1 {
            true => (0, "False", "Unavailable", "ProgressDeadlineExceeded", "has timed out progressing"),
            false => (replicas, "True", "Available", "NewReplicaSetAvailable", "has successfully progressed"),
        };
        let common = format!(r#""status":"{holds}","lastUpdateTime":"{TIME}","lastTransitionTime":"{TIME}""#);
        let has = if holds == "True" { "has" } else { "does not have" };
        format!(
            concat!(
                r#"{{"observedGeneration":{0},"replicas":{1},"updatedReplicas":{1},"readyReplicas":{2},"#,
                r#""availableReplicas":{2},"conditions":[{{"type":"Available",{3},"reason":"MinimumReplicas{4}","#,
                r#""message":"Deployment {5} minimum availability."}},{{"type":"Progressing",{3},"reason":"{6}","#,
                r#""message":"ReplicaSet \"{7}-5d8f7c9b64\" {8}."}}]}}"#,
            ),
            self.generation, replicas, ready, common, available, has, progressing, name, outcome,
        )
    }
}

/// The controller's entry in `managedFields`, after a comma.
static CONTROLLER: LazyLock<String> = LazyLock::new(|| {
    let fields = |names: &str| Value::from_iter(names.split(' ').map(|name| (name, Value::Null)));
    let mut status = fields("availableReplicas observedGeneration readyReplicas replicas updatedReplicas");
    let mut conditions = [(); 2].map(|()| fields("lastTransitionTime lastUpdateTime message reason status"));
    (conditions[0]["type"], conditions[1]["type"]) = ("Available".into(), "Progressing".into());
    status["conditions"] = json!(conditions);
    let mut entry = manager("kube-controller-manager", "Update", owned(&json!({"status": status})));
    entry["subresource"] = "status".into();
    format!(",{entry}")
});

fn manager(name: &str, operation: &str, fields: Value) -> Value {
    json!({
        "manager": name,
        "operation": operation,
        "apiVersion": "apps/v1",
        "time": TIME,
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    })
}

/// The `fieldsV1` of whoever wrote this. A selector is owned whole, as is a list whose items have no keys.
fn owned(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| {
        (format!("f:{name}"), if name == "selector" { json!({}) } else { owned(value) })
    };
    let item = |item: &Value| {
        let name = ["containerPort", "name", "type"].into_iter().find(|name| item.get(name).is_some())?;
        let mut key = json!({name: item[name]});
        if name == "containerPort" {
            key["protocol"] = item.get("protocol").cloned().unwrap_or("TCP".into());
        }
        let mut fields = owned(item);
        fields["."] = json!({});
        Some((format!("k:{key}"), fields))
    };
    Value::Object(match value {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().filter_map(item).collect(),
        _ => Map::new(),
    })
}

fn fill(value: &mut Value, defaults: Value) {
    match (value, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            defaults.into_iter().for_each(|(name, default)| fill(fields.entry(name).or_insert(Value::Null), default));
        }
        (value @ Value::Null, default) => *value = default,
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use muster_client::{Patch, decode};
    use muster_sandbox::{Binaries, ClusterSpec, Flavour, Folder, Sandbox, kubeconfig};

    use super::*;
    use crate::{manifest, rig::connect};

    #[tokio::test]
    async fn the_defaults_and_managed_fields_are_those_of_a_real_api_server() {
        let sandbox =
            Sandbox::start(Binaries::locate(None).await.unwrap(), Folder::temporary().unwrap()).await.unwrap();
        let spec = ClusterSpec { name: "real".into(), flavour: Flavour::Bare, region: "local".into(), audit: false };
        let cluster = sandbox.cluster(spec).await.unwrap();
        let file = sandbox.folder().write("real.yaml", kubeconfig(&[cluster.access().clone()])).unwrap();
        let client = connect(&file).await.unwrap();
        manifest::apply(&client, &manifest::namespace("shop")).await.unwrap();

        let mut object = manifest::deployment("shop", 0, 0);
        object["metadata"]["annotations"] = json!({"muster.dev/applied": "1"});
        let path = format!("{}/app-0", manifest::deployments("shop"));
        let real = client.patch(&path, Patch::Apply, object.to_string().into()).await.unwrap();
        let copy = Copy { body: Bodies::default().read(object).unwrap().body, created: 3, written: 3, generation: 1 };

        let [real, simulated] = [&real[..], copy.json(1, Stage::Written).as_bytes()].map(|json| {
            let mut object: Value = decode(json).unwrap();
            for own in ["uid", "resourceVersion", "creationTimestamp", "managedFields/0/time"] {
                object.pointer_mut(&format!("/metadata/{own}")).unwrap().take();
            }
            // Servers before 1.34 send it as null.
            object["spec"]["template"]["metadata"]["creationTimestamp"].take();
            object
        });
        assert_eq!(simulated, real);
    }
}
