//! Tests that every view fits its window and follows the colour scheme, in an empty and a busy lab.
//! The screenshots stay in target/tmp/screenshots.

use super::{browser::Browser, support::logged_in};
use crate::{
    gpus::mock::{Driver, cards, head, wait_for},
    lab::{Lab, until},
};

/// Each view is a name, a path, and an element that shows that it has loaded.
fn check_views(browser: &mut Browser, lab: &Lab, views: &[(&str, &str, &str)]) {
    for (name, path, loaded_selector) in views {
        browser.open(&format!("{}{path}", lab.http()));
        browser.await_text(loaded_selector, "");
        for (width, scheme) in [("1280", "light"), ("360", "dark")] {
            browser.send("resize", &[width]);
            browser.set_color_scheme(scheme);
            let fits = "document.documentElement.scrollWidth <= innerWidth";
            until(&format!("{name} fits in {width} pixels"), || {
                browser.evaluate(fits) == true
            });
            let red =
                browser.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)");
            assert_eq!(red.as_u64().unwrap() > 128, scheme == "light");
            browser.send(
                "screenshot",
                &[&format!(
                    "{}/screenshots/{name}-{width}.png",
                    env!("CARGO_TARGET_TMPDIR")
                )],
            );
        }
    }
    browser.assert_no_errors_but(&[]);
}

#[test]
#[ignore = "needs a browser"]
fn every_view_fits_a_phone_and_follows_the_colour_scheme() {
    let lab = head();
    check_views(
        &mut Browser::at(&lab.http()),
        &lab,
        &[("login", "/", "#login")],
    );
    let mut browser = logged_in(&lab);
    let empty = [
        ("empty-queue", "/", "#queue .empty"),
        ("empty-history", "/history", ".empty"),
        ("empty-usage", "/usage", ".empty"),
        ("submit", "/submit", "#forecast"),
        ("notebook", "/notebook", "#forecast"),
        ("account", "/account", "#tokens"),
    ];
    check_views(&mut browser, &lab, &empty);

    let driver = Driver::install(&lab, "n1", &cards(8));
    driver.start_worker(&lab, "n1", "--cpus 16 --mem 64G");
    lab.add_worker("a-box-with-a-rather-long-name", "--cpus 4 --mem 8G");
    let long = "resnet50_imagenet_lr0.001_batch256_seed42_with_augmentation_and_more";
    let work = format!(
        "#!/bin/bash\n{}\necho {long} {long}\n{}",
        driver.allocate(20_000),
        wait_for("go")
    );
    lab.submit(
        &format!("--gpus 2 --time 4h -J {long} --comment {long}"),
        &work,
    );
    lab.submit("--gpus 8 --time 1h", "true");
    lab.await_state(
        &lab.submit(
            "--time 1 --array 1-3",
            "echo bad seed; exit $((LABQ_ARRAY_INDEX % 2))",
        ),
        "FAILED",
    );
    let busy = [
        ("queue", "/", "#finished"),
        ("running", "/jobs/1", ".plot"),
        ("waiting", "/jobs/2", "#why"),
        ("array", "/jobs/3", "#failures"),
        ("history", "/history", "table"),
        ("usage", "/usage", "#people"),
    ];
    check_views(&mut browser, &lab, &busy);
}
