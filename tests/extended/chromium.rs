//! Headless Chromium, which `.ci/chromium.sh` installs, driven through its debugging pipe with real keys and clicks.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::replay::Folder;

/// Gives a test's scripts a short way to ask.
const PRELUDE: &str = r#"
window.all = (selector) => [...document.querySelectorAll(selector)];
window.texts = (selector) => all(selector).map((node) => node.textContent);
window.cardOf = (title) => all("h3").find((heading) => heading.textContent === title).closest(".card");
window.isInView = (row) => {
    const [inner, outer] = [row, row.closest(".scroll")].map((node) => node.getBoundingClientRect());
    return inner.top >= outer.top && inner.bottom <= outer.bottom + 1;
};
window.until = async (holds) => { while (!holds()) await new Promise(requestAnimationFrame); };
"#;

/// An open page. Any exception in it fails the test.
pub struct Page {
    browser: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
}

impl Page {
    /// Opens what `replay ARGUMENTS --html` writes, in a window of 1280 by 800.
    pub fn open(folder: &Folder, arguments: &str) -> Self {
        folder.stdout(&format!("{arguments} --html page.html"));
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        // Chromium reads commands from descriptor 3 and answers on 4. The time limit ends a test that waits in vain.
        let mut browser = Command::new("sh")
            .args(["-c", r#"exec timeout 120 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--no-first-run",
                "--user-data-dir=profile",
            ])
            .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"])
            .args(is_root.then_some("--no-sandbox"))
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(browser.stdout.take().unwrap());
        let mut page = Self { browser, answers, session: None, calls: 0 };
        let target = page.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        page.session =
            Some(page.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        page.call("Runtime.enable", json!({}));
        page.call("Page.enable", json!({}));
        page.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        page.resize(1280);
        page.send("Page.navigate", json!({"url": format!("file://{}/page.html", folder.path().display())}));
        while page.receive()["method"] != "Page.loadEventFired" {}
        page.ask(PRELUDE);
        assert_eq!(page.ask(r#"performance.getEntriesByType("resource").length"#), 0);
        page
    }

    /// The value of the last statement of `script`, awaited if it is a promise.
    #[track_caller]
    pub fn ask(&mut self, script: &str) -> Value {
        let expression = format!("{{ {script} }}");
        let mut answer = self
            .call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true, "awaitPromise": true}));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    pub fn resize(&mut self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self.ask("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// Presses and releases a key, given by its name and its virtual key code.
    pub fn press(&mut self, key: &str, code: u32) {
        for kind in ["rawKeyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key, "windowsVirtualKeyCode": code}));
        }
    }

    /// Clicks the middle of the element that `script` gives.
    pub fn click(&mut self, script: &str) {
        let middle = self.ask(&format!(
            "const node = {script}; node.scrollIntoView({{ block: 'nearest' }});
             const box = node.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2]"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters);
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    fn send(&mut self, method: &str, parameters: Value) {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        // If the browser has gone, the wait for its answer says so.
        let _ = self.browser.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes());
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "chromium has ended or is not on the path: run .ci/chromium.sh");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_ne!(message["method"], "Runtime.exceptionThrown", "{message}");
        message
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.session = None;
        self.send("Browser.close", json!({}));
        let _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        let _ = self.browser.wait();
    }
}
