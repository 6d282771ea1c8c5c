use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// One runtime for all tests, because shared clusters' nodes and clients outlive the test that started them.
pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().enable_all().build().expect("a tokio runtime"));

/// Runs a future from a test's thread. The harness's blocking calls must not be made inside it.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// The value, or a failed test that shows the error as a user would read it.
#[track_caller]
pub(crate) fn must<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
