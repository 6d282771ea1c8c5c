//! The responses that the proxy writes itself.

use std::error::Error;

use bytes::Bytes;
use http::{Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use serde_json::{Value, json};

pub(super) type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub(super) type Failure = Box<dyn Error + Send + Sync>;

pub(super) fn whole(body: impl Into<Bytes>) -> Body {
    Full::new(body.into()).map_err(|never| match never {}).boxed_unsync()
}

pub(super) fn refusal(code: u16, message: &str) -> Result<Response<Body>, Failure> {
    let response = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    Ok(response.body(whole(status(code, message).to_string()))?)
}

pub(super) fn injected(code: u16) -> String {
    format!("injected fault {code}")
}

pub(super) fn status(code: u16, message: &str) -> Value {
    let reason = match code {
        410 => "Expired",
        422 => "Invalid",
        500 => "InternalError",
        _ => StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or_default(),
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason.replace(' ', ""),
        "message": message,
    })
}
