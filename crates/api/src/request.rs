use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Who asks for what. It cannot be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "muster.dev",
    version = "v1alpha1",
    kind = "CommandRequest",
    namespaced,
    status = "CommandRequestStatus",
    doc = "A command that muster runs for a team, on this namespace alone. The `muster` command creates and deletes it.",
    printcolumn = r#"{"name":"User","type":"string","jsonPath":".spec.user"}"#,
    printcolumn = r#"{"name":"Command","type":"string","jsonPath":".spec.command"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "a request cannot be changed"}]))]
pub struct CommandRequestSpec {
    /// Who asks. The host refuses any name but the creator's own.
    #[schemars(length(min = 1, max = 1024))]
    pub user: String,
    /// What is asked, such as status.
    #[schemars(length(min = 1, max = 63))]
    pub command: String,
    /// The command's arguments, as JSON. Only the same release of muster is sure to understand them.
    #[schemars(length(max = 8192))]
    pub arguments: String,
    /// The Placement whose rollout the command steers. The host refuses it unless the creator may patch that Placement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub steers: Option<String>,
    /// The digest of an earlier answer. muster waits up to 20 seconds for the answer to differ from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub after: Option<String>,
}

/// muster's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CommandRequestStatus {
    /// True once muster has begun a command that steers, so that it never runs twice.
    #[serde(skip_serializing_if = "is_default")]
    pub started: bool,
    /// The result, as JSON that is compressed with gzip and encoded in base64.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub answer: String,
    /// Why there is no result.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub error: String,
}

impl CommandRequestStatus {
    pub fn has_ended(&self) -> bool {
        !self.answer.is_empty() || !self.error.is_empty()
    }
}
