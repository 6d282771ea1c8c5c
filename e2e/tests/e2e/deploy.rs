//! The manifest in `deploy/` is accepted, and its account has every right that muster needs.

use muster_e2e::*;
use muster_sandbox::{Access, Credential, kubeconfig};

use crate::{manifests::*, reports::*};

#[test]
fn muster_does_its_job_with_the_manifests_account_and_flags() {
    let fleet = Fleet::builder().members(1).fresh("hub", Flavour::Hub).build();
    let [hub, a] = fleet.clusters();
    let crds = fleet.file("crds.yaml", &fleet.cli(&["crds"]).success());
    hub.kubectl(&["apply", "--server-side", "-f", &crds]).success();
    hub.kubectl(&["wait", "--for=condition=Established", "-f", &crds]).success();
    let manifest = fleet.file("muster.yaml", include_str!("../../../deploy/muster.yaml"));
    hub.kubectl(&["apply", "--warnings-as-errors", "-f", &manifest]).success();

    let token = hub.kubectl(&["create", "token", "muster", "-n", "muster-system"]).success();
    let access = Access { credential: Credential::Token(token.trim().into()), ..hub.direct_access() };
    let args = hub.field("Deployment", "muster-system/muster", "/spec/template/spec/containers/0/args");
    let args = args.as_array().unwrap().iter().filter_map(Value::as_str);
    fleet.muster.set_flags(&args.skip(1).filter(|flag| !flag.starts_with("--listen")).collect::<Vec<_>>());
    fleet.muster.set_flags(&[&format!("--kubeconfig={}", fleet.file("account.yaml", &kubeconfig(&[access])))]);
    fleet.muster.start();

    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&placement("all", "rollout: {}"));
    wait_ready(hub, "all");
    hub.wait_for("Deployment", "web", "/status/readyReplicas", 1);
    assert!(!hub.list("Event").is_empty());
    hub.delete("Deployment", "web");
    a.wait_absent("Deployment", "web");
    wait_for(|| hub.list("Propagation").len() + hub.list("PlacementRollout").len(), 0);
    assert!(!fleet.muster.logs().contains("forbidden"), "{}", fleet.muster.logs());
}
