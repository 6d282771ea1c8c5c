//! The controllers that exist, and the choice among them that `--controllers` and `--workers` make.

use std::any::Any;
use std::str::FromStr;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

/// The most workers that one controller may be given.
const MAX_WORKERS: usize = 1024;

/// Why a controller stopped before it was told to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Starting it again may help.
    #[error("{0}")]
    Restart(String),
    /// The whole process must stop.
    #[error("{0}")]
    Fatal(String),
}

impl Failure {
    pub(crate) fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Self::Restart(text.map_or_else(|| "panicked".into(), |text| format!("panicked: {text}")))
    }
}

/// Runs a controller with a context and a number of workers, until the token is cancelled.
pub type Start<C> = fn(Arc<C>, usize, CancellationToken) -> BoxFuture<'static, Result<(), Failure>>;

pub struct Registration<C> {
    /// Its name in flags, logs and `/readyz`.
    pub name: &'static str,
    /// What it does, in a line.
    pub about: &'static str,
    /// Its workers, unless `--workers` says otherwise.
    pub workers: usize,
    /// Whether `*` includes it.
    pub on_by_default: bool,
    /// Called for its first start and for every restart.
    pub start: Start<C>,
}

/// One `--workers NAME=N`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerCount {
    pub name: String,
    /// From 1 to `MAX_WORKERS`.
    pub workers: usize,
}

impl FromStr for WorkerCount {
    type Err = SelectError;

    fn from_str(text: &str) -> Result<Self, SelectError> {
        let parsed = text.split_once('=').and_then(|(name, workers)| Some((name.trim(), workers.trim().parse().ok()?)));
        match parsed {
            Some((name, workers @ 1..=MAX_WORKERS)) if !name.is_empty() => Ok(Self { name: name.into(), workers }),
            _ => Err(SelectError::BadWorkerCount(text.into())),
        }
    }
}

/// A mistake in `--controllers` or `--workers`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectError {
    #[error("unknown controller {name:?}; the known ones are {}", known.join(", "))]
    Unknown { name: String, known: Vec<&'static str> },
    #[error("--controllers turns {0} both on and off; keep either {0} or -{0}")]
    Contradiction(&'static str),
    /// Only exclusions.
    #[error("--controllers leaves nothing to run; name a controller, or start the list with * for the default ones")]
    Nothing,
    #[error("--workers names {0}, which is off; add it to --controllers, or drop it from --workers")]
    WorkersWhileOff(&'static str),
    #[error("{0:?} is not a worker count; write NAME=N, with N from 1 to {MAX_WORKERS}")]
    BadWorkerCount(String),
}

/// Every controller that the binary can run.
pub struct Registry<C> {
    all: Vec<Registration<C>>,
}

impl<C> Registry<C> {
    /// Controllers are listed and started in this order.
    pub fn new(all: Vec<Registration<C>>) -> Self {
        Self { all }
    }

    /// The same, with one more at the end.
    pub fn with(mut self, one: Registration<C>) -> Self {
        self.all.push(one);
        self
    }

    /// Every registration, for help texts.
    pub fn all(&self) -> &[Registration<C>] {
        &self.all
    }

    /// Applies the flags: `*` is the default controllers, `name` adds one and `-name` removes one, in any order.
    /// An entry may be a comma-separated list, and no entries mean `*`. A name's last worker count wins.
    pub fn select(self, controllers: &[String], workers: &[WorkerCount]) -> Result<Vec<Registration<C>>, SelectError> {
        let names: Vec<_> = self.all.iter().map(|one| one.name).collect();
        let known = |name: &str| {
            let unknown = || SelectError::Unknown { name: name.into(), known: names.clone() };
            names.iter().copied().find(|known| *known == name).ok_or_else(unknown)
        };
        let mut defaults = controllers.is_empty();
        let (mut on, mut off) = (Vec::new(), Vec::new());
        for word in controllers.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|word| !word.is_empty()) {
            match word.strip_prefix('-') {
                Some(name) => off.push(known(name)?),
                None if word == "*" => defaults = true,
                None => on.push(known(word)?),
            }
        }
        if let Some(name) = on.iter().find(|name| off.contains(name)) {
            return Err(SelectError::Contradiction(name));
        }
        let mut selected = self.all;
        selected.retain(|one| on.contains(&one.name) || (defaults && one.on_by_default && !off.contains(&one.name)));
        if selected.is_empty() {
            return Err(SelectError::Nothing);
        }
        for count in workers {
            let name = known(&count.name)?;
            let one = selected.iter_mut().find(|one| one.name == name).ok_or(SelectError::WorkersWhileOff(name))?;
            one.workers = count.workers;
        }
        Ok(selected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(controllers: &[&str], workers: &[&str]) -> Result<String, SelectError> {
        let register = |(name, on_by_default)| Registration::<()> {
            name,
            about: "",
            workers: 2,
            on_by_default,
            start: |_, _, _| Box::pin(async { Ok(()) }),
        };
        let registry = Registry::new([("sync", true), ("members", true), ("inventory", false)].map(register).into());
        let controllers: Vec<_> = controllers.iter().map(ToString::to_string).collect();
        let workers = workers.iter().map(|text| text.parse()).collect::<Result<Vec<_>, _>>()?;
        let selected = registry.select(&controllers, &workers)?;
        Ok(selected.iter().map(|one| format!("{}={}", one.name, one.workers)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn the_flags_choose_controllers_and_their_workers() {
        assert_eq!(select(&[], &[]).unwrap(), "sync=2 members=2");
        assert_eq!(select(&["*"], &["sync=3", "sync=8"]).unwrap(), "sync=8 members=2");
        assert_eq!(select(&["-sync", "*, inventory,"], &[]).unwrap(), "members=2 inventory=2");
        assert_eq!(select(&["members", "members"], &[]).unwrap(), "members=2");
    }

    #[test]
    fn an_unknown_name_is_escaped_and_the_known_ones_are_listed() {
        for refused in [select(&["s\x1b"], &[]), select(&["*", "-s\x1b"], &[]), select(&[], &["s\x1b=1"])] {
            let expected = r#"unknown controller "s\u{1b}"; the known ones are sync, members, inventory"#;
            assert_eq!(refused.unwrap_err().to_string(), expected);
        }
    }

    #[test]
    fn flags_that_cannot_take_effect_are_refused() {
        assert_eq!(select(&["sync,-sync"], &[]), Err(SelectError::Contradiction("sync")));
        assert_eq!(select(&["-sync"], &[]), Err(SelectError::Nothing));
        assert_eq!(select(&[], &["inventory=4"]), Err(SelectError::WorkersWhileOff("inventory")));
        for text in ["sync", "=1", "sync=", "sync=0", "sync=-1", "sync=1025", "sync=many"] {
            assert_eq!(select(&[], &[text]), Err(SelectError::BadWorkerCount(text.into())));
        }
    }
}
