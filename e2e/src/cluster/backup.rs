//! Takes a cluster's etcd back in time, as a restore with `--bump-revision` does: every UID is kept, and versions go on.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::Cluster;
use crate::executor::must;

/// Each key with its value, both in base64.
pub struct Backup(BTreeMap<String, Value>);

impl Cluster {
    /// Without the keys that expire, such as Events.
    pub fn back_up(&self) -> Backup {
        let start = self.lease.sandboxed().storage().1;
        let [key, end] =
            [start.clone(), format!("{}0", start.trim_end_matches('/'))].map(|it| BASE64_STANDARD.encode(it));
        let reply = self.ask_etcd("range", &json!({"key": key, "range_end": end}));
        let lasting = reply["kvs"].as_array().into_iter().flatten().filter(|it| it["lease"].is_null());
        Backup(lasting.map(|it| (it["key"].as_str().unwrap_or_default().into(), it["value"].clone())).collect())
    }

    /// The cluster is down meanwhile.
    pub fn restore(&self, Backup(then): &Backup) {
        self.stop();
        let Backup(now) = self.back_up();
        for key in now.keys().filter(|key| !then.contains_key(*key)) {
            self.ask_etcd("deleterange", &json!({"key": key}));
        }
        for (key, value) in then.iter().filter(|(key, value)| now.get(*key) != Some(value)) {
            self.ask_etcd("put", &json!({"key": key, "value": value}));
        }
        self.start();
    }

    fn ask_etcd(&self, method: &str, request: &Value) -> Value {
        let (request, mut reply) = (request.to_string(), String::new());
        let mut etcd = must(UnixStream::connect(self.lease.sandboxed().storage().0));
        must(write!(etcd, "POST /v3/kv/{method} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{request}", request.len()));
        must(etcd.read_to_string(&mut reply));
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        assert!(head.starts_with("HTTP/1.0 200"), "{reply}");
        must(serde_json::from_str(body))
    }
}
