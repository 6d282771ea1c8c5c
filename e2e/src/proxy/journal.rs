//! What stands between the tests and a given cluster: it keeps them off what is not theirs, and records their writes
//! in the form of an audit log.

use std::{collections::HashSet, fs::File, io::Write as _, sync::Arc};

use bytes::Bytes;
use http::{
    HeaderValue, Response,
    header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION},
};
use http_body_util::{BodyExt, Full};
use muster_sandbox::{ADMIN_USER, Rest, RestError};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    request::{Request, Verb},
    response::{Body, Failure, refusal, whole},
    upstream::Upstream,
};
use crate::mode::MARK;

pub(crate) struct Journal {
    file: Mutex<File>,
    /// Bypasses the journal.
    direct: Rest,
    administrator: String,
    /// The paths of the objects that were created through it.
    made: Mutex<HashSet<String>>,
}

impl Journal {
    pub fn new(file: File, direct: Rest, token: &str) -> Self {
        Self { file: Mutex::new(file), direct, administrator: format!("Bearer {token}"), made: Mutex::default() }
    }

    /// Forwards a write, unless it is to something that the test found there.
    pub(super) async fn pass(
        self: Arc<Self>,
        upstream: Upstream,
        seen: Request,
        mut request: http::Request<Full<Bytes>>,
    ) -> Result<Response<Body>, Failure> {
        if !self.admits(&seen).await {
            return refusal(403, &format!("{} was there before the test, and is not the test's to change", seen.path));
        }
        let headers = request.headers_mut();
        // The answer names what was created, so it must be readable.
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.remove(ACCEPT_ENCODING);
        let is_admin = headers.get(AUTHORIZATION).is_some_and(|it| *it == self.administrator);
        let audit_id = headers.get("audit-id").and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();

        let (head, body) = upstream.client.request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let named = [&answer["metadata"]["name"], &answer["details"]["name"]].into_iter().find_map(Value::as_str);
        let name =
            if seen.name.is_empty() && seen.verb == Verb::Create { named.unwrap_or_default() } else { &seen.name };
        if head.status == 201 && seen.subresource.is_empty() && !seen.query.contains("dryRun=All") {
            self.made.lock().insert(object_path(&seen, name));
        }
        let (group, version) = group_version(&seen);
        let event = json!({
            "auditID": audit_id,
            "verb": format!("{:?}", seen.verb).to_lowercase(),
            "requestURI": format!("{}?{}", seen.path, seen.query),
            "user": {"username": if is_admin { ADMIN_USER } else { "" }},
            "objectRef": {
                "apiGroup": group,
                "apiVersion": version,
                "resource": seen.resource,
                "subresource": seen.subresource,
                "namespace": seen.namespace,
                "name": name,
            },
            "responseStatus": {"code": head.status.as_u16()},
        });
        self.file.lock().write_all(format!("{event}\n").as_bytes())?;
        Ok(Response::from_parts(head, whole(body)))
    }

    async fn admits(&self, seen: &Request) -> bool {
        let is_marked = seen.namespace.contains(&*MARK) || seen.name.contains(&*MARK);
        if seen.name.is_empty() {
            return is_marked || seen.verb == Verb::Create;
        }
        let is_installation = match seen.resource.as_str() {
            "customresourcedefinitions" | "validatingadmissionpolicies" | "validatingadmissionpolicybindings" => {
                seen.name.ends_with(".muster.dev")
            }
            "namespaces" => seen.name == "muster-system",
            _ => false,
        };
        let path = object_path(seen, &seen.name);
        if is_marked || (is_installation && seen.verb != Verb::Delete) || self.made.lock().contains(&path) {
            return true;
        }
        // A creation may still be on its way back.
        matches!(self.direct.get(&path).await, Err(RestError { code: Some(404), .. }))
            || self.made.lock().contains(&path)
    }
}

fn group_version(seen: &Request) -> (&str, &str) {
    match seen.path.split('/').collect::<Vec<_>>()[..] {
        ["", "apis", group, version, ..] => (group, version),
        _ => ("", "v1"),
    }
}

fn object_path(seen: &Request, name: &str) -> String {
    let (group, version) = group_version(seen);
    crate::audit::path([group, version, &seen.namespace, &seen.resource, name])
}
