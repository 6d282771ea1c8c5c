//! `muster join`: give muster a credential for a cluster, and make it a member.

pub mod account;
pub mod secret;
mod tenants;

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use muster_api::{
    Condition, Impersonate, MemberCluster, MemberClusterSpec, SecretRef, Span, Taint,
    labels::{DEFAULT_FEDERATION, JOINED_CLUSTER},
};
use muster_client::kubeconfig;
use serde_json::json;

use self::{
    account::{Account, AccountRef, MEMBER_DEADLINE, reach},
    secret::Stored,
};
use crate::{
    host::{Host, HostFlags},
    member::{self, NOT_RUNNING, Wait, name_of},
    output::{Steps, note, safe, say, warn},
    reclaim::own_id,
    settings::{installation, own_namespace},
    usage,
};

#[derive(clap::Args)]
pub struct Args {
    /// The name that the member gets
    #[arg(value_parser = member_name)]
    name: String,
    /// A kubeconfig for the cluster, with the right to create accounts and roles there
    #[arg(long, value_name = "FILE")]
    member_kubeconfig: PathBuf,
    /// The cluster's context in it [default: the current one]
    #[arg(long, value_name = "NAME")]
    member_context: Option<String>,
    /// A label for Placements to select it by; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// A taint; repeatable
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT")]
    taint: Vec<Taint>,
    /// Write nothing to it until `muster resume`
    #[arg(long)]
    suspended: bool,
    /// The member's ClusterRole that muster gets [default: that of the last join, else cluster-admin]
    #[arg(long, value_name = "NAME", conflicts_with = "use_credential")]
    cluster_role: Option<String>,
    /// Write each namespace's copies as the service account of this name in that namespace
    #[arg(long, value_name = "ACCOUNT", value_parser = tenants::account)]
    impersonate: Option<Impersonate>,
    /// Turn impersonation on although some namespaces' accounts may not write the copies that they have there
    #[arg(long, requires = "impersonate")]
    ignore_missing_rights: bool,
    /// Store the kubeconfig's own credential, and create nothing in the member
    #[arg(long)]
    use_credential: bool,
    /// Take the name even if it stands for another cluster
    #[arg(long)]
    replace: bool,
    /// The names of what is created in the member carry it [default: that of `muster run`]
    #[arg(long, value_name = "NAME", value_parser = usage::label_value)]
    federation: Option<String>,
    /// muster's own namespace in the host [default: that of `muster run`]
    #[arg(long, value_name = "NAME", value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Show what would be created or changed, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the member to be Ready
    #[arg(long, default_value = "1m", value_name = "DURATION")]
    timeout: Span,
}

fn member_name(text: &str) -> Result<String, String> {
    let valid = kubeconfig::member_name(text);
    let rule = format!("a member's name is 1 to 63 lower-case letters, digits, '-' and '.', such as {valid}");
    (valid == text).then_some(valid).ok_or(rule)
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write a label as KEY=VALUE")?;
    let (prefix, word) = key.split_once('/').unwrap_or(("none", key));
    if usage::label_value(word).is_err() || !usage::is_subdomain(prefix) {
        return Err("a label's key is a word such as region, with or without a prefix such as example.com/");
    }
    Ok((key.to_owned(), if value.is_empty() { String::new() } else { usage::label_value(value)? }))
}

/// The cluster that a MemberCluster stands for: as muster last saw it, else as `join` did.
pub fn known_id(member: &MemberCluster) -> Option<&str> {
    let probed = member.status.as_ref().map(|status| &status.id).filter(|id| !id.is_empty());
    probed.or(member.metadata.annotations.as_ref().and_then(|all| all.get(JOINED_CLUSTER))).map(String::as_str)
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let (name, steps) = (&args.name, Steps { dry_run: args.dry_run });
    let given = kubeconfig::from_file(&args.member_kubeconfig, args.member_context.as_deref())?;
    let host = host_flags.connect().await?;
    let members = host.list::<MemberCluster>("").await?;
    let namespace = own_namespace(&host, args.namespace.as_ref()).await?;
    let stored = Stored::read(&host, &namespace, name).await?;
    stored.check_writable(&host).await?;
    if args.use_credential {
        secret::check_storable(&given)?;
    }
    let (client, id) = reach(&given, MEMBER_DEADLINE).await.map_err(|error| {
        anyhow!("{error:#}; check that the member is up, and --member-kubeconfig and --member-context")
    })?;
    let existing = members.iter().find(|member| name_of(member) == name);
    check_identity(&args, &id, existing, &members)?;
    let is_new = |account: &&Impersonate| existing.is_some_and(|it| it.spec.impersonate.as_ref() != Some(account));
    if let Some(account) = args.impersonate.as_ref().filter(is_new).filter(|_| !args.ignore_missing_rights) {
        tenants::check_rights(&host, name, &client, account).await?;
    }

    let mut wait = Wait::new(args.timeout);
    let previous = stored.account().filter(|old| old.cluster == id);
    let holder = account_holder(&host, &args, previous.as_ref()).await?;
    let tenant = args.impersonate.as_ref().or(existing.and_then(|member| member.spec.impersonate.as_ref()));
    if let Some(tenant) = tenant.filter(|_| args.use_credential) {
        tenants::check_credential(&client, tenant).await;
    }
    let mut account = Account::new(client, &holder, tenant.map(tenants::rule));
    let joining = async {
        let (credentials, made) = if args.use_credential {
            (Some(given), None)
        } else {
            account.provide(&given, args.cluster_role.as_deref(), steps, &mut wait).await?.unzip()
        };
        if let Some(old) = stored.account().filter(|old| old.cluster != id) {
            warn(format_args!("the cluster that {name} stood for keeps its account; {}", old.by_hand()));
        }
        let made = made.map(|uid| AccountRef::new(&holder, uid, &id)).or(previous);
        stored.write(&host, credentials.as_ref(), &holder, made.as_ref(), steps).await?;
        enrol(&host, &args, &id, existing, steps).await
    };
    if let Err(error) = joining.await {
        if let Some(created) = account.created(&id)
            && !is_in_use(&host, &namespace, name, &created).await
        {
            account.discard(&created).await;
        }
        return Err(error);
    }
    if args.dry_run {
        note("nothing was written: this was a dry run");
        return Ok(());
    }
    tenants::check_stored(&member::find(&host, name).await?, args.impersonate.as_ref())?;
    await_ready(&host, name, &id, wait).await
}

/// Whether the member has come to use the account although this command failed: a write whose reply was lost took
/// effect, or another `join` ran at the same time. Otherwise `unjoin` could never find the account.
async fn is_in_use(host: &Host, namespace: &str, name: &str, account: &AccountRef) -> bool {
    let stored = Stored::read(host, namespace, name).await;
    stored.is_ok_and(|stored| stored.account().as_ref() == Some(account))
        && !matches!(host.get::<MemberCluster>("", name).await, Ok(None))
}

/// What the account is named after. Any number of hosts have the default federation, so each adds the start of its id.
/// A member that has an account from this host, or from the one that it was restored from, keeps it.
async fn account_holder(host: &Host, args: &Args, existing: Option<&AccountRef>) -> Result<String> {
    let federation = match args.federation.clone() {
        Some(given) => given,
        None => installation(host).await?.unwrap_or_default().federation,
    };
    if federation != DEFAULT_FEDERATION || args.use_credential {
        return Ok(federation);
    }
    match existing.map(AccountRef::holder).filter(|it| it.split('-').next() == Some(DEFAULT_FEDERATION)) {
        Some(holder) => Ok(holder.to_owned()),
        None => Ok(format!("{DEFAULT_FEDERATION}-{:.8}", own_id(host).await?.to_string())),
    }
}

fn check_identity(args: &Args, id: &str, existing: Option<&MemberCluster>, members: &[MemberCluster]) -> Result<()> {
    let name = &args.name;
    if let Some(twin) = members.iter().find(|other| name_of(other) != name && known_id(other) == Some(id)) {
        let twin = name_of(twin);
        bail!(
            "this cluster is already the member {twin}; to rename it, run `muster unjoin {twin}`, which keeps its copies"
        );
    }
    let is_another = existing.is_some_and(|member| match known_id(member) {
        Some(known) => known != id,
        None => member.spec.secret_ref.as_ref().is_some_and(|secret| secret.name != *name),
    });
    ensure!(
        !is_another || args.replace,
        "the name {name} already stands for another cluster; choose another name, or pass --replace to give it to this one"
    );
    Ok(())
}

/// Creates the MemberCluster, or adds to it. Labels, taints, impersonation and a suspension are never taken away.
async fn enrol(host: &Host, args: &Args, id: &str, existing: Option<&MemberCluster>, steps: Steps) -> Result<()> {
    let joined = |member: &MemberCluster| {
        let mut member = member.clone();
        member.metadata.annotations.get_or_insert_default().insert(JOINED_CLUSTER.into(), id.into());
        for (key, value) in args.label.iter().cloned() {
            member.metadata.labels.get_or_insert_default().insert(key, value);
        }
        member.spec.secret_ref = Some(SecretRef { name: args.name.clone() });
        member.spec.suspend |= args.suspended;
        member.spec.impersonate = args.impersonate.clone().or(member.spec.impersonate);
        args.taint.iter().for_each(|taint| member::taint(&mut member.spec, taint));
        member
    };
    let what = format!("MemberCluster {} in the host", args.name);
    let Some(existing) = existing else {
        let new = joined(&MemberCluster::new(&args.name, MemberClusterSpec::default()));
        let is_created = steps.dry_run || host.create(&new).await?.is_some();
        ensure!(is_created, "someone else created {what} meanwhile; try again");
        return steps.report("create", what);
    };
    let patch = |old: &MemberCluster| {
        let new = Some(joined(old)).filter(|new| new != old)?;
        let metadata = json!({"labels": new.metadata.labels, "annotations": new.metadata.annotations});
        Some(json!({"metadata": metadata, "spec": new.spec}))
    };
    let changes =
        if steps.dry_run { patch(existing).is_some() } else { host.swap(existing.clone(), patch).await?.is_some() };
    if changes { steps.report("update", what) } else { Ok(()) }
}

async fn await_ready(host: &Host, name: &str, id: &str, mut wait: Wait) -> Result<()> {
    loop {
        let member = member::find(host, name).await?;
        let status = member.status.clone().unwrap_or_default();
        let obstacle = match member::observed(&member, Condition::READY) {
            Some(ready) if ready.holds() && status.id == id => {
                if member.spec.leave.is_some() {
                    warn(format_args!("{name} has spec.leave, and gets no copies before `muster resume {name}`"));
                }
                if let Some(at) = status.credential_expires {
                    warn(format_args!("the stored credential runs out at {at}; join again before then"));
                }
                return say(format_args!("{name} is joined and Ready"));
            }
            Some(ready) if !ready.holds() => format!("{}: {}", safe(&ready.reason), safe(&ready.message)),
            _ => format!("muster has not probed it; {NOT_RUNNING}"),
        };
        if !wait.again(&format!("waiting for {name} to be Ready: {obstacle}")).await {
            bail!("{name} is joined, but not Ready after {}: {obstacle}", wait.limit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_labels_are_checked_before_anything_is_created() {
        assert!(member_name("eu-1.prod").is_ok() && member_name("EU 1").unwrap_err().ends_with("eu-1"));
        assert!(["region=eu", "example.com/tier=", "A_b=C.d"].into_iter().all(|text| label(text).is_ok()));
        for text in ["region", "=eu", "a b=c", "a=b c", "/a=b", "a/b/c=d", "Example.com/a=b"] {
            assert!(label(text).is_err(), "{text}");
        }
    }
}
