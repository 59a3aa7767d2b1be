//! What jobs do with their cards, on the mock: 50 W, and 2 W for each per cent of load.

use super::mock::{Driver, cards, lab_with, wait_for};
use crate::lab::{Lab, assert_has, until};
use serde_json::Value;

fn working(driver: &Driver, percent: u32, mib: u32) -> String {
    format!(
        "#!/bin/bash\n{}\n{}\necho >began$SLURM_JOB_ID\n{}",
        driver.work_at(percent),
        driver.allocate(mib),
        wait_for("go")
    )
}

fn card(lab: &Lab, id: &str) -> Value {
    lab.job(id)["usage"]["gpus"][0].clone()
}

fn figure(card: &Value, name: &str) -> f64 {
    card[name].as_f64().unwrap_or(0.0)
}

/// Utilisation and watts over the next second that is measured.
fn rates(lab: &Lab, id: &str) -> [f64; 2] {
    let after = |earlier: Value, millis: f64| {
        until("more samples", || {
            figure(&card(lab, id), "measured_ms") > figure(&earlier, "measured_ms") + millis
        });
        card(lab, id)
    };
    // What is on its way may be from before the load was set.
    let first = after(card(lab, id), 1000.0);
    let last = after(first.clone(), 1000.0);
    let gain = |name| figure(&last, name) - figure(&first, name);
    [
        gain("busy_ms") * 100.0 / gain("measured_ms"),
        gain("energy_millijoules") / gain("measured_ms"),
    ]
}

#[track_caller]
fn assert_near(seen: [f64; 2], wanted: [f64; 2]) {
    assert!(
        seen.iter()
            .zip(wanted)
            .all(|(seen, wanted)| (seen - wanted).abs() < 2.0),
        "{seen:?} against {wanted:?}"
    );
}

#[test]
fn a_shared_card_is_divided_by_process_and_a_whole_one_is_not() {
    let (lab, driver) = lab_with(&cards(2));
    let jobs = [
        ("--gpu-mem 4G -c 1", 20, 1000),
        ("--gpu-mem 4G -c 1", 60, 3000),
        ("--gpus 1 -c 1", 35, 5000),
    ];
    let ids =
        jobs.map(|(options, percent, mib)| lab.submit(options, &working(&driver, percent, mib)));
    for id in ids.iter() {
        lab.read_when_written(&format!("began{id}"));
    }
    for (id, wanted) in ids.iter().zip([[20.0, 52.5], [60.0, 157.5], [35.0, 120.0]]) {
        assert_near(rates(&lab, id), wanted);
    }
    lab.write("go", "");
    for (id, (.., mib)) in ids.iter().zip(jobs) {
        lab.await_state(id, "COMPLETED");
        assert_eq!(card(&lab, id)["peak_memory_mib"], mib);
    }
    assert_has(
        lab.labq(&format!("sacct -nPj {} -o TRESUsageInTot", ids[2]))
            .ok(),
        "gres/gpumem=5000M,gres/gpuutil=3",
    );
}

#[test]
fn samples_outlast_the_heads_absence_and_the_workers_restart() {
    let (lab, driver) = lab_with(&cards(1));
    let script = format!(
        "#!/bin/bash\necho >began\n{}\n({}; {})\necho >ended",
        wait_for("away"),
        driver.allocate(7000),
        wait_for("go")
    );
    let id = lab.submit("--gpus 1", &script);
    lab.read_when_written("began");
    lab.kill("head");
    lab.write("away", "");
    until("a sample in the spool", || {
        lab.shell("grep -rqs --include=meter 7000 ../n1").status == 0
    });
    lab.kill("n1");
    lab.write("go", "");
    lab.read_when_written("ended");
    lab.start("head");
    lab.start("n1");
    lab.await_state(&id, "COMPLETED");
    let shown = lab.labq(&format!("show {id} --json")).json();
    assert_eq!(shown["usage"]["gpus"][0]["peak_memory_mib"], 7000);
    assert_has(
        shown["series"]["n1"].to_string(),
        "\"gpu_memory_mib\":[7000]",
    );
}

#[test]
fn an_idle_card_is_flagged_and_given_up_only_to_someone_who_waits() {
    let (lab, driver) = lab_with(&cards(1));
    lab.write(
        "../labq.toml",
        "[idle_gpus]\nflag_after = '1s'\nend_after_warning = '1s'",
    );
    lab.labq("reload").ok();
    let idler = lab.submit("--gpus 1", &working(&driver, 0, 500));
    until("a long idleness", || {
        lab.job(&idler)["gpu_idle_for"].as_u64() >= Some(3)
    });
    assert_has(lab.labq("queue").ok(), "GPU idle for");
    let waiter = lab.submit("--gpus 1", "true");
    lab.await_state(&waiter, "COMPLETED");
    let text = lab.labq(&format!("show {idler}")).ok();
    for part in [
        "CANCELLED: it has left GPU 0 of n1 idle",
        "it will be ended in 1s",
        "0% busy",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn outside_use_is_reported_and_cards_that_are_only_declared_are_unknown() {
    let (lab, driver) = lab_with(&cards(1));
    let _outsider = driver.run_outside("python", 0, 9000, 'C');
    until("outside hours", || {
        lab.labq("report --json").json()["total"]["outside_gpu_hours"].as_f64() > Some(0.0)
    });
    lab.add_worker("n2", "--cpus 1 --mem 1G --gpus t4:1");
    let id = lab.submit("--gpus t4:1", "sleep 0.3");
    lab.await_state(&id, "COMPLETED");
    let row = lab.labq("report --by gpu-type --json").json()["rows"][0].take();
    assert_eq!(
        (&row["key"], &row["gpu_hours_used"], &row["gpu_kwh"]),
        (&"t4".into(), &Value::Null, &Value::Null)
    );
    assert_has(
        lab.labq(&format!("seff {id}")).ok(),
        "GPU Efficiency: unknown",
    );
}
