//! Creates a copy, and its namespace if the member lacks that.

use muster_api::labels;
use muster_client::{RequestError, resource::ApiResource};
use muster_plan::{content::Desired, history::WriteOutcome, input::ExistingObject, kinds::kind_rules};
use serde_json::json;

use crate::writer::{Destination, Stop, Writer};

/// No object is ever at this version, so an apply that requires it creates or fails.
const CREATE_ONLY: &str = "1";

impl<D: Destination> Writer<'_, D> {
    pub async fn create(&self, desired: &Desired) -> Result<WriteOutcome, Stop> {
        let lacks_namespace =
            |error: &RequestError| error.status().is_some_and(|it| it.code == 404 && it.details_kind == "namespaces");
        let offer = self.with_address(desired);
        let first = offer.as_ref().unwrap_or(desired);
        let mut applied = self.apply(first, None, CREATE_ONLY).await;
        if matches!(&applied, Err(Stop::Request(error)) if lacks_namespace(error)) && self.resource.namespaced {
            self.create_namespace().await?;
            self.destination.token().await;
            applied = self.apply(first, None, CREATE_ONLY).await;
        }
        if offer.is_some() && matches!(&applied, Err(Stop::Request(error)) if error.code() == Some(422)) {
            self.destination.token().await;
            applied = self.apply(desired, None, CREATE_ONLY).await;
            if applied.is_ok() {
                tracing::info!(member = %self.member, "{} cannot have the host's address, so it has its own", self.key);
            }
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

    /// The copy with the template's address, if it is unsure whether the user chose that or the host allocated it.
    fn with_address(&self, desired: &Desired) -> Option<Desired> {
        let (pointer, content) = (kind_rules(&self.key.kind).address_at?, &desired.content);
        let address =
            content.whole().pointer(pointer).filter(|_| content.manifest().pointer(pointer).is_none())?.clone();
        Some(Desired { content: content.with([(pointer, address)]), ..desired.clone() })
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
