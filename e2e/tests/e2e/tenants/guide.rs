//! `docs/teams.md`, and the impersonation in `docs/security.md`, as a team and its operator would follow them.

use muster_sandbox::{Port, Process};

use super::{user::User, *};

const TEAMS: &str = include_str!("../../../../docs/teams.md");
const SECURITY: &str = include_str!("../../../../docs/security.md");
const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The page's first block of code that has these words, with the test's names in it.
fn block(page: &str, words: &str) -> String {
    let block = page.split("```").skip(1).step_by(2).find(|block| block.contains(words)).unwrap();
    block.split_once('\n').unwrap().1.replace("shop-team", "team").replace("shop", "$ID").replace("eu-1", "a")
}

fn request(user: &str, more: &str) -> String {
    format!(
        "{{apiVersion: muster.dev/v1alpha1, kind: CommandRequest, metadata: {{name: forged}}, \
         spec: {{user: {user}, command: rollout, {more}}}}}"
    )
}

#[test]
fn a_team_runs_its_own_releases_as_the_guide_says_and_nobody_elses() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(include_str!("../../../../deploy/roles.yaml"));
    let binding = block(TEAMS, "create rolebinding").lines().last().unwrap().replace("--group team", "--user ana");
    hub.kubectl(&Vec::from_iter(binding.split(' ').skip(1))).success();
    hub.kubectl(&["create", "clusterrole", "asker", "--verb=create,get,delete", "--resource=commandrequests"])
        .success();
    hub.kubectl(&["create", "clusterrolebinding", "asker", "--clusterrole=asker", "--user=pipeline"]).success();
    let [ana, pipeline, nobody] = ["ana", "pipeline", "nobody"].map(|name| User::new(&fleet, name));
    ana.has(&["create commandrequests"], &["list propagations "]);
    pipeline.has(&["create commandrequests"], &["patch placements"]);
    hub.kubectl(&["apply", "-f", &fleet.file("tenants.yaml", &block(SECURITY, "kind: ClusterBundle"))]).success();
    for (name, member) in [("a", a), ("b", b)] {
        member.wait_present("RoleBinding", "tenant");
        wait_for(|| member.kubectl(&["auth", "can-i", "patch", "secrets", "--as", &account(member)]).code, Some(0));
        hub.patch("MemberCluster", name, json!({"spec": {"impersonate": {"serviceAccountName": "tenant"}}}));
    }

    let app = |image: &str, password: &str| {
        let cause = format!("{{name: web, annotations: {{kubernetes.io/change-cause: 'ship {image}'}}}}");
        let secret =
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {{key: {password}}}}}");
        fleet.file(
            "app.yaml",
            &format!("{}\n---\n{secret}", deployment("web", 1, image).replacen("{name: web}", &cause, 1)),
        )
    };
    let placement = fleet.file("placement.yaml", &block(TEAMS, "kind: Placement"));
    let script =
        block(TEAMS, "--until").replace("app.yaml", &app("web:1", "hunter2")).replace("placement.yaml", &placement);
    for line in script.lines() {
        match line.split_once(' ').unwrap() {
            ("kubectl", words) => ana.kubectl(words).success(),
            (_, words) => ana.muster(words).success(),
        };
    }
    assert_eq!(b.field("Deployment", "web", IMAGE), "web:1");
    assert!(!b.has("RoleBinding", "owners"));

    ana.kubectl(&format!("apply -f {}", app("web:2", "hunter3"))).success();
    assert_eq!(pipeline.muster("rollout status $ID --until=approval").code, Some(3));
    let diff = ana.muster("rollout diff $ID").success();
    for words in ["Deployment $ID/web in b, from revision 1 to revision 2", "+       - image: web:2", "(hidden, new)"] {
        assert_contains(&diff, &words.replace("$ID", fleet.id()));
    }
    assert!(!diff.contains("aHVudGVy") && !diff.contains(" in a"), "{diff}");
    assert_contains(&ana.muster("explain deploy web").success(), "waits for `muster approve`");

    // Only someone who may patch the Placement steers it, and only under their own name.
    pipeline.muster("approve $ID").fails(1, "needs the right to patch that Placement");
    nobody.muster("status").fails(1, "or the right to create commandrequests");
    pipeline.tries(&request("ana", "arguments: '{}'")).fails(1, "your own name");
    let pause = json!({"target": {"name": fleet.id(), "is_namespaced": true}, "verb": "Pause"});
    pipeline
        .kubectl(&format!("create -f {}", pipeline.file(&request("pipeline", &format!("arguments: '{pause}'")))))
        .success();
    let error = eventually(|| hub.field("CommandRequest", "forged", "/status/error"), Value::is_string);
    assert_contains(error.as_str().unwrap(), "spec.steers must name");
    for line in ["status clusterplacement/tenants", "status namespace/default", "explain clusterrole/admin"] {
        ana.muster(line).fails(1, "is outside the namespace");
    }
    for line in ["status -A", "status -n default", "rollout pause clusterplacement/tenants"] {
        ana.muster(line).fails(1, "forbidden");
    }

    ana.muster("rollout pause $ID").success();
    ana.kubectl(&format!("apply -f {}", app("web:3", "hunter3"))).success();
    assert_contains(&ana.muster("rollout promote $ID").success(), "Revision 3 goes");
    ana.muster("rollout status $ID --until=approval").success();
    assert_eq!(b.field("Deployment", "web", IMAGE), "web:3");
    ana.muster("rollout undo $ID --secrets=keep").success();
    b.wait_for("Deployment", "web", IMAGE, "web:1");
    let history = fleet.cli(&["rollout", "history", "$ID"]).success();
    let rows = Vec::from_iter(history.lines().skip(1));
    let expected = ["approved prod by ana", "paused by ana", "promoted by ana, undone by ana"];
    for (index, (row, actions)) in rows.iter().zip(expected).enumerate() {
        assert!(row.ends_with(actions) && row.contains("kubectl-client-side-apply"), "{history}");
        assert_contains(row, &format!("ship web:{}", index + 1));
    }
    assert_eq!(rows.len(), 3);

    let (port, log) = (Port::reserve().unwrap(), fleet.file("dashboard.log", ""));
    let mut command = muster_command();
    command.args(["dashboard", &ana.kubeconfig, "-n", fleet.id(), &format!("--listen={}", port.address())]);
    let _dashboard = Process::spawn("dashboard", &mut command, log.as_ref()).unwrap();
    let token = crate::dashboard::printed_token(&log);
    let page =
        |path: &str| http("GET", &format!("http://{}/api/{path}&token={token}", port.address()), &[], "").unwrap().1;
    let overview: Value = serde_json::from_str(&page("fleet?q=deployment")).unwrap();
    assert_eq!((&overview["running"], &overview["rollouts"][0]["phase"]), (&json!(true), &json!("RolledBack")));
    let id = overview["grid"]["rows"][0]["id"].as_str().unwrap();
    assert_contains(&page(&format!("explain?id={id}")), "every member is selected");
}
