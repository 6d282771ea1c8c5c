//! Whether the suite runs on given clusters, and against an installed muster. Environment variables say so.

use std::{env, sync::LazyLock};

pub(crate) const HOST: &str = "MUSTER_E2E_HOST";
pub(crate) const MEMBERS: &str = "MUSTER_E2E_MEMBERS";
pub(crate) const SERVERS: &str = "MUSTER_E2E_MEMBER_SERVERS";
const INSTALLED: &str = "MUSTER_E2E_INSTALLED";

/// In the name of all that this process makes in given clusters, so that it meets nothing that was there before.
pub(crate) static MARK: LazyLock<String> = LazyLock::new(|| {
    let random = || (0..6).map(|_| fastrand::lowercase()).collect();
    format!("e2e-{}", env::var("MUSTER_E2E_RUN").unwrap_or_else(|_| random()))
});

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the suite runs on given clusters.
pub(crate) fn is_given() -> bool {
    let on = variable(HOST).is_some();
    assert!(on || [MEMBERS, INSTALLED].map(variable) == [None, None], "{MEMBERS} and {INSTALLED} need {HOST}");
    on
}

/// The namespace of the muster under test, if that is one which already runs on the host.
pub(crate) fn installed() -> Option<String> {
    variable(INSTALLED)
}

/// Fails a test that cannot run on given clusters.
#[track_caller]
pub(crate) fn lacks(what: &str) -> ! {
    panic!("this test needs {what}, which given clusters lack; list it in e2e/given/left-out")
}

/// Fails a test that needs to start, stop or spy on muster.
#[track_caller]
pub(crate) fn require_own_muster() {
    assert!(installed().is_none(), "this test needs a muster of its own; take it out of e2e/given/installed");
}
