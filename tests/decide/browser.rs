//! Headless Chromium, driven over its debugging pipe with real mouse and key events.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::common::Project;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1200,900";

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
}

impl Browser {
    pub fn open(project: &Project, file: &str) -> Self {
        let as_root = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        // It reads requests from descriptor 3 and answers on 4.
        let script = format!(
            "exec chromium {FLAGS} {as_root} --user-data-dir=\"$PWD/profile\" 3<&0 4>&1 >chromium.log 2>&1"
        );
        let mut command = project.command("sh");
        let mut process = command
            .args(["-c", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, answers, session: None, sent: 0, events: Vec::new() };
        let page = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": page["targetId"], "flatten": true }),
        );
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Network.enable", json!({}));
        browser.call(
            "Page.navigate",
            json!({ "url": format!("file://{}", project.path(file).display()) }),
        );
        crate::common::wait_until("the page", || {
            browser.evaluate("location.protocol == 'file:' && document.readyState == 'complete'")
                == true
        });
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut request = json!({ "id": self.sent, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium is not installed, or has ended");
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let answer = self
            .call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].clone()
    }

    /// The text of each element that matches and can be seen.
    pub fn visible(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(
            self.evaluate(&format!("{all}.filter(e => e.checkVisibility()).map(e => e.innerText)")),
        )
        .unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        let place = self.evaluate(&format!("{element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect().toJSON()"));
        let middle = |start: &str, size: &str| {
            place[start].as_f64().unwrap() + place[size].as_f64().unwrap() / 2.0
        };
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": middle("x", "width"), "y": middle("y", "height"), "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowRight" => (39, ""),
            _ => panic!("no code for {key}"),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text }),
            );
        }
    }

    pub fn requests(&self) -> Vec<&Value> {
        let sent =
            self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        sent.map(|event| &event["params"]["request"]["url"]).collect()
    }
}

impl Drop for Browser {
    /// It ends when its pipe is closed, which `wait` does.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
