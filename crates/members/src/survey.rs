//! A member's version, and what its nodes say of its place and size. Read seldom, and never needed for Ready.

use std::time::Duration;

use futures::future::join;
use muster_api::MemberName;
use muster_client::{Client, RequestError, decode, is_word, pages::Pages};
use serde::Deserialize;
use tokio::{sync::watch, time::sleep};

use crate::{context::LastProblem, nodes::Nodes, status::Findings};

const PROBES_PER_SURVEY: u32 = 30;
const PAGE: usize = 100;
/// Four times the nodes that Kubernetes supports.
const MOST_PAGES: usize = 200;

/// Surveys the member on each new connection, and now and then while it lasts.
pub async fn keep(
    name: &MemberName,
    probe_interval: Duration,
    mut connection: watch::Receiver<Option<Client>>,
    findings: &watch::Sender<Findings>,
) {
    let mut problem = LastProblem::default();
    loop {
        let client = connection.borrow_and_update().clone();
        let surveys = async {
            let Some(client) = client else { return std::future::pending().await };
            loop {
                let (version, nodes) = Box::pin(join(version(&client), nodes(&client))).await;
                match version.as_ref().err().or(nodes.as_ref().err()) {
                    Some(error) if problem.is_news(error) => {
                        tracing::warn!(member = %name, "cannot read its version and nodes: {error}");
                    }
                    Some(_) => {}
                    None => problem.clear(),
                }
                findings.send_modify(|findings| {
                    findings.version = version.ok().or(findings.version.take());
                    findings.nodes = nodes.ok().or(findings.nodes.take());
                    findings.surveying = false;
                });
                sleep(probe_interval.saturating_mul(PROBES_PER_SURVEY)).await;
            }
        };
        tokio::select! {
            biased;
            _ = connection.changed() => {}
            () = surveys => {}
        }
    }
}

async fn version(client: &Client) -> Result<String, RequestError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        git_version: String,
    }
    let Version { git_version } = decode(&client.get("/version").await?)?;
    Some(git_version).filter(|text| is_word(text)).ok_or(RequestError::Decode("the version is not valid".into()))
}

async fn nodes(client: &Client) -> Result<Nodes, RequestError> {
    let (mut nodes, mut pages) = (Nodes::default(), Pages::new(client, "/api/v1/nodes", PAGE).at_most(MOST_PAGES));
    while let Some(page) = pages.next().await? {
        page.iter().for_each(|node| nodes.add(node));
    }
    Ok(nodes)
}
