//! Counts writes where they arrive, from an API server's `apiserver_request_total`.

use std::{collections::BTreeMap, fmt, iter::Sum};

use anyhow::{Context, Result, ensure};
use muster_client::Client;

const VERBS: [&str; 6] = ["APPLY", "DELETE", "DELETECOLLECTION", "PATCH", "POST", "PUT"];

/// Write requests by resource, refused ones included. Leases are left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Writes(BTreeMap<String, u64>);

impl Writes {
    pub async fn read(cluster: &Client) -> Result<Self> {
        let metrics = cluster.get_as("/metrics", "text/plain").await.context("cannot read an API server's metrics")?;
        Self::parse(&String::from_utf8_lossy(&metrics))
    }

    fn parse(metrics: &str) -> Result<Self> {
        let mut writes = Self::default();
        for line in metrics.lines().filter_map(|line| line.strip_prefix("apiserver_request_total{")) {
            let sample = line.split_once("} ").and_then(|(labels, count)| Some((labels, count.parse::<f64>().ok()?)));
            let (labels, count) = sample.with_context(|| format!("cannot read the sample {line:?}"))?;
            let label = |name| {
                let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
                pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value.trim_matches('"'))
            };
            if VERBS.contains(&label("verb")) && label("resource") != "leases" {
                let resource = format!("{}/{}", label("resource"), label("subresource"));
                *writes.0.entry(resource.trim_end_matches('/').to_owned()).or_default() += count as u64;
            }
        }
        // A server writes to itself as it starts, so this means that the metric has changed.
        ensure!(writes.total() > 0.0, "the API server's apiserver_request_total shows no write at all");
        Ok(writes)
    }

    pub fn total(&self) -> f64 {
        self.0.values().sum::<u64>() as f64
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let added = |(resource, count): (&String, &u64)| {
            let added = count.saturating_sub(earlier.0.get(resource).copied().unwrap_or_default());
            (added > 0).then(|| (resource.clone(), added))
        };
        Self(self.0.iter().filter_map(added).collect())
    }

    /// Without the user's own writes of that many Deployments.
    pub fn beyond(&self, deployments: usize) -> Self {
        self.since(&Self::of_deployments(deployments))
    }

    pub fn of_deployments(count: usize) -> Self {
        Self([("deployments".to_owned(), count as u64)].into())
    }
}

impl Sum for Writes {
    fn sum<I: Iterator<Item = Self>>(servers: I) -> Self {
        let mut sum = Self::default();
        servers.flat_map(|writes| writes.0).for_each(|(resource, count)| *sum.0.entry(resource).or_default() += count);
        sum
    }
}

impl fmt::Display for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self.0.iter().map(|(resource, count)| format!("{count} {resource}")).collect();
        if counts.is_empty() { f.write_str("none") } else { f.write_str(&counts.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_count_whatever_their_answer_but_reads_and_leases_do_not() {
        let metrics = r#"# TYPE apiserver_request_total counter
apiserver_request_total{code="201",resource="deployments",subresource="",verb="APPLY"} 1e+06
apiserver_request_total{code="409",resource="deployments",subresource="",verb="APPLY"} 2
apiserver_request_total{code="200",resource="deployments",subresource="status",verb="PATCH"} 3
apiserver_request_total{code="200",resource="deployments",subresource="",verb="LIST"} 4
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 5
apiserver_request_terminations_total{code="429",resource="pods",subresource="",verb="POST"} 6"#;
        let writes = Writes::parse(metrics).unwrap();
        assert_eq!(writes.beyond(1_000_000).to_string(), "2 deployments, 3 deployments/status");
        let twice: Writes = [writes.clone(), writes.clone()].into_iter().sum();
        assert_eq!(twice.since(&writes), writes);
    }

    #[test]
    fn a_missing_metric_is_an_error_and_not_zero_writes() {
        assert!(Writes::parse("apiserver_requests{verb=\"PUT\"} 1").is_err());
    }
}
