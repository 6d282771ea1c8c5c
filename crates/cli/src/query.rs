//! `muster query`: SQL over the inventory.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use muster_api::Span;
use muster_inventory::{Answer, Error, Inventory};
use serde_json::{Map, Value};

use crate::{
    get::{unreadable, warn_of_stale},
    output::{Format, Table, say},
};

#[derive(clap::Args)]
#[command(after_help = "Tables:
  objects   id, cluster, api_group, kind, namespace, name, status, healthy, created, stale, age, manifest
  images    object, cluster, kind, namespace, name, container, image, stale
  labels    object, key, value
  feeds     cluster, api_group, kind, state, message, stale, age")]
pub struct Args {
    /// One SELECT, in SQLite's dialect
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// The file that `muster run --inventory-db` writes
    #[arg(long, value_name = "PATH")]
    inventory_db: PathBuf,
    /// Print this format in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// How long the query may run
    #[arg(long, default_value = "1m", value_name = "DURATION")]
    timeout: Span,
}

pub fn run(args: &Args) -> Result<()> {
    let failed = |error| match error {
        Error::Query(why) => anyhow!("cannot run the query: {why}"),
        error => unreadable(&args.inventory_db, error),
    };
    let inventory = Inventory::open(&args.inventory_db).map_err(failed)?;
    let gaps = inventory.gaps(None).map_err(failed)?;
    let answer = inventory.query(&args.sql, args.timeout.0).map_err(failed)?;
    match args.output {
        Some(format) => format.print(&records(answer))?,
        None => say(table(&answer))?,
    }
    warn_of_stale(&gaps);
    Ok(())
}

fn table(answer: &Answer) -> Table {
    let mut table = Table::new(answer.columns.iter().map(|column| column.to_uppercase()));
    for row in &answer.rows {
        table.row(row.iter().map(|value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        }));
    }
    table
}

/// A column whose name is taken gets a `_` added, so that no value is lost.
fn records(Answer { columns, rows }: Answer) -> Vec<Map<String, Value>> {
    let mut keys = Vec::new();
    for mut column in columns {
        while keys.contains(&column) {
            column.push('_');
        }
        keys.push(column);
    }
    rows.into_iter().map(|row| keys.iter().cloned().zip(row).collect()).collect()
}
