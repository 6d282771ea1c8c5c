//! What the commands print. Text from clusters stays text, and a reader that leaves early is no error.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use anyhow::{Context, Result};
use comfy_table::presets::NOTHING;
use serde::{Deserialize, Serialize};

/// The values of `-o`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// `value` as one document, without a final newline.
    pub fn render(self, value: &impl Serialize) -> Result<String> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(value)?,
            Self::Yaml => serde_saphyr::to_string(value)?,
        };
        Ok(escape_strings(text.strip_suffix('\n').unwrap_or(&text)))
    }

    /// Where kubectl would read the YAML as something else, this gives JSON, which kubectl takes just as well.
    pub fn render_manifest(self, object: &serde_json::Value) -> Result<String> {
        let text = self.render(object)?;
        let reads_back = || matches!(muster_plan::yaml::documents(&format!("{text}\n")).as_deref(), Ok([read]) if read.value == *object);
        // kubectl's parser takes these for line breaks, or refuses them.
        let is_plain = !text.contains(['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}']);
        if self == Self::Json || (is_plain && reads_back()) { Ok(text) } else { Self::Json.render(object) }
    }

    pub fn print(self, value: &impl Serialize) -> Result<()> {
        match self {
            Self::Json => or_closed(write_json(io::BufWriter::new(io::stdout().lock()), value)),
            Self::Yaml => say(self.render(value)?),
        }
    }
}

/// The serializers leave some control characters raw, in strings. JSON reads the escape back as the character; an
/// unquoted YAML string keeps it as text.
fn escape_strings(text: &str) -> String {
    escape_with(text, |c| c != '\n' && acts_on_terminals(c), |c| format!("\\u{:04x}", u32::from(c)))
}

/// As it is made, since a plan for a fleet can take gigabytes.
fn write_json(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    struct Escaping<W>(W);
    impl<W: Write> Write for Escaping<W> {
        /// serde_json writes whole characters.
        fn write(&mut self, text: &[u8]) -> io::Result<usize> {
            self.0.write_all(escape_strings(&String::from_utf8_lossy(text)).as_bytes()).map(|()| text.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            self.0.flush()
        }
    }
    let mut out = Escaping(out);
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Writes a line to stdout. Once the pipe is closed this does nothing, so `| head` never leaves a change half made.
pub fn say(text: impl Display) -> Result<()> {
    write_raw(&(safe_lines(&text.to_string()) + "\n"))
}

/// As `say`, for text that is safe already and may have colours.
pub fn write_raw(text: &str) -> Result<()> {
    or_closed(io::stdout().lock().write_all(text.as_bytes()))
}

fn or_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to stderr: progress, a warning or an error.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure to.
    writeln!(io::stderr().lock(), "{}", safe_lines(&text.to_string())).ok();
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Text from outside as one line, with its control characters escaped.
pub fn safe(text: &str) -> String {
    escape_with(text, acts_on_terminals, |c| c.escape_default().to_string())
}

/// "1 copy" or "2 copies".
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// The first `shown` of `all`, and then "and 3 more".
pub fn first_few(all: &[String], shown: usize) -> Vec<String> {
    let rest = (all.len() > shown).then(|| format!("and {} more", all.len() - shown));
    all.iter().take(shown).cloned().chain(rest).collect()
}

/// Texts from outside, each as one line.
pub fn lines(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    texts.into_iter().map(|text| safe(text.as_ref())).collect::<Vec<_>>().join("\n")
}

fn safe_lines(text: &str) -> String {
    lines(text.split('\n'))
}

fn acts_on_terminals(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_with(text: &str, needs_it: impl Fn(char) -> bool, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_it(c) { escaped.push_str(&escape(c)) } else { escaped.push(c) }
    }
    escaped
}

/// Columns as kubectl prints them. An empty cell is shown as `-`, so that every row splits into the same fields.
pub struct Table(comfy_table::Table);

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(NOTHING).set_header(cells(headings));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
        Self(table)
    }

    pub fn row(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.add_row(cells(row));
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.trim_fmt())
    }
}

fn cells(row: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    row.into_iter().map(|cell| if cell.as_ref().is_empty() { "-".into() } else { safe(cell.as_ref()) }).collect()
}

/// Says what a step did, or in a dry run would do.
#[derive(Clone, Copy)]
pub struct Steps {
    pub dry_run: bool,
}

impl Steps {
    /// `verb` ends in "e", as in "create".
    pub fn report(self, verb: &str, what: impl Display) -> Result<()> {
        if self.dry_run {
            return say(format_args!("would {verb} {what}"));
        }
        note(format_args!("{verb}d {what}"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_table_lines_up_and_keeps_each_row_on_one_line() {
        let mut table = Table::new(["NAME", "STATE", "MESSAGE"]);
        table.row(["member-1", "", "a\nb\x1b[2J"]);
        assert_eq!(table.to_string(), "NAME       STATE   MESSAGE\nmember-1   -       a\\nb\\u{1b}[2J");
    }

    #[test]
    fn json_and_yaml_hold_no_control_characters_and_read_back_the_same() {
        let texts = ["a\x1b[2J", "b\u{9b}2J", "c\x7f", "d\x1b\u{202e}e", "two\nlines", "tab\there", "yes", "1.0"];
        let value = json!({"texts": texts, "z": "ends\n\n"});
        let mut streamed = Vec::new();
        write_json(&mut streamed, &value).unwrap();
        assert_eq!(String::from_utf8(streamed).unwrap(), Format::Json.render(&value).unwrap() + "\n");
        for format in [Format::Json, Format::Yaml] {
            let text = format.render(&value).unwrap() + "\n";
            assert_eq!(text, safe_lines(&text));
            assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), value, "{text}");
        }
    }
}
