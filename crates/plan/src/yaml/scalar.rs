//! What a scalar means to kubectl.

use base64::{Engine, engine::general_purpose::STANDARD};
use granit_parser::Tag;
use serde_json::Value;

pub fn resolve(text: &str, plain: bool, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let Some(tag) = tag else { return if plain { unquoted(text) } else { Ok(text.into()) } };
    let fits = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int" | "float") => Value::is_number,
        Some("binary") => {
            let bytes = STANDARD.decode(text.replace(['\n', '\r'], "")).ok();
            let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            return decoded.map(Value::from).ok_or("this !!binary value is not text in base64; remove the tag");
        }
        _ => return Ok(text.into()),
    };
    Some(unquoted(text)?).filter(fits).ok_or("this value does not fit its tag")
}

fn unquoted(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => return Err("Kubernetes has no infinite numbers, or NaN; quote this if it is text"),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or_else(|| text.into())
        }
        _ if text.starts_with('.') => float(text).unwrap_or_else(|| text.into()),
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let mut bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let (digits, radix) = bases.find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))?;
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { 0_i64.checked_sub_unsigned(size).map(Value::from) } else { Some(size.into()) }
}

fn float(text: &str) -> Option<Value> {
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(number)
}

/// A number as kubectl sends it: `2.0` becomes `2`, which a field for whole numbers takes.
pub fn number(float: f64) -> Value {
    if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { (float as i64).into() } else { float.into() }
}

pub fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(key) => Ok(key),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Null => Err("this key is empty or null; quote it"),
        Value::Array(_) | Value::Object(_) => Err("a key must be text; quote a value that starts with `{` or `[`"),
    }
}
