//! Headless Chromium, driven through ChromeDriver.

use std::{env, path::PathBuf, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use muster_sandbox::{Port, Process};
use serde_json::{Value, json};

use crate::{
    executor::{block_on, must},
    scope::scratch_file,
    wait::eventually,
};

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1440,1000",
];

pub struct Browser {
    session: String,
    _driver: (Process, Port),
}

/// One plain HTTP exchange, with these further headers. `None` if there was no answer.
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Option<(u16, String)> {
    let request = Request::builder().method(must(method.parse::<Method>())).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let request = must(request.body(Full::new(Bytes::from(body.to_owned()))));
    block_on(async {
        let response = Client::builder(TokioExecutor::new()).build_http().request(request).await.ok()?;
        let status = response.status().as_u16();
        Some((status, String::from_utf8_lossy(&response.collect().await.ok()?.to_bytes()).into_owned()))
    })
}

fn find(program: &str) -> PathBuf {
    let found =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|dir| dir.join(program)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{program} is not on PATH; on Debian, install chromium and chromium-driver"))
}

#[track_caller]
fn call(method: &str, url: &str, body: &Value) -> Value {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let (status, reply) = http(method, url, &[], &body).expect("ChromeDriver answers");
    assert_eq!(status, 200, "{reply}");
    must(serde_json::from_str::<Value>(&reply))["value"].take()
}

impl Browser {
    pub fn start() -> Self {
        let port = must(Port::reserve());
        let mut command = Command::new(find("chromedriver"));
        command.arg(format!("--port={}", port.address().port()));
        let driver = must(Process::spawn("chromedriver", &mut command, &scratch_file("log")));
        let root = format!("http://{}", port.address());
        eventually(|| http("GET", &format!("{root}/status"), &[], ""), Option::is_some);
        // Chromium will not start as root with its own sandbox on.
        let is_root = std::fs::metadata("/proc/self").is_ok_and(|own| std::os::unix::fs::MetadataExt::uid(&own) == 0);
        let flags: Vec<_> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let options = json!({"goog:chromeOptions": {"binary": find("chromium"), "args": flags}});
        let session = call("POST", &format!("{root}/session"), &json!({"capabilities": {"alwaysMatch": options}}));
        Self {
            session: format!("{root}/session/{}", session["sessionId"].as_str().unwrap_or_default()),
            _driver: (driver, port),
        }
    }

    pub fn open(&self, url: &str) {
        call("POST", &format!("{}/url", self.session), &json!({"url": url}));
    }

    /// Opens a new tab, and goes on in that.
    pub fn new_tab(&self) {
        let tab = call("POST", &format!("{}/window/new", self.session), &json!({"type": "tab"}));
        call("POST", &format!("{}/window", self.session), &json!({"handle": tab["handle"]}));
    }

    /// Makes the page this wide, as on a phone. A window cannot be made so narrow.
    pub fn set_width(&self, pixels: u32) {
        let params = json!({"width": pixels, "height": 844, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params});
        call("POST", &format!("{}/goog/cdp/execute", self.session), &command);
    }

    pub fn reload(&self) {
        call("POST", &format!("{}/refresh", self.session), &json!({}));
    }

    /// The cookies of the present page, with those that its scripts cannot read.
    pub fn cookies(&self) -> Value {
        call("GET", &format!("{}/cookie", self.session), &Value::Null)
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn read(&self, expression: &str) -> Value {
        call(
            "POST",
            &format!("{}/execute/sync", self.session),
            &json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// Waits until the elements that match hold these words.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, words: &str) {
        let expression =
            format!("[...document.querySelectorAll({})].map(it => it.textContent).join('\\n')", json!(selector));
        eventually(|| self.read(&expression), |text| text.as_str().is_some_and(|text| text.contains(words)));
    }

    /// Presses each key in turn. A line break is Enter.
    pub fn press(&self, keys: &str) {
        let keys = keys.chars().map(|key| if key == '\n' { '\u{e007}' } else { key });
        let actions: Vec<_> =
            keys.flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key}))).collect();
        call(
            "POST",
            &format!("{}/actions", self.session),
            &json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// Saves a picture in the folder `MUSTER_SCREENSHOTS`, if that is set.
    pub fn screenshot(&self, name: &str) {
        if let Some(folder) = env::var_os("MUSTER_SCREENSHOTS") {
            let picture = call("GET", &format!("{}/screenshot", self.session), &Value::Null);
            must(std::fs::write(
                PathBuf::from(folder).join(name),
                must(STANDARD.decode(picture.as_str().unwrap_or_default())),
            ));
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        http("DELETE", &self.session, &[], "");
    }
}
