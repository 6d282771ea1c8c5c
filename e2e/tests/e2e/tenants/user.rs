use std::fs;

use super::*;

/// Someone with one of the roles, in the host.
pub struct User<'a> {
    fleet: &'a Fleet,
    pub kubeconfig: String,
}

impl<'a> User<'a> {
    pub fn new(fleet: &'a Fleet, name: &str) -> Self {
        let mut config: Value = serde_json::from_slice(&fs::read(fleet.hub().admin_kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = name.into();
        Self { fleet, kubeconfig: format!("--kubeconfig={}", fleet.file(name, &config.to_string())) }
    }

    pub fn muster(&self, line: &str) -> Output {
        self.fleet.cli(&Vec::from_iter(line.split(' ').chain([self.kubeconfig.as_str()])))
    }

    pub fn kubectl(&self, line: &str) -> Output {
        self.fleet.hub().kubectl(&Vec::from_iter(line.split(' ').chain([self.kubeconfig.as_str()])))
    }

    /// `verb resource` in the test's namespace, or with a third word in that one.
    pub fn may(&self, request: &str) -> bool {
        let words: Vec<_> = request.split(' ').collect();
        let namespace = words.get(2).map_or(self.fleet.id(), |namespace| namespace);
        let (resource, subresource) = words[1].split_once('/').unwrap_or((words[1], ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, "muster.dev"));
        let asked = json!({"verb": words[0], "group": group, "resource": resource, "subresource": subresource,
            "namespace": namespace});
        let name = self.kubeconfig.rsplit('/').next();
        let review = json!({"spec": {"user": name, "groups": ["system:authenticated"], "resourceAttributes": asked}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        block_on(self.fleet.hub().rest().send(::http::Method::POST, path, &review)).unwrap()["status"]["allowed"]
            == true
    }

    #[track_caller]
    pub fn has(&self, allowed: &[&str], refused: &[&str]) {
        allowed.iter().for_each(|request| wait_for(|| (*request, self.may(request)), (*request, true)));
        refused.iter().for_each(|request| assert!(!self.may(request), "{} may {request}", self.kubeconfig));
    }

    /// An older kubectl takes a file that starts with a brace for JSON.
    pub fn file(&self, yaml: &str) -> String {
        self.fleet.file("manifest.yaml", &format!("---\n{yaml}"))
    }

    /// Applies a manifest as this user.
    pub fn apply(&self, yaml: &str) -> Output {
        self.kubectl(&format!("apply --server-side --force-conflicts -f {}", self.file(yaml)))
    }

    /// The same as a dry run, which the host's admission judges too.
    pub fn tries(&self, yaml: &str) -> Output {
        self.kubectl(&format!("create --dry-run=server --validate=false -f {}", self.file(yaml)))
    }
}
