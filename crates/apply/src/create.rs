//! Creates a copy, and its namespace if the member lacks that.

use muster_api::labels;
use muster_client::{RequestError, resource::ApiResource};
use muster_plan::{content::Desired, history::WriteOutcome, input::ExistingObject};
use serde_json::json;

use crate::writer::{Destination, Stop, Writer};

/// No object is ever at this version, so an apply that requires it creates or fails.
const CREATE_ONLY: &str = "1";

impl<D: Destination> Writer<'_, D> {
    pub async fn create(&self, desired: &Desired) -> Result<WriteOutcome, Stop> {
        let lacks_namespace =
            |error: &RequestError| error.status().is_some_and(|it| it.code == 404 && it.details_kind == "namespaces");
        let mut applied = self.apply(desired, None, CREATE_ONLY).await;
        if matches!(&applied, Err(Stop::Request(error)) if lacks_namespace(error)) && self.resource.namespaced {
            self.create_namespace().await?;
            self.destination.token().await;
            applied = self.apply(desired, None, CREATE_ONLY).await;
        }
        match applied {
            Ok(()) => tracing::debug!(member = %self.member, "created {}", self.key),
            // The server may find fault with a change to another's object before it compares the versions.
            Err(Stop::Request(error)) if matches!(error.code(), Some(409 | 422)) => {
                return match self.inspect().await? {
                    WriteOutcome::Found(ExistingObject::Nobody) => Err(error.into()),
                    found => Ok(found),
                };
            }
            Err(stop) => return Err(stop),
        }
        Ok(WriteOutcome::Done)
    }

    async fn create_namespace(&self) -> Result<(), Stop> {
        let identity = self.destination.identity().ok_or(Stop::With(WriteOutcome::Skipped))?;
        let metadata = json!({
            "name": self.key.namespace,
            "labels": self.write.namespace.as_ref().map(|namespace| namespace.portable_labels()),
            "annotations": {labels::CREATED_FOR: identity.created_for(self.destination.federation())},
        });
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.destination.token().await;
        // Its labels come from the host, where its owner may have chosen them.
        let (_permit, client) = self.permit(false)?;
        match client.create(&ApiResource::namespaces().collection(""), body.to_string().into()).await {
            Err(error) if error.code() != Some(409) => Err(error.into()),
            _ => Ok(()),
        }
    }
}
