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
    pub fn at(field: &str, live: &Value, wanted: &'a Value) -> Option<Self> {
        let (parent, field) = field.rsplit_once('.')?;
        let all = all_owned(live);
        let (Obstacle { pointer, entry }, [live, _], wanted) = descend(parent, [live, &all], wanted)?;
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

/// A list with an item that a member has found fault with. An item whose key someone has changed, such as a port, is
/// another item to an apply, which then adds its own beside it.
pub struct ListClash<'a> {
    pointer: String,
    wanted: &'a [Value],
    /// The items that the template lacks.
    pub suspects: Vec<(Obstacle, Value)>,
}

impl<'a> ListClash<'a> {
    /// `field` is in one of its items.
    pub fn at(field: &str, live: &Value, wanted: &'a Value) -> Option<Self> {
        let all = all_owned(live);
        let (Obstacle { pointer, entry }, [live, owned], wanted) =
            descend(field.rsplit_once('[')?.0, [live, &all], wanted)?;
        let suspect = |(index, item): (usize, &Value)| {
            let key = item_key(owned, item).filter(|_| items(wanted).iter().all(|own| !is_same(own, item, owned)))?;
            Some((Obstacle { pointer: child(&pointer, &index.to_string()), entry: child(&entry, key) }, item.clone()))
        };
        let suspects = Vec::from_iter(items(live).iter().enumerate().filter_map(suspect).take(MOST_SUSPECTS));
        (!suspects.is_empty()).then_some(Self { pointer, wanted: items(wanted), suspects })
    }

    /// A JSON patch, for a dry run, that gives the list the template's items and perhaps a suspect.
    pub fn trial(&self, with: Option<&Value>) -> Value {
        json!([{"op": "add", "path": self.pointer, "value": Vec::from_iter(self.wanted.iter().chain(with))}])
    }
}

/// Whether the template's item is the live one. Of the fields that identify an item, only `protocol` has a default.
fn is_same(own: &Value, live: &Value, owned: &Value) -> bool {
    let protocol = |item: &Value| item["protocol"].as_str().unwrap_or("TCP").to_owned();
    item_key(owned, own) == item_key(owned, live) && protocol(own) == protocol(live)
}

/// Follows a path, as an API server writes it, through a copy, its owned fields and its template.
fn descend<'l, 'w>(
    path: &str,
    [mut live, mut owned]: [&'l Value; 2],
    mut wanted: &'w Value,
) -> Option<(Obstacle, [&'l Value; 2], &'w Value)> {
    let (mut pointer, mut entry) = (String::new(), String::new());
    for step in Some(path).filter(|path| !path.starts_with("metadata"))?.split(['.', '[']) {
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
    Some((Obstacle { pointer, entry }, [live, owned], wanted))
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
