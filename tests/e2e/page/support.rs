//! What the tests of the page share: logging in, selectors and sample input.

use super::browser::Browser;
use crate::lab::Lab;

/// Text that would run a script if the page ever treated it as HTML.
pub const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// The selector of a job's row in the table with the id `section`.
pub fn row(section: &str, label: &str) -> String {
    format!("#{section} tr[data-job='{label}']")
}

pub fn logged_in(lab: &Lab) -> Browser {
    let mut browser = Browser::at(&lab.labq("web").ok());
    browser.await_text("#connection", "Live");
    browser
}

pub fn logged_in_at(lab: &Lab, path: &str) -> Browser {
    let mut browser = logged_in(lab);
    browser.open(&format!("{}{path}", lab.http()));
    browser
}
