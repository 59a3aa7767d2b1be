//! Sweeps with `--grid` and `--each`.

use crate::lab::{Lab, Ran, assert_has};
use serde_json::{Value, json};

fn column(job: &Value, name: &str) -> Vec<Value> {
    job["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task[name].clone())
        .collect()
}

#[test]
fn a_grid_is_one_array_whose_tasks_are_listed_with_their_parameters() {
    let lab = Lab::new();
    let grid = "--grid lr=1e-3,-3e-4 --grid seed=1,2,3";
    let submitted = lab.labq(&format!(
        "submit -W {grid} -o logs/{{lr}}-{{seed}}.out -- echo =loss {{lr}} s{{seed}}"
    ));
    assert_has(submitted.ok(), "Submitted job 1 (6 tasks)");
    assert_eq!(lab.read("logs/-3e-4-2.out"), "=loss -3e-4 s2\n");
    let job = lab.job("1");
    assert_eq!(
        column(&job, "parameters")[4],
        json!({ "lr": "-3e-4", "seed": "2" })
    );
    assert_eq!(column(&job, "last_line")[0], "=loss 1e-3 s1");
    assert_has(lab.labq("show 1").ok(), "1_4   -3e-4  2     COMPLETED");
    let csv = lab.labq("show --csv 1_4").ok();
    assert!(
        csv.starts_with("task,lr,seed,state,elapsed,exit_code,last_line\n1_4,-3e-4,2,COMPLETED,"),
        "{csv}"
    );
    assert!(csv.ends_with(",0,'=loss -3e-4 s2\n"), "{csv}");

    lab.labq("resubmit -W 1").ok();
    assert_eq!(
        lab.read("logs/-3e-4-2.out").lines().count(),
        1,
        "a file of one task is emptied"
    );
    lab.labq(&format!("submit -W {grid} -o {{lr}}.out -- echo {{seed}}"))
        .ok();
    assert_eq!(
        lab.read("1e-3.out").lines().count(),
        3,
        "a file of three tasks is not"
    );
}

#[test]
fn a_value_stays_one_argument_and_one_file_name() {
    let lab = Lab::new();
    let value = "a b; $(touch ran) '%j' ../x";
    lab.write("params.csv", format!("\u{feff}text;n\r\n\"{value}\";1\r\n"));
    lab.write(
        "job.sh",
        "#LABQ --each params.csv\nprintf '[%s]' \"$@\" \"$LABQ_PARAM_text\"",
    );
    lab.labq("submit -W -o {text}.out job.sh {text} {{n}} ${n}")
        .ok();
    assert_eq!(
        lab.read("a b; _(touch ran) '%j' .._x.out"),
        format!("[{value}][{{n}}][${{n}}][{value}]")
    );
    lab.labq("submit -W --each params.csv -- echo {text}").ok();
    assert_eq!(lab.labq("logs last").ok(), format!("{value}\n"));
    assert!(!lab.path("ran").exists());

    for (line, why) in [
        ("--wrap 'true\necho {n}'", "$LABQ_PARAM_n"),
        ("-- bash -c 'echo {n}'", "$LABQ_PARAM_n"),
        ("-- echo {txet}", "did you mean {text}"),
        ("-J run{n} -- true", "replaced only in arguments"),
        ("--array 1-3 -- true", "--throttle"),
        ("--grid n=2 -- true", "given twice"),
    ] {
        lab.labq(&format!("submit --each params.csv {line}"))
            .fails(2, why);
    }
}

#[test]
fn a_million_combinations_are_one_row_and_their_table_has_pages() {
    let lab = Lab::new();
    let values = Vec::from_iter((0..100).map(|number| number.to_string())).join(",");
    lab.submit(
        &format!("--hold --grid a={values} --grid b={values} --grid c={values}"),
        "true",
    );
    assert_eq!(lab.get("tasks")["jobs"].as_array().unwrap().len(), 1);
    lab.labq("cancel 1_123457").ok();
    let page = lab.get("jobs/1/tasks?after=123455&limit=3");
    assert_eq!(column(&page, "state"), ["PENDING", "CANCELLED", "PENDING"]);
    assert_eq!(
        page["tasks"][0]["parameters"],
        json!({ "a": "12", "b": "34", "c": "56" })
    );
    assert_eq!(page["next"], 123_458);
    lab.labq(&format!(
        "submit --grid a={values} --grid b={values} --grid c={values} --grid d=1,2 -- true"
    ))
    .fails(2, "over 1000001 tasks");
}

#[test]
fn a_sweep_is_sent_over_http_and_its_values_are_private() {
    let lab = Lab::new();
    for (path, fields) in [
        ("jobs?grid=lr=secret,2&grid=seed=3", json!({})),
        ("jobs", json!({ "grid": ["lr=secret,2", "seed=3"] })),
        (
            "jobs",
            json!({ "grid": { "lr": ["secret", 2], "seed": [3] } }),
        ),
        ("jobs", json!({ "each": "lr,seed\nsecret,3\n2,3\n" })),
        (
            "jobs",
            json!({ "each": [{ "lr": "secret", "seed": 3 }, { "lr": 2, "seed": 3 }] }),
        ),
    ] {
        let mut job = json!({ "wrap": "echo $LABQ_PARAM_lr$LABQ_PARAM_seed", "chdir": lab.path(""), "output": "%A-{lr}" });
        job.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        let id = lab.call("POST", path, job.to_string()).json()["id"].to_string();
        assert_eq!(
            column(&lab.await_state(&id, "COMPLETED"), "last_line"),
            ["secret3", "23"]
        );
    }
    let token = lab.labq("token create --user ada").ok();
    let mut as_ada = lab.command("sh");
    as_ada.args([
        "-c",
        "labq show 1; labq show --json 1_0; labq queue --json 1; labq show --csv 1",
    ]);
    let seen = Ran::of(
        as_ada
            .env("LABQ_URL", lab.http())
            .env("LABQ_TOKEN", token.trim()),
    );
    assert_has(&seen.stdout, "1-{lr}");
    assert!(
        seen.status == 4 && !seen.stdout.contains("secret"),
        "{seen:?}"
    );
}

#[test]
fn an_array_has_a_short_row_however_scattered_it_is() {
    let lab = Lab::new();
    let indices = Vec::from_iter((0..1000).map(|number| (number * number).to_string())).join(",");
    lab.submit(
        &format!("--hold --array {indices}"),
        "exit $LABQ_ARRAY_INDEX",
    );
    lab.labq("release 1_[0,1]").ok();
    lab.labq("wait 1_[0,1]")
        .fails(1, "1 done, 1 failed, 0 running of 2");
    let queue = lab.labq("queue").ok() + &lab.labq("queue 1").ok();
    assert_has(&queue, "1 done, 1 failed, 0 running of 1000; held by");
    assert!(queue.lines().all(|line| line.len() < 200), "{queue}");
}
