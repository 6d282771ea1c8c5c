use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

fn values(text: &str) -> Vec<Value> {
    documents(text).unwrap().into_iter().map(|document| document.value).collect()
}

/// The one document of a text, for the tests of other modules.
pub fn object(text: &str) -> Value {
    values(text).remove(0)
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let read =
        values("[yes, Off, y, yEs, 'no', ~, 0644, 0o17, -0x1F, 089, 1_000, 2.0, 1e3, .5, 1.10, !!str 1, !!int '7']");
    assert_eq!(
        read,
        [json!([true, false, true, "yEs", "no", null, 420, 15, -31, 89, 1000, 2, 1000, 0.5, 1.1, "1", 7])]
    );
    for text in ["1:30", "2024-01-02", "1e999", "1.2.3", "0x", "+inf", "-nan", "0x+1", "500m", "=", "."] {
        assert_eq!(values(&format!("a: {text}")), [json!({"a": text})]);
    }
    assert_eq!(values("{on: 1, 80: 2, 010: 3, '<<': 4}"), [json!({"true": 1, "80": 2, "8": 3, "<<": 4})]);
}

#[test]
fn the_later_key_wins_and_the_earlier_merge_source() {
    let read = &values("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: 3, r: 4}")[0];
    assert_eq!(read["c"], json!({"p": 1, "q": 1, "r": 4}));
}

#[test]
fn empty_documents_comments_boms_and_crlf_leave_no_trace() {
    let read =
        documents("\u{feff}# top\r\n---\r\n---\r\na: |\r\n  x\r\n  z\r\n--- # next\r\nnull\r\n---\r\nb: 1").unwrap();
    let expected = [(4, json!({"a": "x\nz\n"})), (10, json!({"b": 1}))].map(|(line, value)| Document { line, value });
    assert_eq!(read, expected);
}

#[test]
fn a_comment_may_stand_anywhere() {
    let clean = "a: &a 1\nb:\n  - c: *a\n  - [\n    d,\n    {e: f},\n  ]\ng:\n  h: i\n";
    for comment in [" # note\n".to_owned(), "\n# note\n".to_owned(), "\n  # note".repeat(200) + "\n"] {
        assert_eq!(values(&clean.replace('\n', &comment)), values(clean));
    }
}

#[test]
fn a_fault_has_its_place_and_cause_and_quotes_nothing() {
    for (text, line, words) in [
        ("b: 'hunter2\n", 3, "not valid YAML"),
        ("b: *hunter2\n", 3, "no anchor"),
        ("b: &x [*x]\n", 3, "its own anchor"),
        ("b: !!int hunter2\n", 3, "its tag"),
        ("b: .inf\n", 3, "infinite"),
        ("b: {{ .Values.hunter2 }}\n", 3, "helm template"),
        ("b: {<<: hunter2}\n", 3, "`<<`"),
        ("kind: Secret\nmetadata: {}\nkind: Secret\n", 5, "`---`"),
        ("b: 1\n```\n", 4, "Markdown"),
    ] {
        let fault = documents(&format!("a: 1\n---\n{text}")).unwrap_err();
        assert_eq!((fault.document, fault.line), (2, line), "{text}: {fault}");
        assert!(fault.problem.contains(words) && !fault.problem.contains("hunter2"), "{text}: {fault}");
    }
}

#[test]
fn nesting_and_aliases_are_limited() {
    let nested = |levels, inner| format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels));
    assert_eq!(depth(&values(&nested(MAX_DEPTH, ""))[0]), MAX_DEPTH);
    let through_alias = format!("a: &a {}\nb: {}", nested(60, ""), nested(60, "*a"));
    for text in [nested(MAX_DEPTH + 1, ""), nested(100_000, ""), through_alias] {
        assert_eq!(documents(&text).unwrap_err().problem, TOO_DEEP);
    }
    let doubling: String = (0..40).map(|n| format!("a{0}: &a{0} [*a{n}, *a{n}]\n", n + 1)).collect();
    let text = format!("a0: &a0 {}\n{doubling}", "x".repeat(10_000));
    assert!(documents(&text).unwrap_err().problem.contains("64 MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn json_reads_as_itself(texts in prop::collection::vec("[ -~é\n\t]{0,12}", 0..4), whole: i64) {
        let value = json!({"texts": texts, "whole": [whole, null, true]});
        prop_assert_eq!(values(&format!("{value:#}")), [value]);
    }

    #[test]
    fn any_text_is_read_or_has_a_fault_within_it(text in "[-a1:?&*!|>'\"#%\\[\\]{},<. \t\né]{0,40}") {
        if let Err(fault) = documents(&text) {
            prop_assert!((1..=text.lines().count() + 1).contains(&fault.line), "{fault}");
        }
    }
}
