//! Amounts of resources, and what a pod requests as the scheduler counts it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{json::items, quantity};

/// Amounts of resources. Only those beyond CPU, memory and pods allocate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    millicores: u64,
    memory: u64,
    pods: u64,
    /// Without zeros, so that equal amounts compare equal.
    others: BTreeMap<Box<str>, u64>,
}

impl Requests {
    /// What one pod takes from its node, its place among the node's pods included.
    pub fn of_pod(pod_spec: &Value) -> Requests {
        let (mut running, mut starting) = (Requests::default(), Requests::default());
        for container in items(&pod_spec["initContainers"]) {
            // An init container runs beside the sidecars that are listed before it.
            let mut so_far = Self::of_container(container);
            so_far.add(&running);
            starting.combine(&so_far, u64::max);
            if container["restartPolicy"] == "Always" {
                running = so_far;
            }
        }
        items(&pod_spec["containers"]).iter().for_each(|container| running.add(&Self::of_container(container)));
        running.combine(&starting, u64::max);

        // A pod-level request replaces the containers', and a pod-level limit stands in where there is neither.
        let mut pod = Self::read(&pod_spec["resources"]["limits"]);
        pod.combine(&running, |limit, requested| if requested > 0 { requested } else { limit });
        pod.overlay(&pod_spec["resources"]["requests"]);
        pod.add(&Self::read(&pod_spec["overhead"]));
        Requests { pods: 1, ..pod }
    }

    /// The sum of a pod's containers' limits.
    pub(super) fn limits_of(pod_spec: &Value) -> Requests {
        let mut limits = Requests::default();
        items(&pod_spec["containers"])
            .iter()
            .for_each(|container| limits.add(&Self::read(&container["resources"]["limits"])));
        limits
    }

    /// Adds `other`, saturating.
    pub fn add(&mut self, other: &Requests) {
        self.combine(other, u64::saturating_add);
    }

    /// The amount of a resource: thousandths of a core for `cpu`, and whole units for any other.
    pub fn get(&self, resource: &str) -> u64 {
        match resource {
            "cpu" => self.millicores,
            "memory" => self.memory,
            "pods" => self.pods,
            _ => self.others.get(resource).copied().unwrap_or(0),
        }
    }

    /// The names of its extended resources, such as `nvidia.com/gpu`.
    pub(super) fn extended(&self) -> impl Iterator<Item = &str> {
        self.others.keys().map(|name| &**name).filter(|name| name.contains('/') && !name.contains("kubernetes.io/"))
    }

    pub(super) fn read(resource_list: &Value) -> Requests {
        let mut amounts = Requests::default();
        amounts.overlay(resource_list);
        amounts
    }

    /// How many times these amounts fit in what `in_use` leaves of `allocatable`.
    pub(super) fn times_within(&self, allocatable: &Requests, in_use: &Requests) -> u32 {
        let free = |resource| allocatable.get(resource).saturating_sub(in_use.get(resource));
        let times = self.amounts().map(|(resource, amount)| free(resource) / amount).min();
        times.and_then(|times| u32::try_from(times).ok()).unwrap_or(u32::MAX)
    }

    /// The API server defaults a pod's requests to its limits, but not a template's.
    fn of_container(container: &Value) -> Requests {
        let mut requests = Self::read(&container["resources"]["limits"]);
        requests.overlay(&container["resources"]["requests"]);
        requests
    }

    fn overlay(&mut self, resource_list: &Value) {
        for (resource, amount) in resource_list.as_object().into_iter().flatten() {
            let amount = if resource == "cpu" { quantity::thousandths(amount) } else { quantity::units(amount) };
            self.set(resource, amount.unwrap_or(0));
        }
    }

    /// The amounts that are not zero.
    fn amounts(&self) -> impl Iterator<Item = (&str, u64)> {
        let usual = [("cpu", self.millicores), ("memory", self.memory), ("pods", self.pods)];
        let others = self.others.iter().map(|(resource, amount)| (&**resource, *amount));
        usual.into_iter().filter(|(_, amount)| *amount > 0).chain(others)
    }

    fn combine(&mut self, other: &Requests, how: impl Fn(u64, u64) -> u64) {
        other.amounts().for_each(|(resource, amount)| self.set(resource, how(self.get(resource), amount)));
    }

    fn set(&mut self, resource: &str, amount: u64) {
        match resource {
            "cpu" => self.millicores = amount,
            "memory" => self.memory = amount,
            "pods" => self.pods = amount,
            _ if amount == 0 => _ = self.others.remove(resource),
            _ => _ = self.others.insert(resource.into(), amount),
        }
    }
}
