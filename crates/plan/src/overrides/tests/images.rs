use super::*;

fn image(before: &str, changes: &str) -> Result<String, String> {
    let pod = of_kind("v1", "Pod", &format!("spec: {{containers: [{{name: app, image: '{before}'}}]}}"));
    Ok(text(&try_rules(&format!("- images: [{changes}]"), &pod)?["spec"]["containers"][0]["image"]).to_owned())
}

#[test]
fn each_part_of_an_image_can_be_replaced() {
    for (before, changes, after) in [
        ("nginx", "{name: nginx, registry: '${cluster.labels.region}.io/', tag: '1.27'}", "eu.io/nginx:1.27"),
        ("docker.io/library/nginx:1", "{name: nginx, tag: '2'}", "docker.io/library/nginx:2"),
        ("nginx", "{name: 'docker.io/nginx:latest', tag: '2'}", "nginx:2"),
        ("localhost:5000/shop/web", "{registry: mirror.io/hub}", "mirror.io/hub/shop/web"),
        ("shop/web:1@sha256:aa", "{registry: m.io}", "m.io/shop/web:1@sha256:aa"),
        ("ghcr.io/shop/web:1", "{name: ghcr.io/shop/web, repository: web}", "ghcr.io/web:1"),
        ("web:1@sha256:aa", "{tag: '2'}", "web:2"),
        ("web:1", "{digest: 'sha256:bb'}", "web@sha256:bb"),
        ("web:1", "{tag: '2', digest: 'sha256:bb'}", "web:2@sha256:bb"),
        ("web:1", "{name: web, repository: api}, {name: api, tag: '3'}, {tag: '4'}", "api:1"),
    ] {
        assert_eq!(image(before, changes).as_deref(), Ok(after));
    }
}

#[test]
fn other_images_are_left_alone_and_need_no_variable() {
    for other in ["nginx-exporter:1", "ghcr.io/nginx:1", "shop/nginx:1", "nginx:2"] {
        assert_eq!(image(other, "{name: 'nginx:1', tag: '${cluster.labels.unset}'}").as_deref(), Ok(other));
    }
}

#[test]
fn a_label_that_makes_no_valid_part_is_an_error() {
    let error = image("web", "{digest: '${cluster.labels.region}'}").unwrap_err();
    assert_eq!(error, "rules[0]: images[0]: digest must be like sha256:HEX");
}

#[test]
fn init_containers_and_the_pods_of_custom_kinds_change_too() {
    let body = "spec: {image: web, groups: [{pod: {containers: [{image: IMAGE}], initContainers: [{image: IMAGE}]}}]}";
    let thing = |image| of_kind("example.com/v1", "Thing", &body.replace("IMAGE", image));
    assert_eq!(try_rules("- images: [{name: web, tag: v2}]", &thing("web")), Ok(thing("web:v2")));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_new_registry_changes_nothing_else(
        registry in "|localhost/|[a-z]\\.io/|[a-z]:5000/",
        rest in "([a-z]{1,3}/){0,2}[a-z]{1,3}(:v[0-9])?(@sha256:[0-9a-f]{4})?",
    ) {
        prop_assert_eq!(image(&format!("{registry}{rest}"), "{registry: m.io}"), Ok(format!("m.io/{rest}")));
    }
}
