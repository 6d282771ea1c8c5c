//! A copy as it would be once it has been written and has become ready.

use muster_plan::{
    content::Desired,
    copy::{CopyReader, Live, ManagedCopy},
    health::{Health, Replicas},
    output::ObjectVersion,
};
use serde_json::{Value, json};

const PROPOSED: &str = "00000000-0000-0000-0000-000000000000";

/// `manifest` is that of `desired`, and `before` what had the name until then.
pub fn settled(
    reader: &CopyReader,
    mut manifest: Value,
    desired: &Desired,
    before: Option<(&ObjectVersion, &Live)>,
) -> Option<ManagedCopy> {
    let is_job = manifest["kind"] == "Job" && manifest["apiVersion"] == "batch/v1";
    let applier = json!({"manager": muster_api::labels::MANAGER, "operation": "Apply", "fieldsV1": fields(&manifest)});
    manifest["metadata"]["managedFields"] = json!([applier]);
    manifest["metadata"]["uid"] = before.map_or(PROPOSED.into(), |(version, _)| version.uid()).into();
    manifest["metadata"]["resourceVersion"] = "1".into();
    let before = before.map(|(_, live)| live);
    let mut copy = reader.ours(&manifest)?;
    let vitals = &mut copy.live.vitals;
    let had = before.and_then(|live| live.vitals.replicas).map(|replicas| replicas.desired);
    let count = if reader.replicas_at().is_some() { desired.replicas.or(had).or(Some(1)) } else { had };
    vitals.replicas = count.map(|n| Replicas { desired: n, current: n, ready: n, available: n, updated: n });
    (vitals.observed, vitals.message) = (true, "".into());
    // How a Job ends is not for a preview to say.
    vitals.health = if is_job { before.map_or(Health::Progressing, |live| live.vitals.health) } else { Health::Ready };
    reader.share(&mut copy);
    Some(copy)
}

/// The field set of one who wrote all of `value`.
fn fields(value: &Value) -> Value {
    value.as_object().into_iter().flatten().map(|(name, value)| (format!("f:{name}"), fields(value))).collect()
}
