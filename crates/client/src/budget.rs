//! One bound on all the memory that a server can make muster hold: cached objects, and replies that are being read.

use std::{
    fmt::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::sync::Notify;

use crate::RequestError;

/// What a parsed JSON document takes for each value, and for each map that is not empty.
const VALUE_BYTES: usize = 96;
const MAP_BYTES: usize = 640;
/// No document grows by more than this when it is parsed.
const WORST_GROWTH: usize = 256;

/// Clones share one account. The default has no limit, and counts nothing.
#[derive(Clone, Default)]
pub struct Budget(Option<Arc<Account>>);

#[derive(Default)]
struct Account {
    limit: AtomicUsize,
    used: AtomicUsize,
    /// Stays set when the memory is given back, so that the task that monitors the budget still sees it.
    exceeded: AtomicBool,
    alarm: Notify,
}

/// Bytes that count against a budget until this is dropped.
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Some(Arc::new(Account { limit: limit.into(), ..Account::default() })))
    }

    pub fn set_limit(&self, limit: usize) {
        self.0.iter().for_each(|account| account.limit.store(limit, Relaxed));
    }

    pub fn used(&self) -> usize {
        self.0.as_ref().map_or(0, |account| account.used.load(Relaxed))
    }

    /// Counts the bytes whether or not they fit. [`Self::check`] tells.
    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), bytes: 0 };
        charge.resize(bytes).ok();
        charge
    }

    /// Fails from when the budget is exceeded until it is reopened.
    pub fn check(&self) -> Result<(), RequestError> {
        match &self.0 {
            Some(account) if account.exceeded.load(Relaxed) => {
                Err(RequestError::OverBudget { limit: account.limit.load(Relaxed) })
            }
            _ => Ok(()),
        }
    }

    /// Exceeds the budget if parsing `json` down to `depth` levels would. A small document is not even looked at.
    pub fn check_parsing(&self, json: &[u8], depth: usize) -> Result<(), RequestError> {
        let Some(account) = &self.0 else { return Ok(()) };
        if json.len().saturating_mul(WORST_GROWTH) > account.limit.load(Relaxed).saturating_sub(self.used()) {
            drop(self.charge(parsed_size(json, depth)));
        }
        self.check()
    }

    /// Returns when the budget has been exceeded. It wakes one waiter.
    pub async fn exceeded(&self) {
        match &self.0 {
            Some(account) => account.alarm.notified().await,
            None => std::future::pending().await,
        }
    }

    pub fn reopen(&self) {
        self.0.iter().for_each(|account| account.exceeded.store(false, Relaxed));
    }
}

impl Charge {
    /// Gives some bytes back and takes others, whether or not they fit.
    pub fn exchange(&mut self, returned: usize, taken: usize) {
        self.resize(self.bytes.saturating_sub(returned) + taken).ok();
    }

    /// Fails if the budget is exceeded, by this charge or by another.
    pub fn resize(&mut self, bytes: usize) -> Result<(), RequestError> {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if let Some(account) = self.budget.0.as_ref().filter(|_| bytes != before) {
            if bytes < before {
                account.used.fetch_sub(before - bytes, Relaxed);
            } else if account.used.fetch_add(bytes - before, Relaxed) + (bytes - before) > account.limit.load(Relaxed)
                && !account.exceeded.swap(true, Relaxed)
            {
                account.alarm.notify_one();
            }
        }
        self.budget.check()
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0).ok();
    }
}

/// What the values and maps of a document take once they are parsed, which can be a hundred times its text.
fn parsed_size(json: &[u8], deepest: usize) -> usize {
    let (mut size, mut depth, mut in_string, mut bytes) = (0, 0_usize, false, json.iter().peekable());
    while let Some(byte) = bytes.next() {
        let cost = match (in_string, byte) {
            (true, b'\\') => {
                bytes.next();
                0
            }
            (_, b'"') => {
                in_string = !in_string;
                0
            }
            (false, b'{' | b'[') => {
                depth += 1;
                if matches!(bytes.peek(), Some(b'}' | b']')) {
                    0
                } else if *byte == b'{' {
                    MAP_BYTES
                } else {
                    VALUE_BYTES
                }
            }
            (false, b'}' | b']') => {
                depth = depth.saturating_sub(1);
                0
            }
            (false, b',') => VALUE_BYTES,
            _ => 0,
        };
        size += if depth <= deepest { cost } else { 0 };
    }
    size
}

/// Roughly the bytes that a small summary holds: its printed length, and an allocation for each of its strings.
pub fn footprint(summary: &impl fmt::Debug) -> usize {
    struct Counter(usize);
    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len() + 24 * text.matches('"').count();
            Ok(())
        }
    }
    let mut counter = Counter(0);
    write!(counter, "{summary:?}").ok();
    counter.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn charges_add_up_and_an_excess_is_remembered_after_they_are_given_back() {
        let budget = Budget::new(100);
        let (cached, mut reply) = (budget.charge(60), budget.charge(0));
        assert_eq!((reply.resize(40), budget.used()), (Ok(()), 100));
        assert_eq!(reply.resize(41), Err(RequestError::OverBudget { limit: 100 }));
        drop((cached, reply));
        assert_eq!((budget.used(), budget.check().is_err()), (0, true));
        budget.reopen();
        assert_eq!(budget.charge(0).resize(100), Ok(()));
    }

    #[test]
    fn a_document_counts_for_what_parsing_makes_of_it() {
        let dense = format!(r#"{{"items":[{{"spec":[{}0]}}]}}"#, r#"{"":0},"#.repeat(2_000));
        let quoted = serde_json::json!({"data": dense}).to_string();
        let fits = |json: &str, depth| Budget::new(1 << 20).check_parsing(json.as_bytes(), depth).is_ok();
        assert_eq!([fits(&dense, usize::MAX), fits(&dense, 2), fits(&quoted, usize::MAX)], [false, true, true]);
    }
}
