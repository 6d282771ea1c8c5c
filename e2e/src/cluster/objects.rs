//! Objects as plain JSON.
//!
//! A kind is `Deployment` or `apps/v1/Deployment`. A name is `web`, in the test's namespace, or `namespace/web`.
//! A field is a JSON pointer, such as `/spec/replicas`.

use std::time::Duration;

use http::Method;
use muster_sandbox::{Patch, RestError};
use serde_json::{Value, json};

use super::{
    Cluster,
    kinds::{items, text},
};
use crate::{
    executor::{block_on, must},
    scope::unindent,
    wait::{DEADLINE, poll},
};

/// The field manager of everything that a test writes.
const MANAGER: &str = "e2e";

impl Cluster {
    /// Applies YAML documents server-side, with force, and returns the last object as it was stored.
    /// The YAML may be indented as a whole.
    #[track_caller]
    pub fn apply(&self, yaml: &str) -> Value {
        must(self.try_apply(yaml))
    }

    /// As [`Cluster::apply`], for YAML that the server may refuse.
    #[track_caller]
    pub fn try_apply(&self, yaml: &str) -> Result<Value, RestError> {
        let mut stored = Value::Null;
        for object in must(serde_saphyr::from_multiple::<Value>(&unindent(yaml))) {
            stored = self.try_apply_json(&object)?;
        }
        Ok(stored)
    }

    /// As [`Cluster::apply`], for one object.
    #[track_caller]
    pub fn apply_json(&self, object: &Value) -> Value {
        must(self.try_apply_json(object))
    }

    /// As [`Cluster::try_apply`], for one object.
    #[track_caller]
    pub fn try_apply_json(&self, object: &Value) -> Result<Value, RestError> {
        let object = self.expand_json(object);
        let kind = self.kinds.find(self.rest(), &format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"])));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.namespace());
        let name = text(&object["metadata"]["name"]);
        let path = format!("{}/{name}?fieldManager={MANAGER}&force=true", kind.collection(namespace));
        let apply = || block_on(self.rest().patch(Patch::Apply, &path, &object));
        match apply() {
            Err(RestError { code: Some(404), .. }) if kind.namespaced && namespace == self.namespace() => {
                self.create_namespace();
                apply()
            }
            outcome => outcome,
        }
    }

    /// Creates the test's namespace, unless it exists.
    #[track_caller]
    pub fn create_namespace(&self) {
        let namespace = json!({"metadata": {"name": self.namespace()}});
        let created = block_on(self.rest().send(Method::POST, "/api/v1/namespaces", &namespace));
        if !matches!(created, Err(RestError { code: Some(409), .. })) {
            must(created);
        }
    }

    /// Merge-patches an object, and returns it.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        must(self.try_patch(Patch::Merge, kind, name, "", patch))
    }

    /// Merge-patches an object's status, and returns the object.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        must(self.try_patch(Patch::Merge, kind, name, "/status", json!({"status": status})))
    }

    /// Patches in any way. `subresource` is empty, or like `/scale`.
    #[track_caller]
    pub fn try_patch(
        &self,
        how: Patch,
        kind: &str,
        name: &str,
        subresource: &str,
        patch: Value,
    ) -> Result<Value, RestError> {
        let path = format!("{}{subresource}?fieldManager={MANAGER}", self.path(kind, name));
        block_on(self.rest().patch(how, &path, &self.expand_json(&patch)))
    }

    /// Deletes an object that must exist, as kubectl would, and does not wait for it to go.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let options = json!({"propagationPolicy": "Background"});
        must(block_on(self.rest().send(Method::DELETE, &self.path(kind, name), &options)));
    }

    /// The object, if it exists.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.read(&self.path(kind, name))
    }

    /// Whether the object exists.
    #[track_caller]
    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.get(kind, name).is_some()
    }

    /// One field; null if it or the object is absent.
    #[track_caller]
    pub fn field(&self, kind: &str, name: &str, field: &str) -> Value {
        pick(&self.get(kind, name), field)
    }

    /// The UID of an object that must exist.
    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        let uid = self.field(kind, name, "/metadata/uid");
        assert!(uid.is_string(), "{} has no {kind} {name}", self.name);
        text(&uid).to_owned()
    }

    /// The condition of this type; null if it or the object is absent.
    #[track_caller]
    pub fn condition(&self, kind: &str, name: &str, condition: &str) -> Value {
        condition_of(&self.get(kind, name), condition)
    }

    /// The objects in the test's namespace, or all of a cluster-scoped kind.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.list_in(kind, self.namespace())
    }

    /// The objects in a namespace; in all of them if it is empty.
    #[track_caller]
    pub fn list_in(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let list = self
            .read(&self.kinds.find(self.rest(), &self.scope.expand(kind)).collection(&self.scope.expand(namespace)));
        items(&pick(&list, "/items")).cloned().collect()
    }

    /// Waits until the object exists, and returns it.
    #[track_caller]
    pub fn wait_present(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, "exist", Option::is_some)
    }

    /// Waits until the object is gone.
    #[track_caller]
    pub fn wait_absent(&self, kind: &str, name: &str) {
        self.wait(kind, name, "go", Option::is_none);
    }

    /// Waits until the object exists with this value in a field, and returns it. Null matches an absent field.
    #[track_caller]
    pub fn wait_for(&self, kind: &str, name: &str, field: &str, expected: impl Into<Value>) -> Value {
        let expected = self.expand_json(&expected.into());
        self.wait(kind, name, &format!("have {field} = {expected}"), |it| it.is_some() && pick(it, field) == expected)
    }

    /// Waits until a condition has this status, such as `True`, and returns the condition.
    #[track_caller]
    pub fn wait_for_condition(&self, kind: &str, name: &str, condition: &str, status: &str) -> Value {
        let accept = |object: &Option<Value>| condition_of(object, condition)["status"] == status;
        condition_of(&Some(self.wait(kind, name, &format!("have {condition} = {status}"), accept)), condition)
    }

    /// Fails unless the object exists with this value in a field throughout `period`.
    #[track_caller]
    pub fn stays(&self, period: Duration, kind: &str, name: &str, field: &str, expected: impl Into<Value>) {
        let (path, expected) = (self.path(kind, name), self.expand_json(&expected.into()));
        if let Ok(object) = poll(period, || self.read(&path), |it| it.is_none() || pick(it, field) != expected) {
            panic!("{kind} {name} in {} did not keep {field} = {expected}. It is {}", self.name, describe(object));
        }
    }

    /// The object's URL path.
    #[track_caller]
    pub fn path(&self, kind: &str, name: &str) -> String {
        let name = self.scope.expand(name);
        let (namespace, name) = name.split_once('/').unwrap_or((self.namespace(), &name));
        format!("{}/{name}", self.kinds.find(self.rest(), &self.scope.expand(kind)).collection(namespace))
    }

    #[track_caller]
    fn wait(&self, kind: &str, name: &str, goal: &str, accept: impl Fn(&Option<Value>) -> bool) -> Value {
        let path = self.path(kind, name);
        match poll(DEADLINE, || self.read(&path), accept) {
            Ok(object) => object.unwrap_or_default(),
            Err(last) => {
                panic!("waited {DEADLINE:?} for {kind} {name} in {} to {goal}. It is {}", self.name, describe(last))
            }
        }
    }

    #[track_caller]
    fn read(&self, path: &str) -> Option<Value> {
        match block_on(self.rest().get(path)) {
            Err(RestError { code: Some(404), .. }) => None,
            outcome => Some(must(outcome)),
        }
    }

    fn expand_json(&self, value: &Value) -> Value {
        must(serde_json::from_str(&self.scope.expand(&value.to_string())))
    }
}

fn pick(object: &Option<Value>, field: &str) -> Value {
    assert!(field.starts_with('/'), "a field is a JSON pointer, such as /spec/replicas, not {field}");
    object.as_ref().and_then(|object| object.pointer(field)).cloned().unwrap_or_default()
}

fn condition_of(object: &Option<Value>, condition: &str) -> Value {
    items(&pick(object, "/status/conditions")).find(|it| it["type"] == condition).cloned().unwrap_or_default()
}

fn describe(object: Option<Value>) -> String {
    let Some(mut object) = object else { return "absent".into() };
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    format!("{object:#}")
}
