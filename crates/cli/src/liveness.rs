//! Whether `muster run` is running, as its Leases show. The host's clock alone decides, so no others need agree.

use std::time::Duration;

use muster_api::{Span, Time};
use muster_client::{
    Client, RequestError, decode,
    pages::{Page, named, with_query},
    resource::ApiResource,
};
use muster_plan::json::{items, text};
use serde_json::Value;

use crate::output::{note, safe};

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

    fn judge(leases: &[Value], now: Time) -> Self {
        // The API server stamps a field manager's entry at each change. `renewTime` is by muster's own clock.
        let age = |lease: &Value| {
            let parse = |time: &Value| text(time).parse().ok().map(Time);
            let stamps = items(&lease["metadata"]["managedFields"]).iter().filter_map(|entry| parse(&entry["time"]));
            now.since(stamps.max().or_else(|| parse(&lease["spec"]["renewTime"])).unwrap_or_default())
        };
        let is_held = |lease: &Value| {
            let term = Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default());
            !text(&lease["spec"]["holderIdentity"]).is_empty() && age(lease) <= term
        };
        match leases.iter().min_by_key(|lease| age(lease)) {
            None => Self::Unknown,
            Some(_) if leases.iter().any(is_held) => Self::Running,
            Some(last) => {
                let [namespace, name] = ["namespace", "name"].map(|field| safe(text(&last["metadata"][field])));
                Self::Stopped { lease: format!("{namespace}/{name}"), age: age(last) }
            }
        }
    }
}

/// A list by name, which a role with `resourceNames` allows, in one namespace or in all.
async fn list(host: &Client, namespace: &str, name: &str) -> Result<Vec<Value>, RequestError> {
    let leases = ApiResource::new("coordination.k8s.io/v1", "Lease", "leases", true).collection(namespace);
    // Every node has a Lease, so the search of all namespaces is left to the server's cache.
    let version = if namespace.is_empty() { "0" } else { "" };
    let path = with_query(&leases, [("fieldSelector", &*named(name)), ("resourceVersion", version)]);
    decode::<Page<Value>>(&host.get(&path).await?).map(|page| page.items)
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
        note(format_args!("warning: {words}"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// By the host's clock it was written in this second of 1970. muster's clock is far ahead.
    fn lease(name: &str, holder: &str, second: u32) -> Value {
        let stamps = json!([{"time": format!("1970-01-01T00:00:{second:02}Z")}]);
        json!({"metadata": {"namespace": "ns", "name": name, "managedFields": stamps},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": "2040-01-01T00:00:00Z"}})
    }

    #[test]
    fn muster_runs_while_either_lease_is_held_by_the_hosts_clock() {
        let at_50 = |leases: &[Value]| Liveness::judge(leases, Time::default().after(Duration::from_secs(50)));
        let stopped = |lease: &str, age| Liveness::Stopped { lease: lease.into(), age: Duration::from_secs(age) };
        assert_eq!(at_50(&[]), Liveness::Unknown);
        assert_eq!(at_50(&[lease("old", "", 49), lease("new", "pod", 35)]), Liveness::Running);
        assert_eq!(at_50(&[lease("old", "pod", 1), lease("killed", "pod", 34)]), stopped("ns/killed", 16));
        assert_eq!(at_50(&[lease("vacated", "", 49)]), stopped("ns/vacated", 1));
    }
}
