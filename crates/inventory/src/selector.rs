//! A label selector, as kubectl's `-l` takes it.

use std::str::FromStr;

use muster_api::{LabelSelector, Labels, Operator, Requirement};

const MOST_REQUIREMENTS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// As it was written, for an API server.
    pub text: String,
    pub(crate) requirements: Vec<Requirement>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        LabelSelector { match_labels: Labels::new(), match_expressions: self.requirements.clone() }.matches(labels)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_brackets = false;
        let terms = text.split(|c| {
            in_brackets = c == '(' || (in_brackets && c != ')');
            c == ',' && !in_brackets
        });
        let wrong =
            |term| format!("{term:?} is not one of key=value, key!=value, key in (a,b), key notin (a,b), key and !key");
        let terms = terms.map(str::trim).filter(|_| !text.trim().is_empty());
        let requirements: Vec<_> =
            terms.map(|term| requirement(term).ok_or_else(|| wrong(term))).collect::<Result<_, _>>()?;
        if requirements.len() > MOST_REQUIREMENTS {
            return Err(format!("a selector may have {MOST_REQUIREMENTS} terms"));
        }
        Ok(Self { text: text.to_owned(), requirements })
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim_end().split_once(char::is_whitespace)?;
        let operator = match word.trim() {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    let made_of = |text: &str, marks: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    let (key, values): (_, Vec<_>) = (key.trim().to_owned(), values.iter().map(|it| it.trim().to_owned()).collect());
    let is_valid = !key.is_empty() && made_of(&key, "-_./") && values.iter().all(|value| made_of(value, "-_."));
    is_valid.then_some(Requirement { key, operator, values })
}
