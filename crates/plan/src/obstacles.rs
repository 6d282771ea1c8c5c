//! Fields of a copy that the template does not set, and that may be what makes its apply invalid.
//!
//! An apply removes only what muster owns. A default, or what a member's user added, stays even where the template now
//! excludes it, as `Recreate` excludes `rollingUpdate`.

use serde_json::{Value, json};

use crate::{
    fields::{all_owned, item_key},
    json::{child, items},
};

const MOST_SUSPECTS: usize = 16;

/// A field of a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// Its JSON pointer in the copy.
    pub pointer: String,
    /// Its JSON pointer in a `fieldsV1`.
    pub entry: String,
}

/// The map that holds a field which a member has found fault with.
pub struct Clash<'a> {
    pointer: String,
    wanted: &'a Value,
    /// Those of its fields that may be in the way.
    pub suspects: Vec<Obstacle>,
}

impl<'a> Clash<'a> {
    /// `field` is as an API server names it: `spec.containers[0].env[1].valueFrom`.
    pub fn at(field: &str, mut live: &Value, mut wanted: &'a Value) -> Option<Self> {
        let (parent, field) = field.rsplit_once('.').filter(|(parent, _)| !parent.starts_with("metadata"))?;
        let all = all_owned(live);
        let (mut owned, mut pointer, mut entry) = (&all, String::new(), String::new());
        for step in parent.split(['.', '[']) {
            let index = step.strip_suffix(']');
            let key = if let Some(index) = index {
                live = live.get(index.parse::<usize>().ok()?)?;
                let key = item_key(owned, live)?;
                wanted = items(wanted).iter().find(|item| item_key(owned, item) == Some(key))?;
                key.to_owned()
            } else {
                (live, wanted) = (live.get(step)?, wanted.get(step)?);
                format!("f:{step}")
            };
            (owned, pointer, entry) = (&owned[&key], child(&pointer, index.unwrap_or(step)), child(&entry, &key));
        }
        // Of two fields that exclude each other, the server may name either.
        let is_suspect = |name: &&String| wanted[name].is_null() && (*name == field || !wanted[field].is_null());
        let suspect =
            |name: &String| Obstacle { pointer: child(&pointer, name), entry: child(&entry, &format!("f:{name}")) };
        let suspects: Vec<_> = live.as_object()?.keys().filter(is_suspect).take(MOST_SUSPECTS).map(suspect).collect();
        (!suspects.is_empty()).then_some(Self { pointer, wanted, suspects })
    }

    /// A JSON patch, for a dry run, that gives the map the template's values and takes a suspect out.
    pub fn trial(&self, without: Option<&Obstacle>) -> Value {
        let wanted = self.wanted.as_object().into_iter().flatten();
        let sets = wanted.map(|(name, value)| json!({"op": "add", "path": child(&self.pointer, name), "value": value}));
        sets.chain(without.map(|it| json!({"op": "remove", "path": it.pointer}))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suspects(field: &str, live: Value, wanted: Value) -> Vec<(String, String)> {
        let owned = json!({"f:spec": {"f:env": {r#"k:{"name":"a/b"}"#: {}, r#"k:{"name":"theirs"}"#: {}}}});
        let live = json!({"metadata": {"managedFields": [{"fieldsV1": owned}]}, "spec": live});
        let wanted = json!({"spec": wanted});
        let suspects = Clash::at(field, &live, &wanted).into_iter().flat_map(|clash| clash.suspects);
        suspects.map(|it| (it.pointer, it.entry)).collect()
    }

    #[test]
    fn a_named_field_that_the_template_lacks_is_the_only_suspect() {
        let live = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}, "other": 1}});
        let found = suspects("spec.strategy.rollingUpdate", live, json!({"strategy": {"type": "Recreate"}}));
        assert_eq!(found, [("/spec/strategy/rollingUpdate".into(), "/f:spec/f:strategy/f:rollingUpdate".into())]);
    }

    #[test]
    fn beside_a_named_field_of_the_template_the_others_are_suspects_and_items_are_matched_by_key() {
        let live = || json!({"env": [{"name": "theirs", "value": "1"}, {"name": "a/b", "value": "2"}]});
        let wanted = || json!({"env": [{"name": "a/b", "valueFrom": {}}]});
        let found = suspects("spec.env[1].valueFrom", live(), wanted());
        assert_eq!(found, [("/spec/env/1/value".into(), r#"/f:spec/f:env/k:{"name":"a~1b"}/f:value"#.into())]);
        for field in ["spec.env[0].valueFrom", "spec.env[1].absent", "spec.env[7].value", "spec.env[x].value", "spec"] {
            assert_eq!(suspects(field, live(), wanted()), [], "{field}");
        }
    }
}
