//! Asks a cluster who the user is, and what the user may do.

use anyhow::Result;
use muster_api::GROUP;
use muster_client::{Client, RequestError, decode};
use muster_plan::json::text;
use serde_json::{Value, json};

use crate::host::Host;

#[derive(Clone, Copy)]
pub struct Right<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    /// Empty for every namespace.
    pub namespace: &'a str,
}

impl Right<'_> {
    /// On one of muster's kinds, cluster-wide.
    pub const fn to(verb: &'static str, resource: &'static str) -> Self {
        Self { verb, group: GROUP, resource, namespace: "" }
    }

    pub async fn is_held(self, host: &Host) -> Result<bool> {
        self.is_held_in(&host.client).await.map_err(|error| host.failure("ask for your rights", &error))
    }

    pub async fn is_held_in(self, cluster: &Client) -> Result<bool, RequestError> {
        let Self { verb, group, resource, namespace } = self;
        let spec =
            json!({"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": namespace}});
        let review =
            review(cluster, "authorization.k8s.io/v1", "SelfSubjectAccessReview", json!({"spec": spec})).await?;
        Ok(review["status"]["allowed"] == true)
    }
}

pub async fn user_name(host: &Host) -> Result<String> {
    let review = review(&host.client, "authentication.k8s.io/v1", "SelfSubjectReview", json!({})).await;
    let review = review.map_err(|error| host.failure("ask for your name", &error))?;
    Ok(text(&review["status"]["userInfo"]["username"]).to_owned())
}

async fn review(cluster: &Client, api_version: &str, kind: &str, mut body: Value) -> Result<Value, RequestError> {
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    decode(&cluster.create(&format!("/apis/{api_version}/{}s", kind.to_lowercase()), body.to_string().into()).await?)
}
