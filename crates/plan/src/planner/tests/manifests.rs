//! Templates, and the rules that place them.

use serde_json::{Value, json};

pub fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "web"}, "spec": spec})
}

pub fn config_map() -> Value {
    let metadata = json!({"namespace": "shop", "name": "web"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mode": "slow"}})
}

pub fn claim() -> Value {
    object("v1", "PersistentVolumeClaim", json!({"storageClassName": "fast"}))
}

fn pods() -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": "web:1"}]}})
}

pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

pub fn deployment(replicas: u32) -> Value {
    object("apps/v1", "Deployment", json!({"replicas": replicas, "template": pods()}))
}

pub fn deployment_without_replicas() -> Value {
    object("apps/v1", "Deployment", json!({"template": pods()}))
}

pub fn stateful_set(replicas: u32) -> Value {
    object("apps/v1", "StatefulSet", json!({"replicas": replicas, "template": pods()}))
}

pub fn job(mut spec: Value) -> Value {
    spec["template"] = pods();
    object("batch/v1", "Job", spec)
}

pub fn cron_job() -> Value {
    object("batch/v1", "CronJob", json!({"schedule": "@daily"}))
}

pub fn autoscaler(min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"minReplicas": min, "maxReplicas": max, "scaleTargetRef": target});
    object("autoscaling/v2", "HorizontalPodAutoscaler", spec)
}

/// Every member with the label that members start with.
pub fn prod() -> Value {
    json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}})
}

/// The members of these one-letter names.
pub fn only(names: &str) -> Value {
    json!({"clusters": {"names": names.chars().collect::<Vec<_>>()}})
}

pub fn count(count: u32) -> Value {
    prod().and(json!({"clusters": {"count": count}}))
}

pub trait Rules: Sized {
    /// With `more` as a merge patch.
    fn and(self, more: Value) -> Self;

    fn divided(self) -> Self {
        self.and(json!({"replicas": {"mode": "Divide"}}))
    }

    fn preferring(self, preferences: Value) -> Self {
        self.divided().and(json!({"replicas": {"preferences": preferences}}))
    }

    fn rebalanced(self) -> Self {
        self.and(json!({"replicas": {"rebalance": true}}))
    }

    fn standby(self, name: &str) -> Self {
        self.and(json!({"clusters": {"standby": {"names": [name]}}}))
    }

    fn adopting(self) -> Self {
        self.and(json!({"conflict": "Adopt"}))
    }

    fn on_delete(self, what: &str) -> Self {
        self.and(json!({"onDelete": what}))
    }

    fn suspended(self) -> Self {
        self.and(json!({"suspend": true}))
    }
}

impl Rules for Value {
    fn and(mut self, more: Value) -> Self {
        json_patch::merge(&mut self, &more);
        self
    }
}
