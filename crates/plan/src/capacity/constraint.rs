//! Which nodes a pod may run on: node name, node selector, required node affinity and tolerations.

use serde_json::Value;

use super::{Node, items};

fn text(value: &Value) -> Box<str> {
    value.as_str().unwrap_or_default().into()
}

/// Keys and values, sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Labels(Box<[(Box<str>, Box<str>)]>);

impl Labels {
    pub fn read(labels: &Value) -> Self {
        let pairs = labels.as_object().into_iter().flatten();
        let mut pairs: Box<[(Box<str>, _)]> = pairs.map(|(key, value)| (key.as_str().into(), text(value))).collect();
        pairs.sort_unstable();
        Self(pairs)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(key)).ok().map(|index| &*self.0[index].1)
    }
}

/// A taint that keeps new pods away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Taint {
    key: Box<str>,
    value: Box<str>,
    effect: Box<str>,
}

impl Taint {
    pub fn of_node(node: &Value) -> Box<[Self]> {
        let spec = &node["spec"];
        // The scheduler treats a cordon as this taint, whether or not a controller has added it yet.
        let cordon = (spec["unschedulable"] == true).then(|| Self {
            key: "node.kubernetes.io/unschedulable".into(),
            value: "".into(),
            effect: "NoSchedule".into(),
        });
        items(&spec["taints"])
            .filter(|taint| taint["effect"] != "PreferNoSchedule")
            .map(Self::read)
            .chain(cordon)
            .collect()
    }

    fn read(taint: &Value) -> Self {
        Self { key: text(&taint["key"]), value: text(&taint["value"]), effect: text(&taint["effect"]) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Toleration {
    /// An empty key or effect stands for any.
    pattern: Taint,
    any_value: bool,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        let Taint { key, value, effect } = &self.pattern;
        (key.is_empty() || *key == taint.key)
            && (effect.is_empty() || *effect == taint.effect)
            && (self.any_value || *value == taint.value)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Subject {
    Label(Box<str>),
    /// The only field that `matchFields` takes.
    Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    subject: Subject,
    operator: Box<str>,
    values: Box<[Box<str>]>,
}

impl Requirement {
    fn of_term(term: &Value) -> Box<[Self]> {
        let read = |subject, requirement: &Value| Self {
            subject,
            operator: text(&requirement["operator"]),
            values: items(&requirement["values"]).map(text).collect(),
        };
        let labels = items(&term["matchExpressions"]).map(|one| read(Subject::Label(text(&one["key"])), one));
        labels.chain(items(&term["matchFields"]).map(|one| read(Subject::Name, one))).collect()
    }

    fn holds(&self, node: &Node) -> bool {
        let actual = match &self.subject {
            Subject::Label(key) => node.labels.get(key),
            Subject::Name => Some(&*node.name),
        };
        let listed = || self.values.iter().any(|value| Some(&**value) == actual);
        let numbers = || Some((actual?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match &*self.operator {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => actual.is_some(),
            "DoesNotExist" => actual.is_none(),
            "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
            "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct NodeFilter {
    /// Empty for any node.
    name: Box<str>,
    selector: Labels,
    /// One term must hold in full. An empty term holds nowhere.
    affinity: Option<Box<[Box<[Requirement]>]>>,
    tolerations: Box<[Toleration]>,
}

impl NodeFilter {
    pub fn read(pod_spec: &Value) -> Self {
        let required = &pod_spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let terms = || items(&required["nodeSelectorTerms"]).map(Requirement::of_term).collect();
        let toleration = |one| Toleration { pattern: Taint::read(one), any_value: one["operator"] == "Exists" };
        Self {
            name: text(&pod_spec["nodeName"]),
            selector: Labels::read(&pod_spec["nodeSelector"]),
            affinity: required.is_object().then(terms),
            tolerations: items(&pod_spec["tolerations"]).map(toleration).collect(),
        }
    }

    pub fn admits(&self, node: &Node) -> bool {
        let holds = |term: &[Requirement]| !term.is_empty() && term.iter().all(|requirement| requirement.holds(node));
        (self.name.is_empty() || self.name == node.name)
            && self.selector.0.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| holds(term)))
            && node.taints.iter().all(|taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }
}
