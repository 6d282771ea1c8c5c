//! Writes as the API server itself recorded them.

use std::{
    collections::HashSet,
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

/// A write that was sent to a stopped server, or that it refused to authenticate, is never logged.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_POLL: Duration = Duration::from_millis(5);

/// One mutating request that reached an API server, accepted or not. Dry runs and access reviews are not writes.
#[derive(Clone, PartialEq, Eq)]
pub struct Write {
    /// `create`, `update`, `patch` (which an apply is), `delete` or `deletecollection`.
    pub verb: String,
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    /// The plural, as in `deployments`.
    pub resource: String,
    /// Empty for the object itself.
    pub subresource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u16,
    pub user: String,
    pub(crate) audit_id: String,
}

impl Write {
    fn parse(line: &[u8]) -> Option<Self> {
        let event: Value = serde_json::from_slice(line).ok()?;
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (group, resource) = (text("/objectRef/apiGroup"), text("/objectRef/resource"));
        let review = matches!(group.as_str(), "authentication.k8s.io" | "authorization.k8s.io");
        if review || text("/requestURI").contains("dryRun=All") {
            return None;
        }
        Some(Self {
            verb: text("/verb"),
            version: text("/objectRef/apiVersion"),
            subresource: text("/objectRef/subresource"),
            // The log gives a Namespace its own name as its namespace.
            namespace: if resource == "namespaces" { String::new() } else { text("/objectRef/namespace") },
            name: text("/objectRef/name"),
            code: event["responseStatus"]["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or_default(),
            user: text("/user/username"),
            audit_id: text("/auditID"),
            group,
            resource,
        })
    }

    /// Whether the server accepted it.
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it made a new object, by POST or by apply.
    pub fn created(&self) -> bool {
        self.code == 201 && self.subresource.is_empty()
    }

    /// Whether it asked for a deletion.
    pub fn is_delete(&self) -> bool {
        self.verb.starts_with("delete")
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.resource, &self.namespace, &self.name, &self.subresource].map(String::as_str);
        let target: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        write!(formatter, "{} {} ({})", self.verb, target.join("/"), self.code)
    }
}

/// Follows an audit log from where it ended when this was made.
pub(crate) struct AuditLog {
    path: PathBuf,
    offset: u64,
    /// The audit ids of the writes that have been read.
    seen: HashSet<String>,
}

impl AuditLog {
    pub fn follow(path: PathBuf) -> Self {
        Self { offset: path.metadata().map_or(0, |file| file.len()), path, seen: HashSet::new() }
    }

    /// The writes that were logged since the last call. A server logs a write a moment after it takes effect, so this
    /// waits for those with these audit ids.
    pub fn read_through(&mut self, ids: Vec<String>) -> io::Result<Vec<Write>> {
        let (mut writes, deadline) = (Vec::new(), Instant::now() + LOG_TIMEOUT);
        loop {
            let new = self.read()?;
            self.seen.extend(new.iter().map(|write| write.audit_id.clone()));
            writes.extend(new);
            if ids.iter().all(|id| self.seen.contains(id)) || Instant::now() >= deadline {
                return Ok(writes);
            }
            thread::sleep(LOG_POLL);
        }
    }

    pub fn read(&mut self) -> io::Result<Vec<Write>> {
        let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut bytes)?;
        let whole_lines = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        self.offset += whole_lines as u64;
        Ok(bytes[..whole_lines].split(|byte| *byte == b'\n').filter_map(Write::parse).collect())
    }
}

/// The path of an object, from its group, version, namespace, resource and name. Any but the version may be empty.
pub(crate) fn path([group, version, namespace, resource, name]: [&str; 5]) -> String {
    let root = if group.is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { "" } else { "namespaces" };
    let parts = [root, group, version, scope, namespace, resource, name];
    parts.iter().filter(|part| !part.is_empty()).map(|part| format!("/{part}")).collect()
}
