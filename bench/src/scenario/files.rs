//! The commands that only read files, each beside a tenth of its input.

use std::{
    fs,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    figure::{Figure, Report, Threshold},
    manifest::{deployment, deployment_name},
    muster::peak_memory_of,
    rig::Rig,
};

const PER_NAMESPACE: usize = 100;
/// Of ten times the input: in proportion, and a fifth.
const LINEAR: Threshold = Threshold::AtMost(12.0);

fn namespace(number: usize) -> String {
    format!("team-{}", number / PER_NAMESPACE)
}

/// Each Deployment has a policy of its own, and one override changes them all in a tenth of the members.
fn karmada(objects: usize, members: usize) -> Vec<Value> {
    let (policies, kind) = ("policy.karmada.io/v1alpha1", json!({"apiVersion": "apps/v1", "kind": "Deployment"}));
    let cluster = |number: usize| json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": format!("member-{number}"), "labels": {"site": (number % 10).to_string()}}});
    let placed = |number| {
        let (name, mut selector) = (deployment_name(number), kind.clone());
        selector["name"] = name.as_str().into();
        let spec = json!({"resourceSelectors": [selector], "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}}});
        [
            deployment(&namespace(number), number, 1),
            json!({"apiVersion": policies, "kind": "PropagationPolicy", "metadata": {"name": name, "namespace": namespace(number)}, "spec": spec}),
        ]
    };
    let overriders =
        json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "mirror.example"}]});
    let spec = json!({"resourceSelectors": [kind], "overrideRules": [{"targetCluster": {"labelSelector": {"matchLabels": {"site": "0"}}}, "overriders": overriders}]});
    let mirror =
        json!({"apiVersion": policies, "kind": "ClusterOverridePolicy", "metadata": {"name": "mirror"}, "spec": spec});
    (0..members).map(cluster).chain((0..objects).flat_map(placed)).chain([mirror]).collect()
}

fn fleet(objects: usize, members: usize) -> Vec<Value> {
    let own = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "muster.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let members = (0..members).map(|number| own("MemberCluster", &format!("member-{number}"), json!({})));
    let placement =
        own("ClusterPlacement", "all", json!({"resources": [{"apiVersion": "apps/v1", "kind": "Deployment"}]}));
    members.chain([placement]).chain((0..objects).map(|number| deployment(&namespace(number), number, 1))).collect()
}

/// Its seconds, and its peak in MiB.
fn measure(rig: &Rig, arguments: &[&str], objects: &[Value], code: i32) -> Result<[f64; 2]> {
    let input = rig.log.with_extension("yaml");
    fs::write(&input, String::from_iter(objects.iter().map(|it| format!("---\n{it}\n"))))?;
    let (mut command, started, mut peak) = (Command::new(&rig.flags.muster), Instant::now(), 0.0);
    let mut child = command
        .args(arguments)
        .arg("-f")
        .arg(&input)
        .stdout(Stdio::null())
        .stderr(fs::File::create(&rig.log)?)
        .spawn()?;
    let status = loop {
        peak = peak_memory_of(child.id()).unwrap_or(peak);
        match child.try_wait()? {
            Some(status) => break status,
            None => sleep(Duration::from_millis(5)),
        }
    };
    ensure!(status.code() == Some(code), "`muster {}` ended with {status}; see {}", arguments[0], rig.log.display());
    fs::remove_file(input)?;
    Ok([started.elapsed().as_secs_f64(), peak])
}

pub fn run(rig: &Rig<'_>) -> Result<Report> {
    let (objects, members, mut figures) = (rig.flags.objects, rig.flags.members, Vec::new());
    type Input = fn(usize, usize) -> Vec<Value>;
    let commands: [(&[&str], Input); 2] =
        [(&["import", "karmada"], karmada), (&["plan", "--offline", "--summary"], fleet)];
    for (arguments, input) in commands {
        let [tenth, whole] = [objects / 10, objects].map(|count| measure(rig, arguments, &input(count, members), 0));
        let ([small_time, small_peak], [time, peak], name) = (tenth?, whole?, arguments[0]);
        figures.push(Figure::new(format!("{name}: time (s)"), time).beside(small_time).target(LINEAR));
        figures.push(Figure::new(format!("{name}: growth of memory (MiB)"), peak).beside(small_peak).target(LINEAR));
        figures.push(Figure::new(format!("{name}: peak memory (MiB)"), peak).target(Threshold::Under(500.0)));
    }
    let large = Vec::from_iter(
        (0..(30 << 20) / deployment("shop", 0, 1).to_string().len()).map(|number| deployment("shop", number, 1)),
    );
    let [time, _] = measure(rig, &["bundle"], &large, 1)?;
    figures.push(Figure::new("bundle: until it refuses 30 MiB (s)", time).target(Threshold::Under(1.0)));
    Ok(Report {
        title: format!("{objects} Deployments for {members} members in files, beside a tenth of them"),
        figures,
        notes: Vec::new(),
    })
}
