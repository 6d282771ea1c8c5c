//! Draws each figure that has a target as a bar, scaled so that all the targets lie on one line.

use crate::figure::{Report, number};

const ROW: usize = 28;
const TOP: usize = 44;
const BARS_AT: f64 = 380.0;
/// The length of a bar that is exactly on target. None is drawn longer than twice this.
const ON_TARGET: f64 = 120.0;

pub fn draw(report: &Report) -> String {
    let (mut rows, mut y) = (String::new(), TOP);
    for (figure, target) in report.figures.iter().filter_map(|figure| Some((figure, figure.target?))) {
        let judged = figure.judged();
        let length = if judged > 0.0 { (judged / target.bound()).min(2.0) * ON_TARGET } else { 0.0 };
        let (colour, verdict) = if figure.is_met() == Some(true) { ("#2b7bba", "met") } else { ("#d9531e", "missed") };
        let unit = if figure.baseline.is_some() { " × baseline" } else { "" };
        let (name, value, text_y) = (escape(&figure.name), number(judged), y + 13);
        rows += &format!(
            r#"<text x="{}" y="{text_y}" text-anchor="end">{name}</text>
<rect x="{BARS_AT}" y="{y}" width="{length:.0}" height="18" fill="{colour}"/>
<text x="{}" y="{text_y}">{value}{unit} ({target}: {verdict})</text>
"#,
            BARS_AT - 10.0,
            BARS_AT + 2.0 * ON_TARGET + 10.0,
        );
        y += ROW;
    }
    let (title, line, label_y, height) = (escape(&report.title), BARS_AT + ON_TARGET, y + 14, y + ROW);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 {height}" font-family="sans-serif" font-size="13">
<title>{title}</title>
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="24" font-weight="bold">{title}</text>
{rows}<path d="M{line} {}V{y}" stroke="black" stroke-dasharray="4 3"/>
<text x="{line}" y="{label_y}" text-anchor="middle">target</text>
</svg>
"#,
        TOP - 8,
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figure::{Figure, Threshold};

    #[test]
    fn bars_are_in_proportion_to_their_targets_even_to_a_target_of_zero() {
        let figure = |value, bound| Figure::new("a<b", value).target(Threshold::AtMost(bound));
        let figures = vec![figure(30.0, 60.0), figure(0.0, 0.0), figure(1.0, 0.0), Figure::new("no target", 1.0)];
        let svg = draw(&Report { title: String::new(), figures, notes: Vec::new() });
        let widths: Vec<_> = svg.split(" width=\"").skip(2).filter_map(|rest| rest.split('"').next()).collect();
        assert_eq!(widths, ["60", "0", "240"]);
        assert!(svg.contains(">1 (at most 0: missed)<") && svg.contains(">a&lt;b<"));
    }
}
