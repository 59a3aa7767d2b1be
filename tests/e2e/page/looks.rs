//! Every view, empty and busy, light and dark, wide and narrow. The screenshots stay in target/tmp/screenshots.

use super::{browser::Browser, logged_in};
use crate::{
    gpus::mock::{Driver, cards, head, wait_for},
    lab::{Lab, until},
};

/// Each view is a name, a path, and an element that shows that it has loaded.
fn look_at(browser: &mut Browser, lab: &Lab, views: &[(&str, &str, &str)]) {
    for (name, path, sign) in views {
        browser.open(&format!("{}{path}", lab.http()));
        browser.await_text(sign, "");
        for (width, scheme) in [("1280", "light"), ("360", "dark")] {
            browser.ask("resize", &[width]);
            browser.prefer(scheme);
            let fits = "document.documentElement.scrollWidth <= innerWidth";
            until(&format!("{name} fits in {width} pixels"), || {
                browser.evaluate(fits) == true
            });
            let red =
                browser.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)");
            assert_eq!(red.as_u64().unwrap() > 128, scheme == "light");
            browser.ask(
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
    look_at(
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
        ("account", "/account", "#tokens"),
    ];
    look_at(&mut browser, &lab, &empty);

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
    look_at(&mut browser, &lab, &busy);
}
