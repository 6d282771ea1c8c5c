use std::sync::Arc;

use muster_api::{GroupKind, ObjectKey};
use serde_json::json;

use super::*;
use crate::{
    content::Content,
    rollout::{Pinned, Revision},
    template::Template,
    yaml::tests::object,
};

fn held(spec: &str, managers: &[(&str, &str, &str)]) -> Value {
    let entry = |(manager, version, fields): &(&str, &str, &str)| json!({"manager": manager, "apiVersion": version, "fieldsV1": object(fields)});
    let metadata = json!({"name": "one", "managedFields": Vec::from_iter(managers.iter().map(entry))});
    json!({"apiVersion": "x.example/v1", "kind": "Widget", "metadata": metadata, "spec": object(spec)})
}

fn copied(held: &Value) -> Value {
    let content = Template::read(held, None).content;
    assert_eq!(content.whole()["spec"], held["spec"]);
    content.manifest()["spec"].take()
}

#[test]
fn only_what_someone_owns_is_copied() {
    for (spec, owned, expected) in [
        ("{a: 1, b: 2, c: {d: 3}, e: {}}", "{'f:a': {}}", "{a: 1}"),
        ("{a: {b: 1, c: 2}}", "{'f:a': {}}", "{a: {b: 1, c: 2}}"),
        ("{a: 1, b: {c: [], d: 1}, e: null}", "{'f:a': {}}", "{a: 1, b: {c: []}, e: null}"),
        ("{s: [x, added]}", r#"{'f:s': {'v:"x"': {}}}"#, "{s: [x]}"),
        (
            "{ports: [{port: 9, p: TCP}, {port: 1, p: TCP, name: a, to: 1}]}",
            r#"{'f:ports': {'k:{"p":"TCP","port":1}': {'.': {}, 'f:port': {}, 'f:name': {}}}}"#,
            "{ports: [{port: 1, p: TCP, name: a}]}",
        ),
    ] {
        let held = held(spec, &[("kubectl", "x.example/v1", &format!("{{'f:spec': {owned}}}"))]);
        assert_eq!(copied(&held), object(expected), "{spec}");
    }
}

#[test]
fn nothing_is_left_out_where_the_managers_cannot_tell() {
    let (spec, a, renamed) = ("{a: 1, b: 2}", "{'f:spec': {'f:a': {}}}", "{'f:spec': {'f:a': {}, 'f:old': {}}}");
    assert_eq!(copied(&held(spec, &[])), object(spec));
    assert_eq!(
        copied(&held(spec, &[("one", "x.example/v1", a), ("two", "x.example/v1", "{'f:spec': {}}")])),
        object(spec)
    );
    assert_eq!(copied(&held(spec, &[("one", "x.example/v0", renamed)])), object(spec));
    assert_eq!(copied(&held(spec, &[("one", "x.example/v0", a)])), object("a: 1"));
}

#[test]
fn the_defaults_that_client_side_apply_is_credited_with_are_left_out() {
    let owned = format!(
        "{{'f:metadata': {{'f:annotations': {{'f:{LAST_APPLIED}': {{}}}}}}, 'f:spec': {{'f:a': {{}}, 'f:b': {{}}}}}}"
    );
    for (manager, expected) in [(CLIENT_SIDE_APPLY, "a: 1"), ("kubectl-create", "{a: 1, b: 2}")] {
        let mut held = held("{a: 1, b: 2}", &[(manager, "x.example/v1", &owned)]);
        held["metadata"]["annotations"][LAST_APPLIED] = r#"{"apiVersion": "x.example/v1", "spec": {"a": 1}}"#.into();
        assert_eq!(copied(&held), object(expected));
    }
}

#[test]
fn a_default_that_the_copy_was_written_with_stays_and_one_that_a_rival_set_is_found() {
    let (written, whole) =
        (object("c: [{name: a}]"), object("{c: [{name: side}, {name: a, pull: x, r: {}}], class: y}"));
    let set = object(
        r#"{'f:c': {'k:{"name":"a"}': {'f:pull': {}, 'f:r': {'f:cpu': {}}}, 'k:{"name":"side"}': {'f:name': {}}}}"#,
    );
    let mut kept = written.clone();
    add_owned(&mut kept, &whole, &set);
    assert_eq!(kept, object("c: [{name: side}, {name: a, pull: x, r: {}}]"));
    let found = Obstacle { pointer: "/c/0/pull".into(), entry: r#"/f:c/k:{"name":"a"}/f:pull"#.into() };
    assert_eq!(contested(&written, &whole, &set), [found]);
}

#[test]
fn neither_a_new_host_nor_a_new_muster_makes_a_revision_and_an_edit_does() {
    let on_host = |pod: &str, owned: &str| {
        let mut held =
            held(&format!("template: {pod}"), &[("kubectl", "v1", &format!("'f:spec': {{'f:template': {owned}}}"))]);
        (held["apiVersion"], held["kind"]) = ("v1".into(), "ReplicationController".into());
        held["metadata"]["creationTimestamp"] = "2025-01-01T00:00:00Z".into();
        held
    };
    let revision = |template: Template| {
        let pinned =
            Pinned { template: Arc::new(template), overrides: Vec::new(), introduced: false, privileged: false };
        let key = ObjectKey::new(GroupKind::new("", "ReplicationController"), "", "one");
        Revision::decode(1, &Revision { objects: [(key, pinned)].into(), ..Revision::default() }.encode()).unwrap()
    };
    let owned = "{'f:metadata': {}, 'f:spec': {'f:own': {}}}";
    let old = on_host("{metadata: {creationTimestamp: null}, spec: {own: 1, default: 2}}", owned);
    let new = on_host("{metadata: {}, spec: {own: 1, default: 2}}", owned);
    let newer = on_host("{metadata: {}, spec: {own: 1, default: 2, another: 3}}", owned);
    let edited = on_host("{metadata: {}, spec: {own: 1, default: 2}}", "{'f:metadata': {}, 'f:spec': {}}");
    let mut format_1 = old.clone();
    format_1["metadata"] = json!({"name": "one"});
    let format_1 = Template { content: Content::new(&format_1, None), ..Template::read(&old, None) };
    let [old, new, newer, edited] = [old, new, newer, edited].map(|it| Template::read(&it, None));

    assert!(old.has_digest(&format_1.digest()) && new.has_digest(&format_1.digest()));
    assert_eq!([new.digest(), newer.digest()], [old.digest(), old.digest()]);
    for (stored, live, is_same) in [(&format_1, &new, true), (&old, &newer, true), (&old, &edited, false)] {
        let (stored, live) = (revision(stored.clone()), revision(live.clone()));
        assert_eq!(live.digest_beside(Some(&stored)) == stored.digest(), is_same);
        assert_eq!(live.differences(Some(&stored)).count() == 0, is_same);
    }
}

#[test]
fn what_client_side_apply_sent_decides_among_twin_ports_within_a_whole_list_and_for_an_unowned_field() {
    let port = |protocol| format!(r#"'k:{{"port":53,"protocol":"{protocol}"}}': {{'f:port': {{}}, 'f:to': {{}}}}"#);
    let owned = format!(
        "{{'f:metadata': {{'f:annotations': {{'f:{LAST_APPLIED}': {{}}}}}}, \
          'f:spec': {{'f:list': {{}}, 'f:ports': {{{}, {}}}}}}}",
        port("UDP"),
        port("TCP")
    );
    let spec = "{ports: [{port: 53, protocol: UDP, to: 5}, {port: 53, protocol: TCP, to: 53}], list: [{a: 1, b: 2}], \
                class: own, address: allocated}";
    let sent = "{ports: [{port: 53, protocol: UDP, to: 5}, {port: 53}], list: [{a: 1}], class: own, address: ''}";
    let mut held = held(spec, &[(CLIENT_SIDE_APPLY, "x.example/v1", &owned)]);
    let sent = json!({"apiVersion": "x.example/v1", "spec": object(sent)});
    held["metadata"]["annotations"][LAST_APPLIED] = sent.to_string().into();
    let expected = "{ports: [{port: 53, protocol: UDP, to: 5}, {port: 53, protocol: TCP}], list: [{a: 1}], class: own}";
    assert_eq!(copied(&held), object(expected));
}

#[test]
fn what_confines_a_pod_or_follows_from_its_fields_is_copied_whoever_owns_it() {
    let confined = "automountServiceAccountToken: false, securityContext: {runAsNonRoot: true}, \
                    containers: [{name: a, image: b, securityContext: {privileged: false}}]";
    let container = r#"'f:containers': {'k:{"name":"a"}': {'f:name': {}, 'f:image': {}}}"#;
    for (version, kind, spec, owned) in [
        ("v1", "Pod", confined, container),
        ("networking.k8s.io/v1", "NetworkPolicy", "ingress: [{}], policyTypes: [Ingress]", "'f:ingress': {}"),
    ] {
        let mut held =
            held(&format!("{{{spec}, other: 1}}"), &[("kubectl", version, &format!("'f:spec': {{{owned}}}"))]);
        (held["apiVersion"], held["kind"]) = (version.into(), kind.into());
        assert_eq!(copied(&held), object(&format!("{{{spec}}}")));
    }
}
