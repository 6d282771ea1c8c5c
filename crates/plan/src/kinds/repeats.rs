//! A pod spec may repeat the key of a list, and many do, but server-side apply refuses it. This drops the repeats
//! that have no effect. Any others stay, for the member to name.

use serde_json::Value;

use crate::{json::text, pods::CONTAINERS};

pub fn drop_from(pod: &mut Value) {
    retain(pod, "imagePullSecrets", |before, secret, _| !before.contains(secret));
    host_aliases(pod);
    for list in CONTAINERS {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            retain(container, "env", |_, variable, after| !is_overwritten_unread(variable, after));
            retain(container, "ports", |before, port, after| {
                !before.contains(port) && !after.iter().chain(before).any(|other| adds_a_name(other, port))
            });
        }
    }
}

/// `keeps` sees each item between those before and after it.
fn retain(holder: &mut Value, field: &str, keeps: impl Fn(&[Value], &Value, &[Value]) -> bool) {
    if let Some(Value::Array(list)) = holder.get_mut(field) {
        let kept: Vec<_> = (0..list.len()).map(|at| keeps(&list[..at], &list[at], &list[at + 1..])).collect();
        let mut kept = kept.into_iter();
        list.retain(|_| kept.next().unwrap_or(true));
    }
}

/// The last value of a variable wins, but those up to it can read the earlier one as `$(NAME)`.
fn is_overwritten_unread(variable: &Value, after: &[Value]) -> bool {
    after.iter().position(|later| later["name"] == variable["name"]).is_some_and(|next| {
        let reference = format!("$({})", text(&variable["name"]));
        !after[..=next].iter().any(|later| text(&later["value"]).contains(&reference))
    })
}

fn adds_a_name(named: &Value, port: &Value) -> bool {
    let protocol = |port: &Value| port["protocol"].as_str().unwrap_or("TCP").to_owned();
    let is_same = ["containerPort", "hostPort", "hostIP"].iter().all(|field| named[field] == port[field]);
    is_same && protocol(named) == protocol(port) && port["name"].is_null() && named["name"].is_string()
}

fn host_aliases(pod: &mut Value) {
    let Some(Value::Array(aliases)) = pod.get_mut("hostAliases") else { return };
    for alias in std::mem::take(aliases) {
        let first = aliases.iter_mut().find(|first| first["ip"] == alias["ip"]);
        match (first.and_then(|first| first.get_mut("hostnames")), &alias["hostnames"]) {
            (Some(Value::Array(names)), Value::Array(more)) => names.extend(more.iter().cloned()),
            _ => aliases.push(alias),
        }
    }
}
