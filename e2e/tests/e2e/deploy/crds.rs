//! The CRDs across releases, under the account of the plain manifests.

use muster_e2e::*;

use super::{
    DEPLOY,
    pod::{Pod, Ports},
};

const CRD: &str = "CustomResourceDefinition";
const VERSION: &str = "/metadata/annotations/muster.dev~1version";
const FIELD: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/extra";

/// Applies a CRD as another release would, with a field that this one lacks.
fn install_as(host: &Cluster, version: &str, name: &str) {
    let crds: Vec<Value> = serde_saphyr::from_multiple(&run(muster_command().arg("crds")).success()).unwrap();
    let mut crd = crds.into_iter().find(|it| it["kind"] == CRD && it["metadata"]["name"] == name).unwrap();
    crd["metadata"]["annotations"] = json!({"muster.dev/version": version, "muster.dev/digest": "other"});
    crd.pointer_mut(FIELD.strip_suffix("/extra").unwrap()).unwrap()["extra"] = json!({"type": "string"});
    let path = format!("{}?fieldManager=muster&force=true", host.path(CRD, name));
    block_on(host.rest().patch(Patch::Apply, &path, &crd)).unwrap();
}

#[test]
fn a_release_upgrades_older_crds_and_never_downgrades_newer_ones() {
    let (host, ports) = (Cluster::fresh("host", Flavour::Bare), Ports::reserve());
    host.kubectl(&["apply", "--warnings-as-errors", "-f", &format!("{DEPLOY}/muster.yaml")]).success();
    let pod = Pod::admit(&host, "muster-system", "Deployment", "muster", &ports);
    let [older, newer, overtaken, contested] =
        ["bundles", "placements", "overrides", "clusterbundles"].map(|plural| format!("{plural}.muster.dev"));
    install_as(&host, "0.0.9", &older);
    install_as(&host, "999.0.0", &newer);
    install_as(&host, "0.0.9", &overtaken);

    // A later release gets in between this one's read and its write, of a CRD that exists and of one that does not.
    // Only without the Lease can two releases write at once.
    let muster = pod.muster();
    muster.remove_flag("--leader-elect");
    let writes = [&overtaken, &contested].map(String::clone);
    let writes = writes.map(|name| {
        host.proxy().hold(move |it| it.is_write() && it.resource == "customresourcedefinitions" && it.name == name)
    });
    muster.spawn();
    for (write, name) in writes.iter().zip([&overtaken, &contested]) {
        write.wait_for_hits(1);
        install_as(&host, "999.0.0", name);
        write.lift();
    }
    muster.wait_ready();
    let state = |name: &str| (host.field(CRD, name, VERSION), host.field(CRD, name, FIELD).is_object());
    assert_eq!(state(&older), (json!(env!("CARGO_PKG_VERSION")), false));
    for name in [&newer, &overtaken, &contested] {
        assert_eq!(state(name), (json!("999.0.0"), true), "{name}");
    }
    muster.wait_for_log("Definition placements.muster.dev is from muster 999.0.0, and stays");

    let account = "--as=system:serviceaccount:muster-system:muster";
    for verb in ["create", "patch"] {
        assert_eq!(host.kubectl(&["auth", "can-i", verb, "crds/widgets.example.com", account]).stdout, "no\n");
    }

    assert_eq!(muster.terminate(), Some(0));
    let retire = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]);
    host.try_patch(Patch::Json, CRD, &newer, "", retire).unwrap();
    muster.spawn();
    assert_eq!(muster.wait_exit(), Some(1));
    muster.wait_for_log("no longer serves v1alpha1; run that release");
}
