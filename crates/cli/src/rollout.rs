//! `muster rollout`, and `muster approve` for a stage: reads and steers a Placement's staged changes.

mod compare;
mod history;
mod order;
mod status;
mod steer;
mod undo;
mod view;

use anyhow::Result;

pub use self::{
    order::{Order, Verb, order},
    status::{AwaitsApproval, Follow},
    steer::Named,
};
use crate::{host::HostFlags, output::Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow the last change through its stages. Fails if it is halted or rolled back
    Status(status::Args),
    /// List the revisions that are kept, with who made and steered each
    History {
        #[command(flatten)]
        named: Named,
        /// Show this one in full, with how it differs from the one before
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
        /// Print this format in place of a table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Show how each member's manifests differ from those that it would get
    Diff {
        #[command(flatten)]
        named: Named,
        /// Only this member (repeatable)
        #[arg(long = "member", value_name = "MEMBER", value_delimiter = ',')]
        members: Vec<String>,
        /// What the members would get [default: the newest]
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
    },
    /// Send the latest edits to every member now, past all stages, soaks and approvals
    Promote {
        #[command(flatten)]
        named: Named,
        /// Fail unless this is the revision that would go
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
    },
    /// Change no further member
    Pause(Named),
    /// End a pause, or try a failed or undone revision again
    Resume(Named),
    /// Put every member back on a revision that succeeded, at once, and list what that changes. The templates stay as they are
    Undo {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        args: undo::Args,
    },
}

pub async fn run(host_flags: &HostFlags, command: Command) -> Result<()> {
    let (named, verb) = match command {
        Command::Status(args) => return status::run(host_flags, args).await,
        Command::History { named, revision, output } => (named, Verb::History { revision, output }),
        Command::Diff { named, members, revision } => (named, Verb::Diff { members, revision }),
        Command::Promote { named, revision } => (named, Verb::Promote { revision }),
        Command::Pause(named) => (named, Verb::Pause),
        Command::Resume(named) => (named, Verb::Resume),
        Command::Undo { named, args } => (named, Verb::Undo(args)),
    };
    order(host_flags, named, verb).await
}
