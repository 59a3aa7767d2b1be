//! A page in headless Chromium, through tests/browser/driver.js.

use crate::lab::{eventually, until};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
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
        let answers = BufReader::new(driver.stdout.take().unwrap());
        let mut browser = Browser { driver, answers };
        browser.open(url);
        browser
    }

    /// `action` is one of the driver's.
    #[track_caller]
    pub fn ask(&mut self, action: &str, arguments: &[&str]) -> Value {
        let mut answer = String::new();
        _ = writeln!(
            self.driver.stdin.as_mut().unwrap(),
            "{}",
            json!([action, arguments])
        );
        self.answers.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer)
            .expect("the driver answers; it needs `npm ci --prefix tests/browser`")
    }

    pub fn open(&mut self, url: &str) {
        self.ask("open", &[url.trim()]);
    }

    /// `light` or `dark`.
    pub fn prefer(&mut self, color_scheme: &str) {
        self.ask("prefer", &[color_scheme]);
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.ask("evaluate", &[expression])
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.ask("click", &[selector]);
    }

    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.ask("fill", &[selector, text]);
    }

    /// Waits until the elements that the selector matches have exactly these texts.
    #[track_caller]
    pub fn await_texts(&mut self, selector: &str, texts: &[&str]) {
        until(&format!("{selector} shows {texts:?}"), || {
            self.texts(selector) == texts
        });
    }

    /// Chromium logs each request that fails. `expected` are parts of those that the test brought about.
    #[track_caller]
    pub fn assert_no_errors_but(&mut self, expected: &[&str]) {
        let mut complaints = self.complaints();
        complaints.retain(|complaint| !expected.iter().any(|part| complaint.contains(part)));
        assert_eq!(complaints, [""; 0]);
    }

    /// What a reader sees in each element that the CSS selector matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.ask("texts", &[selector])).unwrap()
    }

    /// Waits until such an element has `part` in its text, and returns the text.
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
    fn complaints(&mut self) -> Vec<String> {
        serde_json::from_value(self.ask("complaints", &[])).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the driver's input, upon which it closes Chromium.
        _ = self.driver.wait();
    }
}
