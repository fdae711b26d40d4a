//! Chromium, driven through the DevTools protocol on a pair of pipes.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

pub(super) struct Browser {
    commands: ChildStdin,
    messages: BufReader<ChildStdout>,
    session: Option<String>,
    last_id: u64,
    _process: Child,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// Opens `url` in a window of this width.
    pub(super) async fn open(url: &str, width: u32) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3, and answers on descriptor 4.
        command.args([
            "-c",
            r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null 2>&1"#,
            "sh",
        ]);
        command.args([
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--disable-background-networking",
            "--disable-component-update",
        ]);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // Chromium does not start as root with its sandbox on.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
            command.arg("--no-sandbox");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let mut browser = Self {
            commands: process.stdin.take().unwrap(),
            messages: BufReader::new(process.stdout.take().unwrap()),
            session: None,
            last_id: 0,
            _process: process,
            _profile: profile,
        };

        let tab = browser
            .call("Target.createTarget", json!({ "url": "about:blank" }))
            .await;
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        let attached = browser.call("Target.attachToTarget", attach).await;
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        browser
            .call("Emulation.setDeviceMetricsOverride", screen)
            .await;
        browser.call("Page.navigate", json!({ "url": url })).await;
        browser
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            command["sessionId"] = session.as_str().into();
        }
        let command = format!("{command}\0");
        self.commands.write_all(command.as_bytes()).await.unwrap();
        loop {
            let mut message = Vec::new();
            self.messages.read_until(0, &mut message).await.unwrap();
            assert_eq!(
                message.pop(),
                Some(0),
                "chromium must be on PATH, or named in CHROMIUM"
            );
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == self.last_id {
                return message["result"].take();
            }
        }
    }

    /// The value of a JavaScript expression; `null` if it throws.
    pub(super) async fn eval(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", params).await["result"]["value"].take()
    }

    /// Waits until `expression` is true.
    pub(super) async fn until(&mut self, expression: &str) {
        for _ in 0..600 {
            if self.eval(expression).await == true {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let page = self
            .eval("document.body.dataset.state + '\\n' + document.body.innerText")
            .await;
        panic!(
            "{expression} never held on this page:\n{}",
            page.as_str().unwrap_or_default()
        );
    }

    /// Waits until the first element that matches `selector` shows `text`.
    pub(super) async fn sees(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.until(&format!(
            "document.querySelector({selector}).innerText.includes({text})"
        ))
        .await;
    }

    /// Waits until the banner has the colour of `state`, and says `text`.
    pub(super) async fn sees_banner(&mut self, state: &str, text: &str) {
        self.sees(&format!("body[data-state={state}] header"), text)
            .await;
    }

    pub(super) async fn press_tab(&mut self) {
        for kind in ["keyDown", "keyUp"] {
            let key = json!({ "type": kind, "key": "Tab", "windowsVirtualKeyCode": 9 });
            self.call("Input.dispatchKeyEvent", key).await;
        }
    }

    /// Clicks the button, and gives `answer` to whatever the page then asks.
    pub(super) async fn click(&mut self, selector: &str, answer: &str) {
        let (selector, answer) = (json!(selector), json!(answer));
        self.until(&format!(
            "window.confirm = window.prompt = () => {answer}; document.querySelector({selector}).click(); true"
        ))
        .await;
    }
}
