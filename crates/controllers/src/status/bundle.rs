//! The status of a Bundle or ClusterBundle.

use muster_api::{ObjectKey, Time};
use muster_client::RequestError;

use super::writer::{StatusOutcome, StatusWriter};

impl StatusWriter {
    pub async fn write_bundle(&self, key: &ObjectKey) -> Result<StatusOutcome, RequestError> {
        let Some(bundle) = self.watches.index().bundles.get(key).present() else { return Ok(StatusOutcome::Unchanged) };
        let status = bundle.status(Time::now());
        if bundle.stored_status.as_ref() == Some(&status) {
            return Ok(StatusOutcome::Unchanged);
        }
        self.replace_own(&self.watches.host.bundles, key.into(), &bundle.uid, &status).await
    }
}
