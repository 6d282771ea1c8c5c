use std::fmt;

use http::{
    Method, Version,
    header::{AUTHORIZATION, USER_AGENT},
    request::Parts,
};

/// What a request asks for, in the API server's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A read of `/api`, `/apis`, or a group or version below them.
    Discover,
    /// A read of one object, or of a path such as `/readyz`.
    Get,
    List,
    Watch,
    Create,
    Update,
    /// Server-side apply too.
    Patch,
    Delete,
}

/// A request as the proxy saw it. Parts that it does not have are empty.
#[derive(Clone)]
pub struct Request {
    pub verb: Verb,
    pub method: Method,
    pub path: String,
    /// Still percent-encoded.
    pub query: String,
    pub namespace: String,
    /// The plural, as in `deployments`.
    pub resource: String,
    pub name: String,
    pub subresource: String,
    pub version: Version,
    pub user_agent: String,
    /// The bearer token, as the client sent it.
    pub token: String,
    /// Which of the proxy's connections carried it, counting from 1.
    pub connection: usize,
}

impl Request {
    pub(super) fn new(head: &Parts, connection: usize) -> Self {
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let below_version = match segments[..] {
            ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, target) = match below_version {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", below_version),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", below_version),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| target.get(index).copied().unwrap_or_default());
        let verb = match head.method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1")) => Verb::Watch,
            _ if resource.is_empty() && matches!(segments.first(), Some(&("api" | "apis"))) => Verb::Discover,
            _ if !resource.is_empty() && name.is_empty() => Verb::List,
            _ => Verb::Get,
        };
        let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        Self {
            verb,
            method: head.method.clone(),
            path: path.into(),
            query: query.into(),
            namespace: namespace.into(),
            resource: resource.into(),
            name: name.into(),
            subresource: subresource.into(),
            version: head.version,
            user_agent: header(USER_AGENT).into(),
            token: header(AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default().into(),
            connection,
        }
    }

    /// Whether it is this verb on this resource, as in `is(Verb::List, "deployments")`.
    pub fn is(&self, verb: Verb, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    /// Whether it would change something.
    pub fn is_write(&self) -> bool {
        matches!(self.verb, Verb::Create | Verb::Update | Verb::Patch | Verb::Delete)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, path, query, version, connection, .. } = self;
        write!(formatter, "{method} {path}?{query} ({version:?}, connection {connection})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_api_server_reads_them() {
        for (uri, verb, parts) in [
            ("/readyz", Verb::Get, ["", "", "", ""]),
            ("/apis/apps/v1", Verb::Discover, ["", "", "", ""]),
            ("/api/v1/namespaces", Verb::List, ["", "namespaces", "", ""]),
            ("/api/v1/namespaces/shop", Verb::Get, ["", "namespaces", "shop", ""]),
            ("/api/v1/namespaces/shop/pods?limit=5&watch=true", Verb::Watch, ["shop", "pods", "", ""]),
            ("/apis/apps/v1/namespaces/shop/deployments/web/scale", Verb::Get, ["shop", "deployments", "web", "scale"]),
        ] {
            let seen = Request::new(&http::Request::get(uri).body(()).unwrap().into_parts().0, 1);
            assert_eq!(seen.verb, verb, "{uri}");
            assert_eq!([seen.namespace, seen.resource, seen.name, seen.subresource], parts, "{uri}");
        }
    }
}
