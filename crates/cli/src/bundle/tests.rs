use clap::Parser;
use proptest::{prelude::*, test_runner::RngSeed};

use muster_plan::yaml;

use super::*;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    args: Args,
}

/// The Bundle and the warnings, or the error.
fn bundled(flags: &str, manifests: &[&str]) -> Result<(Value, Vec<String>), String> {
    let args = Line::parse_from(format!("bundle {flags}").split(' ')).args;
    let read = |text| Manifest { place: "here".into(), object: yaml::documents(text).unwrap().remove(0).value };
    let mut warnings = Vec::new();
    let bundle = wrap(&args, manifests.iter().copied().map(read).collect(), &mut warnings);
    bundle.map(|bundle| (bundle, warnings)).map_err(|error| error.to_string())
}

fn metadata(bundle: &Value) -> Value {
    bundle["spec"]["manifests"].as_array().unwrap().iter().map(|manifest| manifest["metadata"].clone()).collect()
}

const ANYWHERE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
const IN_BANK: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: bank}}";
const ROLE: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: c}}";
const CUSTOM: &str = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: d}}";

#[test]
fn a_bundle_takes_its_name_and_namespace_from_its_input() {
    let (bundle, warnings) = bundled("-f apps/My_Shop.yaml", &[ANYWHERE, IN_BANK, CUSTOM, ANYWHERE]).unwrap();
    assert_eq!(bundle["metadata"], json!({"name": "my-shop", "namespace": "bank"}));
    assert_eq!((metadata(&bundle), warnings), (json!([{"name": "a"}, {"name": "b"}, {"name": "d"}]), vec![]));
    let charted = "{apiVersion: v1, kind: Pod, metadata: {name: e, labels: {app.kubernetes.io/instance: shop}}}";
    assert_eq!(bundled("-f -", &[ANYWHERE, charted]).unwrap().0["metadata"], json!({"name": "shop"}));
    assert_eq!(bundled("-f -", &[ANYWHERE]).unwrap().0["metadata"], json!({"name": "a"}));
}

#[test]
fn files_that_cannot_fit_are_refused_before_they_are_parsed() {
    let (file, mut written) = (format!("# {0}\n{1}a: {0}\n", "x".repeat(1 << 20), " ".repeat(1 << 20)), 0);
    (0..5).for_each(|_| check_written(&file, &mut written).unwrap());
    let refusal = check_written(&file, &mut written).unwrap_err().to_string();
    assert!(refusal.starts_with("the manifests have over 6144 KiB, and the API stores at most 1500 KiB"), "{refusal}");
}

#[test]
fn a_cluster_bundle_gives_a_namespace_to_what_needs_one() {
    let (bundle, _) = bundled("--cluster -n shop --name all -f -", &[ANYWHERE, IN_BANK, ROLE, CUSTOM]).unwrap();
    assert_eq!((&bundle["kind"], &bundle["metadata"]), (&json!("ClusterBundle"), &json!({"name": "all"})));
    let inside = |name, namespace| json!({"name": name, "namespace": namespace});
    assert_eq!(
        metadata(&bundle),
        json!([inside("a", "shop"), inside("b", "bank"), {"name": "c"}, inside("d", "shop")])
    );
}

#[test]
fn what_muster_would_refuse_is_refused_with_a_remedy() {
    let edited = ANYWHERE.replace("}}", "}, data: {}}");
    for (flags, manifest, words) in [
        (
            "-n shop",
            IN_BANK,
            "here: ConfigMap b: it names a namespace other than the Bundle's; only a ClusterBundle may; pass --cluster",
        ),
        ("-n shop", ROLE, "cluster-scoped"),
        ("--cluster", CUSTOM, "1 object cannot be bundled:\n  here: ConfigMap a: it names no namespace"),
        ("-n shop", &edited, "remove one of them"),
        ("-n shop", "{apiVersion: muster.dev/v1alpha1, kind: Placement, metadata: {name: p}}", "muster's own kinds"),
    ] {
        let error = bundled(&format!("{flags} -f -"), &[ANYWHERE, manifest]).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn secrets_hooks_and_exports_are_warned_about_and_later_hooks_left_out() {
    let hook = |name, when| {
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, annotations: {{helm.sh/hook: '{when}'}}}}}}")
    };
    let manifests = [
        &hook("probe", "test"),
        &hook("wipe", "pre-delete, post-rollback"),
        &hook("migrate", "pre-rollback, pre-upgrade"),
        "{apiVersion: v1, kind: Secret, metadata: {name: keys}}",
        "{apiVersion: v1, kind: Service, metadata: {name: web, uid: u}, spec: {clusterIP: 10.0.0.1}}",
    ];
    let (bundle, warnings) = bundled("-f -", &manifests).unwrap();
    let subjects: Vec<_> = warnings.iter().filter_map(|warning| Some(warning.split_once(':')?.0)).collect();
    assert!(warnings.last().unwrap().contains("lookup, .Capabilities and random values"));
    assert_eq!(subjects, ["Pod probe, Pod wipe", "Pod migrate", "Secret keys", "Service web"]);
    let held: Vec<_> = bundle["spec"]["manifests"].as_array().unwrap().iter().map(title).collect();
    assert_eq!(held, subjects[1..]);
}

#[test]
fn hooks_and_waves_of_helm_and_argo_cd_become_musters() {
    let job = |annotations: &str| {
        let annotations = annotations.replace("helm/", "helm.sh/").replace("argo/", "argocd.argoproj.io/");
        format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: it, annotations: {{{annotations}}}}}}}")
    };
    for (given, hook, wave, warning) in [
        ("helm/hook: 'pre-upgrade, pre-install', helm/hook-weight: '-5'", "before", "-5", ""),
        ("helm/hook: 'post-install,post-upgrade,post-rollback'", "after", "", ""),
        ("helm/hook: 'post-install,pre-upgrade'", "before", "", "for every revision"),
        ("helm/hook: post-install", "after", "", "for every revision"),
        ("helm/hook: pre-install, argo/hook: PostSync, argo/sync-wave: '2'", "after", "2", ""),
        ("argo/hook: Sync, argo/sync-wave: '1'", "", "1", "only once"),
        ("argo/hook: PreSync, argo/sync-wave: '1', muster.dev/hook: after, muster.dev/wave: '3'", "after", "3", ""),
        ("helm/hook-weight: '1'", "", "", ""),
    ] {
        let (bundle, warnings) = bundled("-f -", &[&job(given)]).unwrap();
        let annotations = &bundle["spec"]["manifests"][0]["metadata"]["annotations"];
        assert_eq!(["muster.dev/hook", "muster.dev/wave"].map(|key| text(&annotations[key])), [hook, wave], "{given}");
        let own = warnings.iter().find(|it| it.starts_with("Job it"));
        assert!(own.map_or(warning.is_empty(), |it| !warning.is_empty() && it.contains(warning)), "{given}: {own:?}");
    }
    for (given, words) in [
        ("argo/hook: SyncFail", "only hooks"),
        ("argo/hook: Skip", "only hooks"),
        ("argo/sync-wave: soon", "here: Job it: its annotation muster.dev/wave must be"),
    ] {
        assert!(bundled("-f -", &[&job(given)]).unwrap_err().contains(words), "{given}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_reads_back_the_same(key in "[-a-z0-9<=_.]{1,3}", text in "[-+0-9_.:xeobyn#~ \n\t\r\u{85}\u{202e}é]{0,6}") {
        let bundle = json!({"spec": {key: text}});
        let printed = Format::Yaml.render_manifest(&bundle).unwrap() + "\n";
        prop_assert_eq!(&yaml::documents(&printed).unwrap()[0].value, &bundle);
    }
}
