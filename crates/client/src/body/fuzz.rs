//! Fuzz tests of what a server sends: the lines of a watch, compressed replies and refusals.

use std::io::Write;

use http::StatusCode;

use super::*;
use crate::ApiStatus;

#[test]
fn a_watch_splits_into_its_lines_however_it_is_cut() {
    const LIMIT: usize = 200;
    let watch =
        "{\"metadata\":{\"name\":\"a\",\"namespace\":\"b\",\"resourceVersion\":\"7\"}}\n\n \n{\"metadata\":{}}\r\n{\"m";
    muster_fuzz::bytes(&[watch], |stream| {
        let (mut splitter, mut lines) = (Splitter::new(LIMIT), Vec::new());
        let outcome = stream.chunks(1 + stream.len() % 23).try_for_each(|chunk| {
            splitter.chunk = Bytes::copy_from_slice(chunk);
            while let Some(line) = splitter.line()? {
                lines.push(line);
            }
            assert!(splitter.partial.len() <= LIMIT);
            Ok::<_, RequestError>(())
        });
        let mut expected: Vec<_> = stream.split(|byte| *byte == b'\n').collect();
        let too_long = expected.iter().position(|line| line.len() > LIMIT);
        expected.truncate(too_long.unwrap_or(expected.len() - 1));
        expected.retain(|line| !line.trim_ascii().is_empty());
        assert_eq!((outcome.is_err(), Vec::from_iter(lines.iter().map(|it| &it[..]))), (too_long.is_some(), expected));
        outcome.is_ok()
    });
}

#[test]
fn gzip_expands_to_no_more_than_its_limit() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all("{\"items\":[]}".repeat(50).as_bytes()).unwrap();
    muster_fuzz::bytes(&[encoder.finish().unwrap()], |body| {
        inflate(body, 600, &Default::default()).inspect(|whole| assert!(whole.len() <= 600)).is_ok()
    });
}

#[test]
fn a_refusal_is_one_short_line_without_the_token() {
    const TOKEN: &str = "abcdefghijklmnopqrstuvwxyz";
    let causes = serde_json::json!([{"reason": "FieldValueInvalid", "message": "no", "field": "spec"}]);
    let status = serde_json::json!({"kind": "Status", "code": 422, "reason": "Invalid", "message": format!("not {TOKEN}"),
        "details": {"name": "web", "kind": "pods", "retryAfterSeconds": 1, "causes": causes}});
    muster_fuzz::json(&[status], |body| {
        let status = ApiStatus::from_reply(StatusCode::FORBIDDEN, None, body.to_string().as_bytes(), Some(TOKEN));
        let words = status.to_string();
        assert!(words.len() < 1200 && !words.contains(char::is_control) && !words.contains(TOKEN), "{words}");
        assert_eq!(status.code, 403);
        status.message != "Forbidden"
    });
}
