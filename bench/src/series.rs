//! Quantities over time, and a chart of them.

use crate::figure::{median, number};

const LEFT: f64 = 60.0;
const WIDTH: f64 = 840.0;
/// The height of one plot, and of the room for it and its labels.
const PLOT: f64 = 100.0;
const ROW: f64 = 160.0;

pub struct Series {
    pub name: &'static str,
    /// The minute and the value, in order of time.
    pub points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(name: &'static str) -> Self {
        Self { name, points: Vec::new() }
    }

    /// The median of one quarter of the points, counting from zero.
    pub fn quarter(&self, index: usize) -> f64 {
        let quarter = &self.points[self.points.len() * index / 4..self.points.len() * (index + 1) / 4];
        median(quarter.iter().map(|(_, value)| *value))
    }
}

/// One plot below another, each from zero, so that a slope is seen in proportion.
pub fn draw(all: &[Series]) -> String {
    let mut plots = String::new();
    for (row, Series { name, points }) in all.iter().enumerate() {
        let (top, label) = (row as f64 * ROW + 36.0, LEFT - 8.0);
        let (end, most) = points.iter().fold((1.0_f64, 1.0_f64), |(end, most), (x, y)| (end.max(*x), most.max(*y)));
        let (bottom, right) = (top + PLOT, LEFT + WIDTH);
        let place = |(x, y): &(f64, f64)| format!("{:.0},{:.0}", LEFT + x / end * WIDTH, bottom - y / most * PLOT);
        plots += &format!(
            r##"<text x="{LEFT}" y="{top}" dy="-12" font-weight="bold">{name}</text>
<path d="M{LEFT} {top}V{bottom}H{right}" fill="none" stroke="black"/>
<text x="{label}" y="{top}" dy="5" text-anchor="end">{}</text>
<text x="{label}" y="{bottom}" dy="5" text-anchor="end">0</text>
<text x="{right}" y="{bottom}" dy="16" text-anchor="end">{end:.0} min</text>
<polyline points="{}" fill="none" stroke="#2b7bba" stroke-width="2"/>
"##,
            number(most),
            points.iter().map(place).collect::<Vec<_>>().join(" "),
        );
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 {}" font-family="sans-serif" font-size="13">
<title>What muster holds, over time</title>
<rect width="100%" height="100%" fill="white"/>
{plots}</svg>
"#,
        all.len() as f64 * ROW,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_shows_growth_but_no_single_spike_and_a_plot_starts_from_zero() {
        let values = [1, 2, 3, 10, 99, 10, 11, 12, 13, 14, 15, 16];
        let series = Series { name: "tasks", points: values.map(|value| (0.0, f64::from(value))).into() };
        assert_eq!([series.quarter(1), series.quarter(3)], [10.0, 15.0]);
        let svg = draw(&[Series { name: "tasks", points: vec![(1.0, 20.0), (2.0, 40.0)] }]);
        assert!(svg.contains(r#"points="480,86 900,36""#), "{svg}");
    }
}
