use std::{
    cell::RefCell,
    path::PathBuf,
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use muster_sandbox::Folder;
use parking_lot::{Condvar, Mutex};

use crate::{executor::must, mode};

/// Bounds the pool of clusters, and so the memory, however many threads the test runner uses.
const TESTS_AT_ONCE: usize = 6;

static RUNNING: Mutex<usize> = Mutex::new(0);
static TEST_ENDED: Condvar = Condvar::new();
static FILES: LazyLock<Folder> = LazyLock::new(|| must(Folder::temporary()));

thread_local! {
    static CURRENT: RefCell<Weak<Scope>> = const { RefCell::new(Weak::new()) };
}

/// What sets one test apart from the others. Everything that is made on the test's thread shares it.
pub(crate) struct Scope {
    /// The test's namespace, and its federation's name.
    pub id: String,
}

impl Scope {
    pub fn current() -> Arc<Self> {
        CURRENT.with_borrow_mut(|current| {
            current.upgrade().unwrap_or_else(|| {
                // There is one given host, and a test needs it whole.
                let (at_once, prefix) =
                    if mode::is_given() { (1, mode::MARK.as_str()) } else { (TESTS_AT_ONCE, "test") };
                let mut running = RUNNING.lock();
                TEST_ENDED.wait_while(&mut running, |running| *running >= at_once);
                *running += 1;
                let scope = Arc::new(Self { id: unique(prefix) });
                *current = Arc::downgrade(&scope);
                scope
            })
        })
    }

    /// Replaces `$ID` with the test's id.
    pub fn expand(&self, text: &str) -> String {
        text.replace("$ID", &self.id)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        FILES.path().join(&self.id).join(name)
    }

    #[track_caller]
    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        must(FILES.write(self.path(name), contents))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        TEST_ENDED.notify_one();
    }
}

/// A name that nothing else in this process has, and that is no other name's prefix.
pub(crate) fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{:05}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new empty file that is removed when the tests end.
pub(crate) fn scratch_file(prefix: &str) -> PathBuf {
    must(FILES.write(unique(prefix), ""))
}

/// Removes the first line's indentation from every line that has it, so that `---` works in an indented literal.
pub(crate) fn unindent(yaml: &str) -> String {
    let first = yaml.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start().len()];
    let lines = yaml.lines().map(|line| line.strip_prefix(indent).unwrap_or(line));
    lines.flat_map(|line| [line, "\n"]).collect()
}
