//! What a scenario found, and whether that meets its targets.

use std::{fmt, time::Duration};

use comfy_table::{Table, presets::ASCII_MARKDOWN};

/// The target for a cost that should not change, with room for noise.
pub const UNCHANGED: Threshold = Threshold::AtMost(1.2);

pub struct Report {
    pub title: String,
    pub figures: Vec<Figure>,
    /// Details that explain the figures.
    pub notes: Vec<String>,
}

pub struct Figure {
    pub name: String,
    pub value: f64,
    /// What the value is compared with. If there is one, the target is for the ratio of the two.
    pub baseline: Option<f64>,
    /// What is shown in the place of a baseline, for a count whose target is no ratio.
    floor: Option<f64>,
    pub target: Option<Threshold>,
}

#[derive(Clone, Copy)]
pub enum Threshold {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

impl Threshold {
    pub fn bound(self) -> f64 {
        let (Self::AtLeast(bound) | Self::AtMost(bound) | Self::Under(bound)) = self;
        bound
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Self::AtLeast(_) => "at least",
            Self::AtMost(_) => "at most",
            Self::Under(_) => "under",
        };
        write!(f, "{words} {}", number(self.bound()))
    }
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value, baseline: None, floor: None, target: None }
    }

    pub fn beside(self, baseline: f64) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    pub fn above(self, floor: f64) -> Self {
        Self { floor: Some(floor), ..self }
    }

    pub fn target(self, target: Threshold) -> Self {
        Self { target: Some(target), ..self }
    }

    /// What the target is for.
    pub fn judged(&self) -> f64 {
        self.value / self.baseline.unwrap_or(1.0)
    }

    /// A ratio to nothing meets no target.
    pub fn is_met(&self) -> Option<bool> {
        let judged = self.judged();
        let met = match self.target? {
            Threshold::AtLeast(bound) => judged >= bound,
            Threshold::AtMost(bound) => judged <= bound,
            Threshold::Under(bound) => judged < bound,
        };
        Some(met && judged.is_finite())
    }
}

/// In Markdown.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.load_preset(ASCII_MARKDOWN).set_header(["", "Measured", "Baseline", "Ratio", "Target", "Met"]);
        for figure in &self.figures {
            table.add_row([
                figure.name.clone(),
                number(figure.value),
                figure.baseline.or(figure.floor).map(number).unwrap_or_default(),
                figure.baseline.map(|_| number(figure.judged())).unwrap_or_default(),
                figure.target.map(|target| target.to_string()).unwrap_or_default(),
                figure.is_met().map_or("", |met| if met { "yes" } else { "NO" }).to_owned(),
            ]);
        }
        writeln!(f, "{}\n\n{table}\n", self.title)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "- {note}"))
    }
}

/// To about four digits, without trailing zeros.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => "n/a".to_owned(),
        100.0.. => format!("{value:.0}"),
        10.0.. => ((value * 10.0).round() / 10.0).to_string(),
        _ => ((value * 1000.0).round() / 1000.0).to_string(),
    }
}

/// Of an even number of values, the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    let at = |index: usize| values.get(index).copied().unwrap_or(f64::NAN);
    at(values.len().saturating_sub(1) / 2).midpoint(at(values.len() / 2))
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// Times, in order.
#[derive(Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn add(&mut self, time: Duration) {
        self.0.insert(self.0.partition_point(|other| *other < time), time);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// By nearest rank, in milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied().map_or(f64::NAN, millis)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_for_the_ratio_where_there_is_a_baseline() {
        let rate = |baseline| Figure::new("rate", 150.0).beside(baseline).target(Threshold::AtLeast(0.7)).is_met();
        assert_eq!([rate(200.0), rate(300.0), rate(0.0)], [Some(true), Some(false), Some(false)]);
        let writes = |target| Figure::new("writes", 6.0).target(target).is_met();
        assert_eq!([writes(Threshold::AtMost(6.0)), writes(Threshold::Under(6.0))], [Some(true), Some(false)]);
    }

    #[test]
    fn a_median_favours_neither_side() {
        assert_eq!([median([9.0, 1.0, 2.0]), median([9.0, 1.0, 2.0, 4.0])], [2.0, 3.0]);
        assert!(median([]).is_nan());
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let mut latencies = Latencies::default();
        (1..=20).rev().for_each(|seconds| latencies.add(Duration::from_secs(seconds)));
        assert_eq!([50, 95, 100].map(|percent| latencies.percentile(percent)), [10_000.0, 19_000.0, 20_000.0]);
    }
}
