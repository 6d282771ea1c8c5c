mod job;
mod mirror;
mod traffic;
mod workload;

use serde_json::json;

use super::*;
use crate::health::judge;

/// A member in a test.
#[derive(Clone, Debug)]
struct Member {
    copy: Option<Value>,
    reachable: bool,
    current: bool,
    counted: bool,
    serves: bool,
}

const ABSENT: Member = Member { copy: None, reachable: true, current: false, counted: true, serves: true };
const UNREACHABLE: Member = Member { copy: None, reachable: false, current: true, counted: true, serves: true };

/// A member whose copy is at generation 7.
fn holding(spec: Value, status: Value) -> Member {
    let copy = json!({"metadata": {"generation": 7}, "spec": spec, "status": status});
    Member { copy: Some(copy), reachable: true, current: true, counted: true, serves: true }
}

/// A template on the hub, whose kind is written `group/Kind`.
struct Hub {
    kind: &'static str,
    template: Value,
    now: Timestamp,
}

impl Hub {
    fn new(kind: &'static str, spec: Value) -> Self {
        let now = "2026-01-01T12:00:00.5Z".parse().unwrap();
        Self { kind, template: json!({"metadata": {"generation": 1}, "spec": spec}), now }
    }

    fn edit(&mut self) {
        self.template["metadata"]["generation"] = json!(self.template["metadata"]["generation"].as_i64().unwrap() + 1);
    }

    /// Writes the status for members named a, b, c…, and checks that neither time nor their order changes it.
    #[track_caller]
    fn report(&mut self, spread: Spread, members: &[Member]) -> Value {
        let (group, kind) = self.kind.split_once('/').unwrap();
        let vitals: Vec<_> = members.iter().map(|it| Some(judge(group, kind, it.copy.as_ref()?, None))).collect();
        let mut copies: Vec<_> = (members.iter().zip(&vitals).zip(["a", "b", "c", "d"]))
            .map(|((&Member { reachable, current, counted, serves, .. }, vitals), member)| CopyStatus {
                member,
                vitals: vitals.as_ref(),
                reachable,
                current,
                counted,
                serves,
            })
            .collect();
        let Some(status) = template_status(group, kind, &self.template, spread, &copies, self.now) else {
            return Value::Null;
        };
        self.template["status"] = status.clone();
        self.now += jiff::SignedDuration::from_mins(1);
        copies.reverse();
        assert_eq!(template_status(group, kind, &self.template, spread, &copies, self.now).as_ref(), Some(&status));
        status
    }

    fn condition(&self, name: &str) -> &Value {
        crate::health::condition::get(&self.template, name).unwrap_or(&Value::Null)
    }
}
