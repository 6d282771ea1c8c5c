//! An object as it was read.

use serde_json::Value;

use super::manifests::FEDERATION;

#[derive(Clone)]
pub(super) struct Seen(pub Value);

impl Seen {
    pub fn metadata(&self, field: &str) -> &str {
        self.0["metadata"][field].as_str().unwrap_or_default()
    }

    pub fn is_labelled(&self) -> bool {
        self.0["metadata"]["labels"][FEDERATION].is_string()
    }

    pub fn replicas(&self) -> u64 {
        self.0["spec"]["replicas"].as_u64().unwrap_or_default()
    }

    pub fn ready_replicas(&self) -> u64 {
        self.0["status"]["readyReplicas"].as_u64().unwrap_or_default()
    }

    pub fn image(&self) -> &str {
        self.0["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
    }

    pub fn is_copy(&self) -> bool {
        let mut managers = self.0["metadata"]["managedFields"].as_array().into_iter().flatten();
        self.is_labelled() && managers.any(|entry| entry["manager"] == "muster")
    }

    /// Whether nobody has written to it but a Deployment's own controller.
    pub fn is_still(&self, was: &Self) -> bool {
        let written = |it: &Self| {
            let managers = it.0["metadata"]["managedFields"].as_array().into_iter().flatten();
            // It takes its own annotation from whoever has set that.
            let others =
                Vec::from_iter(managers.map(|it| it["manager"].clone()).filter(|it| it != "kube-controller-manager"));
            (it.metadata("uid").to_owned(), it.0["spec"].clone(), it.0["metadata"]["labels"].clone(), others)
        };
        self.metadata("resourceVersion") == was.metadata("resourceVersion")
            || (self.0["metadata"]["annotations"]["deployment.kubernetes.io/revision"].is_string()
                && written(self) == written(was))
    }

    pub fn is_observed(&self) -> bool {
        self.0["status"]["observedGeneration"] == self.0["metadata"]["generation"]
    }

    pub fn is(&self, condition: &str) -> bool {
        let mut conditions = self.0["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == condition && it["status"] == "True")
    }
}
