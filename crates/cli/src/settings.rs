//! The settings of `muster run`, which the other commands learn from the host unless a flag says otherwise.

use std::ffi::OsString;

use anyhow::Result;
use muster_api::{Installation, InstallationSpec};
use muster_client::{decode, kubeconfig::AllowedPlugin, pages::Page, resource::ApiResource};
use muster_members::MemberSettings;
use muster_preview::PreviewSettings;

use crate::{host::Host, usage};

/// What `muster run` last started with. `None` if it has not run, or the user may not read that.
pub async fn installation(host: &Host) -> Result<Option<InstallationSpec>> {
    let list = host.client.get(&ApiResource::of::<Installation>().only("", Installation::NAME)).await;
    match list.and_then(|body| decode::<Page<Installation>>(&body)) {
        Ok(mut page) => Ok(page.items.pop().map(|it| it.spec)),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        Err(error) => Err(host.failure("read the settings of `muster run`", &error)),
    }
}

/// muster's own namespace in the host.
pub async fn own_namespace(host: &Host, given: Option<&String>) -> Result<String> {
    match given {
        Some(given) => Ok(given.clone()),
        None => Ok(installation(host).await?.unwrap_or_default().namespace),
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct NamespaceFlag {
    /// muster's own namespace in the host [default: that of `muster run`]
    #[arg(long, value_name = "NAME", value_parser = usage::namespace)]
    pub muster_namespace: Option<String>,
}

impl NamespaceFlag {
    pub async fn settings(self, host: &Host) -> Result<PreviewSettings> {
        RunFlags { namespace: self, ..RunFlags::default() }.settings(Some(host)).await
    }
}

// A host that could name a file or a program here could have it read or run on the user's machine.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "As given to `muster run`")]
pub struct RunFlags {
    /// Where the credentials of members without a Secret are (repeatable)
    #[arg(long, value_name = "PATH")]
    members: Vec<OsString>,
    /// An exec plugin that members' Secrets may name, and that may then run on this machine (repeatable)
    #[arg(long, value_name = "NAME[=PATH]")]
    allow_exec_plugin: Vec<AllowedPlugin>,
    /// The value of the label that marks its copies [default: that of `muster run`]
    #[arg(long, value_name = "NAME", value_parser = usage::label_value)]
    federation: Option<String>,
    #[command(flatten)]
    namespace: NamespaceFlag,
}

impl RunFlags {
    pub fn check(&self) -> Result<()> {
        usage::check_member_paths(&self.members)
    }

    /// Without a host, what no flag gives is the default.
    pub async fn settings(self, host: Option<&Host>) -> Result<PreviewSettings> {
        let run = if let Some(host) = host { installation(host).await? } else { None }.unwrap_or_default();
        let namespace = self.namespace.muster_namespace.unwrap_or(run.namespace);
        Ok(PreviewSettings {
            federation: self.federation.unwrap_or(run.federation),
            removal_limit: run.removal_limit,
            members: MemberSettings { namespace, files: self.members, exec_plugins: self.allow_exec_plugin },
        })
    }
}
