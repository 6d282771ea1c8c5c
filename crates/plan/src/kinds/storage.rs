use serde_json::Value;

use super::rules::{Authors, CUSTOM, KindRules, PLAIN};
use crate::{
    fleet_status::mirror,
    health::{convention, summary},
    json::{cut, cut_if_empty, cut_keys},
};

/// A StatefulSet's fields that say whether its claims are deleted with it, and with the pods that it scales away.
pub const WHEN_DELETED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted";
pub const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

/// `when` is one of those two fields.
pub fn deletes_claims(object: &Value, when: &str) -> bool {
    object.pointer(when).is_some_and(|policy| policy == "Delete")
}

pub const CLAIM: KindRules = KindRules {
    clean: |manifest, authors| {
        // The host's default class and its choice of volume mean nothing in a member.
        authors.keep_if_written(manifest, &["/spec/volumeName", "/spec/storageClassName"]);
        cut_if_empty(manifest, &["/spec/volumeName"]);
        // An empty class means none, and a null the member's default.
        if manifest["spec"]["storageClassName"].is_null() {
            cut(manifest, "/spec/storageClassName");
        }
        cut_binding_notes(manifest);
    },
    kept: true,
    is_data: true,
    health: Some(|it| (convention::claim(it), None)),
    status_summary: |it| summary::fields(it, &["phase", "accessModes", "capacity"]),
    hub_status: mirror::claim,
    ..PLAIN
};

pub const SNAPSHOT: KindRules = KindRules { is_data: true, ..CUSTOM };

pub const VOLUME: KindRules = KindRules {
    clean: clean_volume,
    generated: |volume| {
        let provisioned = volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"].is_string();
        provisioned.then_some("a provisioner generated it")
    },
    kept: true,
    is_data: true,
    ..PLAIN
};

fn clean_volume(manifest: &mut Value, authors: &Authors) {
    if manifest["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"].is_string() {
        authors.keep_if_written(manifest, &["/spec/claimRef"]);
    }
    cut(manifest, "/spec/claimRef/uid");
    cut(manifest, "/spec/claimRef/resourceVersion");
    cut_binding_notes(manifest);
}

fn cut_binding_notes(manifest: &mut Value) {
    cut_keys(manifest, "/metadata/annotations", |key, _| {
        key.starts_with("pv.kubernetes.io/")
            || key.starts_with("volume.kubernetes.io/")
            || key == "volume.beta.kubernetes.io/storage-provisioner"
    });
}
