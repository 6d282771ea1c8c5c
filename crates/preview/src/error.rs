//! Why a preview cannot be made.

use muster_client::RequestError;

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error("muster is not installed in this host")]
    NotInstalled,
    /// `act` is what was tried, as in "list the kinds".
    #[error("cannot {act} in the host: {error}")]
    Host { act: String, error: RequestError },
    #[error("cannot read the host's {what}: {reason}")]
    Unreadable { what: String, reason: String },
    /// The question or the files are at fault, as these words say.
    #[error("{0}")]
    Refused(String),
}

impl PreviewError {
    pub(crate) fn unreadable(what: impl ToString, reason: impl ToString) -> Self {
        Self::Unreadable { what: what.to_string(), reason: reason.to_string() }
    }
}
