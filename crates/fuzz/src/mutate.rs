//! Strategies that pick one of the valid inputs and make a few edits to it. A failure shrinks to fewer edits.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};

const LONGEST: usize = 8 << 10;

/// What tends to mean something to a parser, or to lie at the edge of a number's range.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "", " ", "\t", "\n", "\r\n", "\0", "\x1b[2J", "é", "💥", "\u{a0}", "\u{feff}", "\u{202e}",
    "0", "00", "-1", "+", "999999", "2147483648", "4294967296", "18446744073709551616", "1e999", "e-40", ".", "..",
    "/", "%", "~", "~1", ":", ": ", ",", "=", "!", "@", "$", "${", "#", "\\", "\"", "'", "(", ")", "[", "]", "{", "}",
    "- ", "? ", "|", ">", "&a ", "*a", "<<: ", "!!binary ", "\n---\n", "null", "true",
];

/// Replaces `length` tokens, or bytes, with `inserted` and `repeats` copies of themselves.
#[derive(Clone, Debug)]
struct Splice {
    at: Index,
    length: usize,
    by_byte: bool,
    inserted: Vec<u8>,
    repeats: usize,
}

/// Cuts where letters, digits and anything else meet.
fn tokens(input: &[u8]) -> Vec<&[u8]> {
    let are_alike = |a: &u8, b: &u8| [u8::is_ascii_alphabetic, u8::is_ascii_digit].iter().any(|is| is(a) && is(b));
    input.chunk_by(are_alike).collect()
}

/// `donor` is valid input, from which a splice may take a few tokens.
fn splices(donor: &[u8]) -> impl Strategy<Value = Splice> + use<> {
    let donor = Vec::from_iter(tokens(donor).into_iter().map(<[u8]>::to_vec));
    let few = || select(&[0, 0, 1, 1, 1, 2, 3, 12]);
    let borrowed = (0..donor.len(), few()).prop_map(move |(at, n)| donor[at..donor.len().min(at + n)].concat());
    let inserted = prop_oneof![
        5 => select(TOKENS).prop_map(Vec::from),
        5 => borrowed,
        2 => vec(any::<u8>(), 0..2),
        1 => vec(b'0'..=b'9', 1),
    ];
    let new = prop_oneof![12 => (inserted, Just(0)), 1 => (Just(Vec::new()), select(&[2, 3, 40, 200]))];
    let length = prop_oneof![15 => few(), 1 => Just(LONGEST)];
    (any::<Index>(), length, prop::bool::weighted(0.3), new)
        .prop_map(|(at, length, by_byte, (inserted, repeats))| Splice { at, length, by_byte, inserted, repeats })
}

impl Splice {
    fn apply(&self, input: &[u8]) -> Vec<u8> {
        let mut pieces = if self.by_byte { input.chunks(1).collect() } else { tokens(input) };
        let start = self.at.index(pieces.len() + 1);
        let range = start..pieces.len().min(start + self.length);
        let repeated = pieces[range.clone()].concat().repeat(self.repeats);
        pieces.splice(range, [&self.inserted[..], &repeated]);
        pieces.concat().into_iter().take(LONGEST).collect()
    }

    fn apply_to_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.apply(text.as_bytes())).into()
    }
}

/// Mostly one edit, since each further one makes it less likely that the parser accepts the input.
fn edits<S: Strategy>(edit: S) -> impl Strategy<Value = Vec<S::Value>> {
    let edit = std::sync::Arc::new(edit);
    prop_oneof![vec(edit.clone(), 1), vec(edit, 1..=5)]
}

pub fn bytes(seeds: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    (edits(splices(&seeds.concat())), select(seeds))
        .prop_map(|(edits, seed)| edits.iter().fold(seed, |input, splice| splice.apply(&input)))
}

/// Every node of `value`, with its JSON pointer.
fn nodes(value: &Value, pointer: String) -> Vec<(String, &Value)> {
    let escaped = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    let fields = value.as_object().into_iter().flatten().flat_map(|(key, field)| nodes(field, escaped(key)));
    let items =
        value.as_array().into_iter().flatten().zip(0..).flat_map(|(item, at)| nodes(item, format!("{pointer}/{at}")));
    fields.chain(items).chain([(pointer.clone(), value)]).collect()
}

pub fn json(seeds: Vec<Value>) -> impl Strategy<Value = Value> {
    let odd = json!([null, true, 0, -1, 1.5, i32::MAX, u32::MAX, u64::MAX, "", "x", [], {}, [null], [[]], {"": {}}]);
    let borrowed = seeds.iter().flat_map(|seed| nodes(seed, String::new())).map(|(_, node)| node.clone());
    let other = prop_oneof![select(Vec::from_iter(borrowed)), select(odd.as_array().cloned().unwrap_or_default())];
    let edit = (any::<Index>(), 0..8, other, splices(json!(seeds).to_string().as_bytes()));
    (edits(edit), select(seeds)).prop_map(|(edits, mut tree)| {
        for (at, choice, other, splice) in edits {
            let pointer = at.get(&nodes(&tree, String::new())).0.clone();
            match (tree.pointer_mut(&pointer).expect("the pointer was just found"), choice) {
                (Value::String(text), 0..=3) => *text = splice.apply_to_text(text),
                (Value::Array(items), 0 | 1) if !items.is_empty() => drop(items.remove(splice.at.index(items.len()))),
                (Value::Array(items), 2) => items.extend(items.first().cloned()),
                (Value::Array(items), 3) => items.push(other),
                // Removes a field, or renames it.
                (Value::Object(fields), 0..=2) if !fields.is_empty() => {
                    let key = fields.keys().nth(splice.at.index(fields.len())).cloned().unwrap_or_default();
                    let value = fields.remove(&key).filter(|_| choice == 0);
                    fields.extend(value.map(|value| (splice.apply_to_text(&key), value)));
                }
                (Value::Object(fields), 3 | 4) => fields.extend(other.as_object().cloned().unwrap_or_default()),
                (node, _) => *node = other,
            }
        }
        tree
    })
}
