//! One context, cluster or user of a kubeconfig, read into kube's type for it.

use kube::config::{AuthInfo, Cluster, Context};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Fault;

/// kubectl reads YAML 1.1, in which these fields may also be `yes`, `no`, `on` or `off`.
const FLAGS: [&str; 3] = ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo"];

pub(super) struct Entry {
    pub line: u64,
    pub body: Value,
}

/// Like kubectl, each of these drops the fields that it does not know.
impl Entry {
    pub fn context(&self) -> Result<Context, Fault> {
        if !is_set(&self.body["cluster"]) && (self.body.is_object() || self.body.is_null()) {
            return Err(Fault::Shape { line: self.line, field: "cluster".into(), expected: "given" });
        }
        self.read("context")
    }

    pub fn cluster(&self) -> Result<Cluster, Fault> {
        Ok(Cluster { other: [].into(), ..self.read("cluster")? })
    }

    pub fn user(&self) -> Result<AuthInfo, Fault> {
        let mut user = AuthInfo { other: [].into(), ..self.read("user")? };
        user.exec.iter_mut().for_each(|exec| exec.other.clear());
        Ok(user)
    }

    fn read<T: DeserializeOwned>(&self, section: &str) -> Result<T, Fault> {
        let mut body = if self.body.is_null() { serde_json::json!({}) } else { self.body.clone() };
        normalise(&mut body);
        body.get_mut("exec").map(normalise);
        // Only a cluster's extensions are used, so nothing in the others may fail the entry.
        body.as_object_mut().filter(|_| section != "cluster").map(|fields| fields.remove("extensions"));
        serde_path_to_error::deserialize(body).map_err(|error| {
            // serde's message quotes the value, and the deeper parts of its path are keys that the user wrote.
            let path = Vec::from_iter(error.path().iter().map(ToString::to_string));
            let depth = usize::from(path.len() > 1 && path[0] == "exec");
            let is_whole_field = path.len() <= depth + 1;
            let expected = match error.inner().to_string().rsplit(", expected ").next() {
                Some("a string") if is_whole_field => "text, in quotes if it looks like a number",
                Some("a boolean") => "true or false",
                _ => "as kubectl writes it, with numbers in quotes",
            };
            Fault::Shape { line: self.line, field: path.get(depth).map_or(section, |field| field).into(), expected }
        })
    }
}

/// Tools write `null`, `""` and `[]` for what is not set.
pub(super) fn is_set(value: &Value) -> bool {
    !(value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty))
}

/// Drops the fields that are not set, and turns the flags into booleans.
fn normalise(fields: &mut Value) {
    let Some(fields) = fields.as_object_mut() else { return };
    fields.retain(|_, value| is_set(value));
    for (_, flag) in fields.iter_mut().filter(|(field, _)| FLAGS.contains(&field.as_str())) {
        match flag.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "y" | "on") => *flag = true.into(),
            Some("false" | "no" | "n" | "off") => *flag = false.into(),
            _ => {}
        }
    }
}
