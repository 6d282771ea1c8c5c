//! `join --impersonate`: the account that each namespace's copies are written as.

use anyhow::{Result, ensure};
use muster_api::{Impersonate, MemberCluster};
use muster_client::Client;
use serde_json::{Value, json};

use crate::{
    output::{safe, warn},
    usage,
};

/// Parses the flag.
pub fn account(text: &str) -> Result<Impersonate, &'static str> {
    let rule = "give the account's name alone: 1 to 63 lower-case letters, digits and '-', such as tenant";
    usage::namespace(text).map(|service_account_name| Impersonate { service_account_name }).map_err(|_| rule)
}

/// The RBAC rule that lets muster act as the account, in any namespace.
pub fn rule(account: &Impersonate) -> Value {
    let name = &account.service_account_name;
    json!({"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": [name], "verbs": ["impersonate"]})
}

/// For a credential that `join` did not make. The right may have been given namespace by namespace, so it only warns.
pub async fn check_credential(member: &Client, account: &Impersonate) {
    if let Err(error) = member.acting_as(&account.user_in("default")).get("/version").await {
        warn(format_args!(
            "copies fail wherever this credential may not impersonate the service account {}: {}",
            safe(&account.service_account_name),
            safe(&error.to_string())
        ));
    }
}

/// An API server drops a field that its CRD lacks, and tenants would then write with muster's rights.
pub fn check_stored(member: &MemberCluster, asked: Option<&Impersonate>) -> Result<()> {
    ensure!(
        asked.is_none() || member.spec.impersonate.as_ref() == asked,
        "the host did not store spec.impersonate, so its CRDs are too old; upgrade muster there, and join again"
    );
    Ok(())
}
