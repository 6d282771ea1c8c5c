//! `join --impersonate`: the account that each namespace's copies are written as.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use muster_api::{GroupKind, Impersonate, MemberCluster, Propagation};
use muster_client::{
    Client,
    discovery::{Discovery, Served},
};
use serde_json::{Value, json};

use crate::{
    host::{AT_ONCE, Host},
    member::indented,
    output::{safe, warn},
    rights::Right,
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

/// Fails if the next update of a copy that the member has would be refused under impersonation.
pub async fn check_rights(host: &Host, name: &str, member: &Client, account: &Impersonate) -> Result<()> {
    let all = host.list::<Propagation>("").await?;
    let placed = all.iter().filter(|it| !it.spec.privileged && it.spec.cluster(name).is_some());
    let keys = placed.map(|it| it.spec.resource.key());
    let kinds = BTreeSet::from_iter(keys.filter_map(|key| Some((key.home()?.to_owned(), key.kind))));
    if kinds.is_empty() {
        return Ok(());
    }
    let discovery = Discovery::fetch(member).await.context("cannot list the member's kinds")?;
    let missing = async |(namespace, kind): &(String, GroupKind)| {
        let Served::Yes(resource) = discovery.preferred(&kind.group, &kind.kind) else { return Ok(None) };
        let right = Right { verb: "patch", group: &resource.group, resource: &resource.plural, namespace };
        let is_held = right.is_held_in(&member.acting_as(&account.user_in(namespace))).await;
        let is_held =
            is_held.context("cannot ask the member for its accounts' rights; --ignore-missing-rights skips that")?;
        anyhow::Ok((!is_held).then(|| format!("{} may not patch {}", account.user_in(namespace), resource.plural)))
    };
    let missing: Vec<_> = stream::iter(&kinds).map(missing).buffered(AT_ONCE).try_collect().await?;
    let missing = Vec::from_iter(missing.into_iter().flatten());
    ensure!(
        missing.is_empty(),
        "nothing was changed, because the next update of some copies in {name} would fail:{}\nGive these accounts their \
         rights in the member first, or pass --ignore-missing-rights",
        indented(&missing)
    );
    Ok(())
}

/// An API server drops a field that its CRD lacks, and tenants would then write with muster's rights.
pub fn check_stored(member: &MemberCluster, asked: Option<&Impersonate>) -> Result<()> {
    ensure!(
        asked.is_none() || member.spec.impersonate.as_ref() == asked,
        "the host did not store spec.impersonate, so its CRDs are too old; upgrade muster there, and join again"
    );
    Ok(())
}
