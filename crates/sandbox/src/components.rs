//! The command lines of a cluster's processes. Each runs in the cluster's folder, and names its files relative to that.

use std::{net::SocketAddr, process::Command};

use crate::{Binaries, ClusterSpec, Flavour};

pub(crate) const TOKENS: &str = "tokens.csv";
pub(crate) const AUDIT_POLICY: &str = "audit-policy.json";
pub(crate) const AUDIT_LOG: &str = "audit.log";
pub(crate) const KUBECONFIG: &str = "components.kubeconfig";
/// The API server writes this and [`KEY`] on its first start: a serving certificate, then the authority behind it.
pub(crate) const CERTIFICATES: &str = "apiserver.crt";
/// Service-account tokens need an RSA key, which ring cannot make. The serving key is one, so it signs them too.
pub(crate) const KEY: &str = "apiserver.key";

const HUB_CONTROLLERS: &str = "namespace-controller,garbage-collector-controller,\
    persistentvolumeclaim-protection-controller,persistentvolume-protection-controller,\
    clusterrole-aggregation-controller,serviceaccount-token-controller";

/// Simulated nodes renew no leases, so the controller that would give them up for dead is off.
const FULL_CONTROLLERS: &str = "*,-node-lifecycle-controller";

/// `ordinal` is unique in the sandbox, and sets the cluster's keys and Service addresses apart from the others'.
pub(crate) fn api_server(
    binaries: &Binaries,
    spec: &ClusterSpec,
    ordinal: usize,
    address: SocketAddr,
    etcd: SocketAddr,
) -> Command {
    // ServiceAccount admission refuses every Pod where no controller makes default accounts, and only the
    // node-lifecycle controller would lift the taint that TaintNodesByCondition puts on new nodes.
    let admission_off = match spec.flavour {
        Flavour::Hub => "ServiceAccount,MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
        Flavour::Full => "TaintNodesByCondition",
        Flavour::Bare => "ServiceAccount",
    };
    let network = 1 + ordinal % 250;
    let mut command = Command::new(&binaries.api_server);
    command.args([
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--profiling=false",
        "--cert-dir=.",
        "--service-account-issuer=https://kubernetes.default.svc",
        &format!("--service-account-key-file={KEY}"),
        &format!("--service-account-signing-key-file={KEY}"),
        &format!("--token-auth-file={TOKENS}"),
        &format!("--secure-port={}", address.port()),
        &format!("--etcd-servers=http://{etcd}"),
        &format!("--etcd-prefix=/cluster-{ordinal}"),
        &format!("--service-cluster-ip-range=10.{network}.0.0/16,fd00:{network}::/112"),
        &format!("--disable-admission-plugins={admission_off}"),
    ]);
    if spec.audit {
        command.args([
            &format!("--audit-policy-file={AUDIT_POLICY}"),
            &format!("--audit-log-path={AUDIT_LOG}"),
            // In megabytes. Readers follow the log by offset, so it must never rotate.
            "--audit-log-maxsize=100000",
        ]);
    }
    command
}

pub(crate) fn controller_manager(binaries: &Binaries, flavour: Flavour) -> Option<Command> {
    let controllers = match flavour {
        Flavour::Hub => HUB_CONTROLLERS,
        Flavour::Full => FULL_CONTROLLERS,
        Flavour::Bare => return None,
    };
    let mut command = client_of_api_server(Command::new(&binaries.controller_manager));
    command.args([
        format!("--controllers={controllers}"),
        format!("--service-account-private-key-file={KEY}"),
        format!("--root-ca-file={CERTIFICATES}"),
        // The default is a system folder, which the controller manager would create.
        "--flex-volume-plugin-dir=volume-plugins".to_owned(),
    ]);
    Some(command)
}

pub(crate) fn scheduler(binaries: &Binaries, flavour: Flavour) -> Option<Command> {
    (flavour == Flavour::Full).then(|| client_of_api_server(Command::new(&binaries.scheduler)))
}

fn client_of_api_server(mut command: Command) -> Command {
    command.arg(format!("--kubeconfig={KUBECONFIG}"));
    command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"]);
    command
}
