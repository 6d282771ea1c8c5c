//! What `plan`, `explain` and `get` share: the flags that repeat those of `muster run`, and the words for their errors.

use std::ffi::OsString;

use anyhow::{Result, anyhow};
use muster_client::kubeconfig::AllowedPlugin;
use muster_members::MemberSettings;
use muster_preview::{PreviewError, PreviewSettings};

use crate::{host::Host, run::check_member_paths, usage};

#[derive(clap::Args)]
#[command(next_help_heading = "As given to `muster run`")]
pub struct RunFlags {
    /// Where the credentials of members without a Secret are (repeatable)
    #[arg(long, value_name = "PATH")]
    members: Vec<OsString>,
    /// The value of the label that marks its copies
    #[arg(long, default_value = "default", value_name = "NAME", value_parser = usage::label_value)]
    federation: String,
    /// Its --namespace
    #[arg(long, default_value = "muster-system", value_name = "NAME", value_parser = usage::namespace)]
    muster_namespace: String,
    /// An exec plugin that members' Secrets may name (repeatable)
    #[arg(long, value_name = "NAME[=PATH]")]
    allow_exec_plugin: Vec<AllowedPlugin>,
}

impl RunFlags {
    pub fn settings(self) -> Result<PreviewSettings> {
        check_member_paths(&self.members)?;
        let (namespace, files, exec_plugins) = (self.muster_namespace, self.members, self.allow_exec_plugin);
        Ok(PreviewSettings { federation: self.federation, members: MemberSettings { namespace, files, exec_plugins } })
    }
}

pub fn failure(host: Option<&Host>, error: PreviewError) -> anyhow::Error {
    match (host, error) {
        (Some(host), PreviewError::NotInstalled) => host.not_installed(),
        (Some(host), PreviewError::Host { act, error }) => host.failure(&act, &error),
        (_, error) => anyhow!(error),
    }
}
