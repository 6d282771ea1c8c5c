mod karmada;
mod kubefed;

use muster_plan::yaml;
use serde_json::Value;

use crate::{System, Translation};

/// One object on each line, in flow style.
fn objects(lines: &str) -> Vec<Value> {
    lines.lines().flat_map(|line| yaml::documents(line.trim()).unwrap()).map(|it| it.value).collect()
}

fn value(text: &str) -> Value {
    objects(text).remove(0)
}

/// It also checks that the order of the objects does not matter.
fn translate(system: System, lines: &str) -> Translation {
    let [one, other] =
        [objects(lines), objects(lines).into_iter().rev().collect()].map(|it| system.translate(it, None).unwrap());
    assert_eq!(format!("{one:?}"), format!("{other:?}"));
    one
}

fn find<'a>(translation: &'a Translation, kind: &str, name: &str) -> &'a Value {
    let mut all = translation.printed().map(|it| &it.manifest);
    all.find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap_or(&Value::Null)
}

/// Each as its object and field.
fn untranslated(translation: &Translation) -> Vec<String> {
    translation.untranslated.iter().map(|it| format!("{} {}", it.object, it.field).trim().to_owned()).collect()
}
