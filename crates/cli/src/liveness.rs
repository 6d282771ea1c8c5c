//! Whether `muster run` is running, as its Leases show. The host's clock alone decides, so no others need agree.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use muster_api::{Span, Time};
use muster_client::{
    Client, RequestError, decode,
    pages::{Page, named, with_query},
    resource::ApiResource,
};

use crate::output::{safe, warn};

/// The Lease of `--leader-elect`.
pub const LEADER_LEASE: &str = "muster";
/// The one that is renewed without it. It has another name, so that it never stands in a candidate's way.
pub const HEARTBEAT_LEASE: &str = "muster-heartbeat";

const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Liveness {
    Running,
    Stopped {
        /// As `namespace/name`.
        lease: String,
        /// Since that was last written.
        age: Duration,
    },
    /// There is no Lease, or the user may not read it.
    Unknown,
}

impl Liveness {
    /// Looks in `namespace`, and in all others if that has no Lease of muster's.
    pub async fn read(host: &Client, namespace: &str) -> Result<Self, RequestError> {
        let host = host.with_deadline(DEADLINE);
        // Before the Leases, so that a slow answer does not make them look older.
        let now = host.clock().await?.map_or_else(Time::now, Time);
        for namespace in [namespace, ""] {
            let lists = tokio::try_join!(list(&host, namespace, LEADER_LEASE), list(&host, namespace, HEARTBEAT_LEASE));
            match lists.map(|(leader, heartbeat)| Self::judge(&[leader, heartbeat].concat(), now)) {
                Ok(Self::Unknown) => {}
                Err(error) if error.code() == Some(403) => break,
                known => return known,
            }
        }
        Ok(Self::Unknown)
    }

    fn judge(leases: &[Lease], now: Time) -> Self {
        // The API server stamps a field manager's entry at each change. `renewTime` is by muster's own clock.
        let age = |lease: &Lease| {
            let stamps = lease.managed_fields().iter().filter_map(|entry| Some(entry.time.as_ref()?.0));
            let renewed = || Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
            now.since(stamps.max().or_else(renewed).map(Time).unwrap_or_default())
        };
        let is_held = |lease: &Lease| {
            let spec = lease.spec.clone().unwrap_or_default();
            let term = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0));
            spec.holder_identity.is_some_and(|holder| !holder.is_empty()) && age(lease) <= term
        };
        match leases.iter().min_by_key(|lease| age(lease)) {
            None => Self::Unknown,
            Some(_) if leases.iter().any(is_held) => Self::Running,
            Some(last) => {
                let [namespace, name] = [last.namespace().unwrap_or_default(), last.name_any()].map(|it| safe(&it));
                Self::Stopped { lease: format!("{namespace}/{name}"), age: age(last) }
            }
        }
    }
}

/// A list by name, which a role with `resourceNames` allows, in one namespace or in all.
async fn list(host: &Client, namespace: &str, name: &str) -> Result<Vec<Lease>, RequestError> {
    let leases = ApiResource::of::<Lease>().collection(namespace);
    // Every node has a Lease, so the search of all namespaces is left to the server's cache.
    let version = if namespace.is_empty() { "0" } else { "" };
    let path = with_query(&leases, [("fieldSelector", &*named(name)), ("resourceVersion", version)]);
    decode::<Page<Lease>>(&host.get(&path).await?).map(|page| page.items)
}

/// If muster is not running, the words for that: what a command then shows is out of date.
pub async fn staleness(host: &Client, namespace: &str) -> Option<String> {
    let Ok(Liveness::Stopped { lease, age }) = Liveness::read(host, namespace).await else { return None };
    Some(format!(
        "muster is not running, so this is {} old and nothing is kept in sync. Start `muster run`; it renews the \
         Lease {lease}.",
        Span(Duration::from_secs(age.as_secs()))
    ))
}

pub async fn warn_if_stopped(host: &Client, namespace: &str) {
    if let Some(words) = staleness(host, namespace).await {
        warn(words);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// By the host's clock it was written in this second of 1970. muster's clock is far ahead.
    fn lease(name: &str, holder: &str, second: u32) -> Lease {
        let stamps = json!([{"time": format!("1970-01-01T00:00:{second:02}Z")}]);
        let lease = json!({"metadata": {"namespace": "ns", "name": name, "managedFields": stamps},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": "2040-01-01T00:00:00Z"}});
        serde_json::from_value(lease).unwrap()
    }

    #[test]
    fn muster_runs_while_either_lease_is_held_by_the_hosts_clock() {
        let at_50 = |leases: &[Lease]| Liveness::judge(leases, Time::default().after(Duration::from_secs(50)));
        let stopped = |lease: &str, age| Liveness::Stopped { lease: lease.into(), age: Duration::from_secs(age) };
        assert_eq!(at_50(&[]), Liveness::Unknown);
        assert_eq!(at_50(&[lease("old", "", 49), lease("new", "pod", 35)]), Liveness::Running);
        assert_eq!(at_50(&[lease("old", "pod", 1), lease("killed", "pod", 34)]), stopped("ns/killed", 16));
        assert_eq!(at_50(&[lease("vacated", "", 49)]), stopped("ns/vacated", 1));
    }
}
