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
        for (width, scheme) in [("1280", "light"), ("1920", "dark"), ("360", "dark")] {
            browser.send("resize", &[width]);
            browser.set_color_scheme(scheme);
            let fits = "document.documentElement.scrollWidth <= innerWidth \
 && [...document.querySelectorAll('table')].every((table) => (table.closest('.sweep') ?? table).getBoundingClientRect().right <= innerWidth)";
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

/// Its screenshot `lab.png` is the README's picture.
#[test]
#[ignore = "needs a browser"]
fn a_busy_lab_fits_a_wall_screen() {
    let lab = Lab::with_head("public_queue = true\n[clusters.campus]\nssh = \"ssh://127.0.0.1:1\"");
    for (node, count, mib) in [("gpu1", 4, 21_000), ("gpu2", 4, 12_000), ("gpu3", 2, 4000)] {
        let driver = Driver::install(&lab, node, &cards(count));
        driver.start_worker(&lab, node, "--cpus 32 --mem 256G");
        let (allocate, load, end) = (driver.allocate(mib), driver.work_at(85), wait_for("go"));
        let work = format!(
            "#!/bin/bash\nfor LABQ_GPU_UUIDS in ${{LABQ_GPU_UUIDS//,/ }}; do {allocate}; done\n{load}\n{end}"
        );
        let options = match node {
            "gpu1" => "-J pretrain --gpus 4 --time 12h",
            "gpu2" => "-J lr-sweep --gpus 1 --time 2h --array 1-12%3",
            _ => "-J debug --gpu-mem 6G --time 1h",
        };
        lab.await_state(
            &lab.submit(&format!("-w {node} {options}"), &work),
            "RUNNING",
        );
    }
    lab.submit("-J finetune --gpus 4 --time 6h --overflow campus", "true");
    lab.submit("-J evaluate --gpus 1 --time 30 -d afterok:1", "true");
    let shot = |name| format!("{}/screenshots/{name}.png", env!("CARGO_TARGET_TMPDIR"));
    let mut own = logged_in(&lab);
    own.await_text("#waiting", "evaluate");
    own.await_text(".box:last-child .tile", "85% busy");
    own.send("screenshot", &[&shot("lab")]);
    drop(own);

    for _ in 0..30 {
        lab.submit("-J ablation --gpus 4 --time 1h", "true");
    }
    lab.submit("-J large -M campus --gpus 16", "true");
    let mut wall = Browser::at(&lab.http());
    wall.await_text("#waiting", "The first 8 of 33");
    for [width, height] in [["1280", "720"], ["1920", "1080"]] {
        wall.send("resize", &[width, height]);
        until("the queue fits", || {
            wall.evaluate("document.documentElement.scrollHeight <= innerHeight") == true
        });
    }
    wall.set_color_scheme("dark");
    wall.send("screenshot", &[&shot("wall")]);
}
