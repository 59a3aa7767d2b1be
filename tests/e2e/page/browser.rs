//! A page in headless Chromium, for a test to read and click. `tests/browser/driver.js` runs the
//! browser, and takes one action on each line of its input.

use crate::lab::{eventually, until};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

pub struct Browser {
    driver: Child,
    responses: BufReader<ChildStdout>,
}

impl Browser {
    /// Starts a new browser, with no cookies, at this URL.
    pub fn at(url: &str) -> Browser {
        let mut node = Command::new("node");
        node.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/browser/driver.js"
        ));
        let mut driver = node
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("node is on PATH");
        let responses = BufReader::new(driver.stdout.take().unwrap());
        let mut browser = Browser { driver, responses };
        browser.open(url);
        browser
    }

    /// Runs one of the `actions` in driver.js, and returns its result.
    #[track_caller]
    pub fn send(&mut self, action: &str, arguments: &[&str]) -> Value {
        let mut response = String::new();
        _ = writeln!(
            self.driver.stdin.as_mut().unwrap(),
            "{}",
            json!([action, arguments])
        );
        self.responses.read_line(&mut response).unwrap();
        serde_json::from_str(&response)
            .expect("the driver answers; it needs `npm ci --prefix tests/browser`")
    }

    pub fn open(&mut self, url: &str) {
        self.send("open", &[url.trim()]);
    }

    /// `light` or `dark`.
    pub fn set_color_scheme(&mut self, color_scheme: &str) {
        self.send("setColorScheme", &[color_scheme]);
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.send("evaluate", &[expression])
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.send("click", &[selector]);
    }

    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.send("fill", &[selector, text]);
    }

    /// Waits until the elements that the selector matches have exactly these texts.
    #[track_caller]
    pub fn await_texts(&mut self, selector: &str, texts: &[&str]) {
        until(&format!("{selector} shows {texts:?}"), || {
            self.texts(selector) == texts
        });
    }

    /// Asserts that each error since the last call contains one of `expected`. Chromium logs every
    /// failed request as an error, including those that a test causes on purpose.
    #[track_caller]
    pub fn assert_no_errors_but(&mut self, expected: &[&str]) {
        let mut errors = self.errors();
        errors.retain(|error| !expected.iter().any(|part| error.contains(part)));
        assert_eq!(errors, [""; 0]);
    }

    /// The visible text of each element that the CSS selector matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.send("texts", &[selector])).unwrap()
    }

    /// Waits until a matching element has `part` in its text, and returns the text.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, part: &str) -> String {
        let what = format!("{selector} shows {part:?}");
        eventually(&what, || {
            self.texts(selector)
                .into_iter()
                .find(|text| text.contains(part))
        })
    }

    /// Console errors, uncaught exceptions and dialogs since the last call.
    fn errors(&mut self) -> Vec<String> {
        serde_json::from_value(self.send("errors", &[])).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the driver's input, upon which it closes Chromium.
        _ = self.driver.wait();
    }
}
