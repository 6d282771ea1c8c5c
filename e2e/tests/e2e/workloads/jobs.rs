use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

fn job_with(name: &str, fields: &str) -> String {
    fields.split(", ").fold(job(name), |yaml, field| format!("{yaml}\n          {field}"))
}

#[test]
fn completions_and_parallelism_are_divided_or_refused() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    b.set_jobs(Jobs::KeepRunning);
    hub.apply(&job_with("import", "completions: 6, parallelism: 3"));
    hub.apply(&job_with("indexed", "completions: 6, completionMode: Indexed"));
    hub.apply(&placement_of("jobs", JOBS, "replicas: {mode: Divide, preferences: {a: {weight: 2}, b: {weight: 1}}}"));
    for (member, completions, parallelism) in [(a, 4, 2), (b, 2, 1)] {
        let copy = member.wait_for("Job", "import", "/spec/completions", completions);
        assert_eq!(copy["spec"]["parallelism"], parallelism);
    }
    hub.wait_for("Job", "import", "/status/succeeded", 4);
    assert_eq!(hub.condition("Job", "import", "Complete"), Value::Null);

    b.set_jobs(Jobs::Succeed);
    hub.kubectl(&["wait", "--for=condition=Complete", "--timeout=60s", "job/import"]).success();
    assert_eq!(hub.field("Job", "import", "/status/succeeded"), 6);
    assert_contains(&wait_for_reason(hub, "Placement", "jobs", "Synced", "Refused"), "the same indexes");
    assert!(!a.has("Job", "indexed") && !b.has("Job", "indexed"));

    b.set_jobs(Jobs::Fail);
    hub.apply(&job_with("export", "completions: 3, parallelism: 3"));
    assert_contains(&hub.wait_for_condition("Job", "export", "Failed", "True")["message"].to_string(), "b: ");
    wait_for_state(hub, "Job", "export", "a", "Completed");
    assert_rests(&fleet);
}

#[test]
fn a_job_runs_once_for_each_template_whatever_becomes_of_its_copy_and_its_member() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let runs = || [a, b].map(|member| member.writes_to("jobs").iter().filter(|write| write.created()).count());
    let migration = job_with("migrate", "ttlSecondsAfterFinished: 0");
    a.set_jobs(Jobs::KeepRunning);
    hub.apply(&migration);
    hub.apply(&placement_of("jobs", JOBS, "clusters: {names: [a]}"));
    a.wait_for("Job", "migrate", "/status/active", 1);

    fleet.muster.kill();
    a.set_jobs(Jobs::Succeed);
    a.wait_for_condition("Job", "migrate", "Complete", "True");
    a.stays(seconds(1), "Job", "migrate", "/spec/ttlSecondsAfterFinished", Value::Null);
    fleet.muster.start();
    a.wait_absent("Job", "migrate");
    hub.wait_for_condition("Job", "migrate", "Complete", "True");

    hub.apply(&placement_of("jobs", JOBS, ""));
    wait_ready(hub, "jobs");
    fleet.unlist_member("a");
    hub.delete("MemberCluster", "a");
    assert_contains(&wait_for_reason(hub, "Placement", "jobs", "Ready", "NotPlaced"), "has already run");
    assert_eq!(runs(), [1, 0]);
    assert_rests(&fleet);
    assert_eq!(hub.condition("Job", "migrate", "Complete")["status"], "True");

    hub.delete("Job", "migrate");
    hub.apply(&migration);
    hub.wait_for_condition("Job", "migrate", "Complete", "True");
    wait_for(runs, [0, 1]);
}
