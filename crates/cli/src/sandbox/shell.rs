//! What the user's shell needs to work with a sandbox.

use std::{env, fs, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result};
use muster_sandbox::Sandbox;

use super::federation::{KUBECONFIG, MEMBERS};

pub const DIR_VARIABLE: &str = "MUSTER_SANDBOX_DIR";
const BIN: &str = "bin";

/// Links muster, kubectl and helm into a folder of their own, so that PATH gains those and nothing else.
pub fn link_tools(sandbox: &Sandbox) -> Result<()> {
    let (bin, binaries) = (sandbox.folder().path().join(BIN), sandbox.binaries());
    let failed = || format!("cannot link the tools into {}", bin.display());
    fs::create_dir(&bin).with_context(failed)?;
    let muster = env::current_exe().with_context(failed)?;
    let helm = binaries.helm.as_ref().map(|helm| ("helm", helm));
    for (name, tool) in [("muster", &muster), ("kubectl", &binaries.kubectl)].into_iter().chain(helm) {
        symlink(tool, bin.join(name)).with_context(failed)?;
    }
    Ok(())
}

/// The lines that `muster sandbox env` prints.
pub fn exports(dir: &Path) -> String {
    [
        format!("export {DIR_VARIABLE}={}", quote(dir)),
        format!("export KUBECONFIG={}", quote(&dir.join(KUBECONFIG))),
        format!("export KUBECACHEDIR={}", quote(&dir.join("kubectl-cache"))),
        format!("export PATH={}:\"$PATH\"", quote(&dir.join(BIN))),
    ]
    .join("\n")
}

/// A first session, to be pasted whole.
pub fn suggestions(dir: &Path) -> String {
    let muster = env::args_os().next().unwrap_or_else(|| "muster".into());
    format!(
        r#"eval "$({} sandbox env --dir {})"
muster clusters
kubectl create namespace shop
kubectl -n shop create deployment web --image=nginx --replicas=2
kubectl -n shop apply -f - <<EOF
apiVersion: muster.dev/v1alpha1
kind: Placement
metadata: {{name: everything}}
spec: {{resources: [{{kind: "*"}}]}}
EOF
muster status -n shop
kubectl --context member-1 -n shop get pods
muster sandbox stop member-1"#,
        quote(Path::new(&muster)),
        quote(dir),
    )
}

pub fn dashboard(dir: &Path) -> String {
    format!("muster dashboard --members {}", quote(&dir.join(MEMBERS)))
}

fn quote(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_back_a_folder_with_spaces_and_quotes_in_its_name() {
        let script = format!("{}\nprintf %s \"$KUBECONFIG\"", exports(Path::new("/it's my $HOME")));
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "/it's my $HOME/kubeconfig");
    }
}
