use serde_json::Value;

use super::rules::{Authors, Diagnosed, KindRules, PLAIN, Sizing, WORKLOAD};
use crate::{
    fleet_status::job as status,
    health::{summary, workload},
    json::{cut, cut_keys},
};

pub const JOB: KindRules = KindRules {
    clean,
    sizing: Sizing::Job,
    health: Some(|it| (workload::job(it), None)),
    diagnosed: Diagnosed::ByPodsAndEvents,
    status_summary: |it| {
        summary::fields(it, &["active", "ready", "succeeded", "failed", "startTime", "completionTime"])
    },
    hub_status: |fleet| Some(status::job(fleet)),
    ..WORKLOAD
};

pub const CRON_JOB: KindRules =
    KindRules { pod_spec: Some("/spec/jobTemplate/spec/template/spec"), suspend_at: Some("/spec/suspend"), ..PLAIN };

/// Labels that tie pods to one Job's UID. Each member makes its own.
const GENERATED: [&str; 4] =
    ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

fn clean(manifest: &mut Value, _: &Authors) {
    // A member could delete the copy before muster saw it end, and it would run again. muster enforces the TTL itself.
    cut(manifest, "/spec/ttlSecondsAfterFinished");
    if manifest["spec"]["manualSelector"] != true {
        cut(manifest, "/spec/selector");
        for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
            cut_keys(manifest, labels, |key, _| GENERATED.contains(&key));
        }
    }
}
