//! The log: one line for each event, on stderr.

use std::{
    env,
    io::{self, IsTerminal},
};

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::{self, format::debug_fn},
    prelude::*,
};

use crate::output::safe;

/// The values of `--log-level`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

pub fn start(level: Level) {
    let level = match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
        Level::Trace => LevelFilter::TRACE,
    };
    // Fields often hold what a member said, which must neither forge a line nor act on a terminal.
    let fields = debug_fn(|line, field, value| match (field.name(), safe(&format!("{value:?}"))) {
        ("message", text) => write!(line, "{text}"),
        (name, text) => write!(line, "{name}={text}"),
    });
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(colour).with_target(false).log_internal_errors(false);
    // Libraries are silent at every level: they log headers and bodies, and so credentials and Secrets.
    let ours = Targets::new().with_target("muster", level);
    tracing_subscriber::registry().with(lines.fmt_fields(fields.delimited(" "))).with(ours).init();
}
