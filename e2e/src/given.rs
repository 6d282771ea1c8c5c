//! Clusters that somebody else runs, in place of the sandbox's. `docs/real-clusters.md` says how to name them.
//!
//! ```text
//! test ───────────┬─ front (a guard, and a journal in place of the audit log) ─ the given API server
//! muster ─ Proxy ─┘
//! ```

use std::{ffi::OsString, fs, path::PathBuf, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use muster_sandbox::{Access, Credential, Rest, RestError};
use serde_json::Value;

use crate::{
    command::{Output, binaries, run},
    executor::{block_on, must},
    mode::{HOST, MARK, MEMBERS, SERVERS, installed, variable},
    proxy::{Journal, Proxy},
    scope::{scratch_file, unique},
    wait::wait_for,
};

/// One test's way into a given cluster.
pub(crate) struct Given {
    /// The administrator's, through the front.
    pub access: Access,
    pub rest: Rest,
    pub journal: PathBuf,
    /// Where a muster that runs elsewhere finds the cluster, and what it must trust. It has no credential yet.
    pub outside: Access,
    _front: Proxy,
    pub accounts: Accounts,
}

/// A namespace whose service accounts have all rights, for as long as this lives.
pub(crate) struct Accounts {
    pub namespace: String,
    kubeconfig: OsString,
}

impl Given {
    #[track_caller]
    pub fn host() -> Self {
        let host = Self::open(variable(HOST).unwrap_or_default().into());
        host.require_idle();
        host
    }

    #[track_caller]
    pub fn member(name: &str, index: usize) -> Self {
        let nth = |list: &str, separator| Some(variable(list)?.split(separator).nth(index)?.to_owned());
        let Some(kubeconfig) = nth(MEMBERS, ':') else { panic!("{MEMBERS} has no kubeconfig for {name}") };
        let mut member = Self::open(kubeconfig.into());
        member.outside.server = nth(SERVERS, ',').unwrap_or(member.outside.server);
        member
    }

    /// kubectl makes the way in, since it understands every kind of credential.
    pub fn open(kubeconfig: OsString) -> Self {
        let accounts = Accounts { namespace: unique(&format!("kube-{}", *MARK)), kubeconfig };
        let (namespace, group) = (&accounts.namespace, format!("system:serviceaccounts:{}", accounts.namespace));
        let cluster =
            accounts.kubectl("config view --minify --flatten -o json").json()["clusters"][0]["cluster"].take();
        let authority = cluster["certificate-authority-data"].as_str().and_then(|it| STANDARD.decode(it).ok());
        let is_plain = cluster["tls-server-name"].is_null() && cluster["proxy-url"].is_null();
        let (Some(server), Some(authority), true) = (cluster["server"].as_str(), authority, is_plain) else {
            panic!("{:?} must name a certificate authority, and no tls-server-name or proxy-url", accounts.kubeconfig);
        };
        accounts.kubectl(&format!("create namespace {namespace}")).success();
        accounts
            .kubectl(&format!("create clusterrolebinding {namespace} --clusterrole=cluster-admin --group={group}"))
            .success();
        accounts.kubectl(&format!("-n {namespace} create serviceaccount admin")).success();
        let token = accounts.kubectl(&format!("-n {namespace} create token admin")).success().trim().to_owned();
        let outside = Access {
            name: namespace.clone(),
            server: server.trim_end_matches('/').into(),
            authority: String::from_utf8_lossy(&authority).into(),
            credential: Credential::Token(String::new()),
            namespace: "default".into(),
        };
        let connect = |to: &Access| must(block_on(async { Rest::new(&to.server, &to.authority, &token) }));
        let (direct, journal) = (connect(&outside), scratch_file("journal"));
        // The authoriser learns of the binding through a watch.
        wait_for(|| block_on(direct.get("/api/v1/namespaces/kube-system")).map(drop).map_err(|it| it.message), Ok(()));
        let front = Proxy::front(&outside, Journal::new(must(fs::File::create(&journal)), direct, &token));
        let credential = Credential::Token(token.clone());
        let access = Access { server: front.url(), authority: front.authority(), credential, ..outside.clone() };
        Self { rest: connect(&access), access, journal, outside, _front: front, accounts }
    }

    /// A test's members would get other people's objects, and its Placements would reach other people's members.
    fn require_idle(&self) {
        let resources = ["memberclusters", "placements", "clusterplacements", "propagations"];
        let mut paths = resources.map(|resource| format!("/apis/muster.dev/v1alpha1/{resource}")).to_vec();
        if installed().is_none() {
            paths.push("/apis/coordination.k8s.io/v1/namespaces/muster-system/leases".into());
        }
        for path in paths {
            let first = match block_on(self.rest.get(&format!("{path}?limit=1"))) {
                Err(RestError { code: Some(404), .. }) => Value::Null,
                list => must(list)["items"][0]["metadata"]["name"].clone(),
            };
            assert!(first.is_null(), "the host is in use: {path} has {first}. Give one that federates nothing.");
        }
    }
}

impl Accounts {
    fn kubectl(&self, words: &str) -> Output {
        let mut command = Command::new(&binaries().kubectl);
        run(command.arg("--kubeconfig").arg(&self.kubeconfig).arg("--request-timeout=30s").args(words.split(' ')))
    }
}

impl Drop for Accounts {
    fn drop(&mut self) {
        let name = &self.namespace;
        let output =
            self.kubectl(&format!("delete --ignore-not-found --wait=false clusterrolebinding/{name} namespace/{name}"));
        if output.code != Some(0) {
            eprintln!("{name} is left behind: {output:?}");
        }
    }
}
