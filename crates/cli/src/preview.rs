//! What `plan`, `explain` and `get` share: the flags that repeat those of `muster run`, and the words for their errors.

use std::{ffi::OsString, time::Duration};

use anyhow::{Result, anyhow};
use muster_client::kubeconfig::AllowedPlugin;
use muster_controllers::{Settings, preview::PreviewError};
use muster_runtime::lane::LaneLimits;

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
    /// The settings that only probes and writes read are idle here.
    pub fn settings(self, removal_limit: usize) -> Result<Settings> {
        check_member_paths(&self.members)?;
        Ok(Settings {
            federation: self.federation,
            namespace: self.muster_namespace,
            member_files: self.members,
            exec_plugins: self.allow_exec_plugin,
            probe_interval: Duration::MAX,
            removal_delay: Duration::ZERO,
            removal_limit,
            lanes: LaneLimits { qps: 0.0, burst: 1, concurrency: 1 },
            inventory: None,
        })
    }
}

pub fn failure(host: Option<&Host>, error: PreviewError) -> anyhow::Error {
    match (host, error) {
        (Some(host), PreviewError::NotInstalled) => host.not_installed(),
        (Some(host), PreviewError::Host { act, error }) => host.failure(&act, &error),
        (_, error) => anyhow!(error),
    }
}
