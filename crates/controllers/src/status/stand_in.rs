//! Keeps the ReplicaSet that Helm 3 waits for in step with its Deployment's status.

use muster_api::ObjectKey;
use muster_client::{Preconditions, RequestError, decode, resource::ApiResource};
use muster_plan::{fleet_status::stand_in, json::text};
use serde_json::Value;

use super::writer::StatusWriter;

impl StatusWriter {
    /// Call it before `status` is stored, so that no generation counts as observed beside an earlier one's ReplicaSet.
    pub async fn write_stand_in(&self, key: &ObjectKey, uid: &str, status: &Value) -> Result<(), RequestError> {
        match self.replace_stand_in(key, uid, stand_in::due(status)).await {
            // On an ordinary host muster has no such right, and the Deployment's own controller is about to act.
            Err(error) if error.code() == Some(403) => {
                tracing::debug!("cannot keep a ReplicaSet for {key}: {error}");
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn replace_stand_in(&self, key: &ObjectKey, uid: &str, due: Option<i64>) -> Result<(), RequestError> {
        let (host, sets, name) = (
            &self.context.host,
            ApiResource::new("apps/v1", "ReplicaSet", "replicasets", true),
            stand_in::name(&key.name, uid),
        );
        let path = sets.object(&key.namespace, &name);
        if let Some(body) = host.find(&path).await? {
            let set: Value = decode(&body)?;
            if !stand_in::is_one(&set) || due.is_some_and(|due| stand_in::stands_for(&set, due)) {
                return Ok(());
            }
            host.delete(&path, Preconditions { uid: text(&set["metadata"]["uid"]), resource_version: None }).await?;
        }
        let Some(due) = due else { return Ok(()) };
        // Helm compares the pod templates, and the cached one has been cleaned for the members.
        let deployments = ApiResource::new("apps/v1", "Deployment", "deployments", true);
        let Some(body) = host.find(&deployments.object(&key.namespace, &key.name)).await? else {
            return Ok(());
        };
        let deployment: Value = decode(&body)?;
        if deployment["metadata"]["uid"] == uid && deployment["metadata"]["generation"] == due {
            let manifest = stand_in::manifest(&name, &deployment).to_string();
            let set: Value = decode(&host.create(&sets.collection(&key.namespace), manifest.into()).await?)?;
            self.replace(&path, ("uid", text(&set["metadata"]["uid"])), &stand_in::status(&deployment)).await?;
        }
        Ok(())
    }
}
