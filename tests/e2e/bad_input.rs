//! What is refused says why, and leaves nothing stored.

use crate::lab::{Lab, Ran, assert_has, until};
use serde_json::json;

#[test]
fn bad_submissions_name_the_cause_and_store_nothing() {
    let lab = Lab::with_head("[partitions.short]\nmax_time = '10m'");
    lab.add_worker("n1", "--cpus 8 --mem 16G --gpus a100:4 --features big");
    let utf16: Vec<u8> = "\u{feff}echo"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let cases: &[(&str, &[u8], u16, &str)] = &[
        ("", b"{\"script\": \"true\",}", 400, "not valid JSON"),
        ("", b"{\"script\": 7}", 400, "script"),
        (
            "",
            b"{\"script\": \"true\", \"cpus_per_tsak\": 1}",
            400,
            "did you mean \"cpus_per_task\"",
        ),
        (
            "",
            b"{\"script\": \"true\", \"gpus\": -1}",
            400,
            "gpus: \"-1\" is not a whole number",
        ),
        (
            "",
            b"{\"script\": \"true\", \"env\": {\"A=B\": \"\"}}",
            400,
            "env",
        ),
        ("", b"", 400, "script: it is missing"),
        ("", b"#!/bin/sh#SBATCH -c2echo", 400, "--data-binary"),
        (
            "",
            b"#!/bin/sh\n\n#SBATCH --mme=1G\ntrue",
            400,
            "line 3: unrecognized option '--mme'",
        ),
        (
            "",
            b"#SBATCH -c $N\ntrue",
            400,
            "line 1: --cpus-per-task: \"$N\": variables are not expanded",
        ),
        (
            "",
            "#SBATCH \u{2013}mem=1G\ntrue".as_bytes(),
            400,
            "Unicode dash",
        ),
        ("", &utf16, 400, "UTF-16"),
        ("", &[b'x'; 5 << 20], 413, "over 4 MiB"),
        (
            "mem=99999999999999999999G",
            b"true",
            400,
            "more than any machine has",
        ),
        ("array=0-2000000", b"true", 400, "at most 1000001"),
        ("array=9-1", b"true", 400, "write 1-9"),
        (
            "time=soon",
            b"true",
            400,
            "time: \"soon\" is not a length of time",
        ),
        ("name=%1B[2J", b"true", 400, "control character"),
        ("output=logs/", b"true", 400, "such as logs/%j.out"),
        (
            "",
            b"#SBATCH -e logs/\ntrue",
            400,
            "line 1: --error: \"logs/\" is a folder",
        ),
        (
            "gpus=8",
            b"true",
            422,
            "asks for 8 GPUs on one node; the most is 4, on n1",
        ),
        ("gpus=h100:1", b"true", 422, "Their types are: a100"),
        (
            "mem=17G",
            b"true",
            422,
            "17G of memory on one node; the most is 16G",
        ),
        ("nodes=2", b"true", 422, "asks for 2 nodes; it may use 1"),
        ("constraint=fast", b"true", 422, "those here are: big"),
        ("nodelist=n9", b"true", 422, "the nodes are n1"),
        ("partition=gpu", b"true", 422, "use one of main, short"),
        ("partition=short&time=1h", b"true", 422, "at most 10m"),
        ("dependency=afterok:99", b"true", 422, "there is no job 99"),
    ];
    for (query, body, status, saying) in cases {
        lab.call("POST", &format!("jobs?{query}"), body)
            .refused(*status, saying);
    }
    lab.labq("submit --gpsu 1 --wrap true")
        .fails(2, "did you mean --gpus?");
    lab.labq("submit python train.py")
        .fails(2, "labq submit -- python");
    lab.write("train.py", "import os\n");
    lab.labq("submit train.py")
        .fails(2, "labq submit -- python3 train.py");
    lab.labq("submit /dev/zero").fails(2, "over 4 MiB");
    lab.labq("submit --gpus 8 --wrap true")
        .fails(1, "the most is 4");
    assert_eq!(lab.get("jobs")["jobs"], json!([]));
    assert_eq!(lab.submit("--hold", "true"), "1");
}

#[test]
fn likely_slips_get_a_notice_from_labq_submit_alone() {
    let lab = Lab::with_head("");
    lab.write("t.sh", "#!/bin/sh\ntrue\n");
    lab.write("t.py", "#!/usr/bin/env python3\n");
    for (arguments, saying) in [
        ("t.sh --gpus 1", "--gpus stands after the script"),
        ("t.sh --lr 1 --time=2h", "--time stands after the script"),
        ("--mem 8 t.sh", "did you mean 8G?"),
        (
            "-D /no/such/folder t.sh",
            "there is no folder /no/such/folder on this box",
        ),
    ] {
        lab.labq(&format!("submit {arguments}")).fails(0, saying);
        assert_eq!(lab.labq(&format!("sbatch {arguments}")).stderr, "");
    }
    for meant in [
        "t.py",
        "--gpus 1 t.sh --gpus 1",
        "-- python3 t.py --gpus 1",
        "--mem 8M t.sh",
        "--mem 0 t.sh",
    ] {
        assert_eq!(lab.labq(&format!("submit {meant}")).stderr, "", "{meant}");
    }
}

#[test]
fn commands_say_what_applies_to_the_case() {
    let lab = Lab::new();
    lab.submit("--array 4", "sleep 600");
    lab.await_state("1", "RUNNING");
    lab.labq("hold 1")
        .fails(0, "applies only if it is requeued");
    let waiting = lab.submit("-c 4", "true");
    assert_eq!(lab.labq(&format!("hold {waiting}")).stderr, "");
    assert_has(lab.labq("queue --me").ok(), "RUNNING");
    assert_has(
        lab.labq("queue --user nobody").ok(),
        "No waiting or running job matches",
    );
    lab.labq("report --since 2025-01-01 --until 2025-01-01")
        .fails(2, "the period is empty");
    lab.labq("report --since 7d").fails(2, "now-7d");
    lab.labq("report --since now-7d").ok();
    lab.labq("cancel 1").ok();
    until("the end is logged", || {
        lab.log("n1").contains("job 1_4 was stopped")
    });
    assert_has(lab.log("n1"), "job 1_4 of");

    lab.kill("head");
    let on_the_worker = lab.shell(&format!("LABQ_URL=unix:{} labq queue", lab.socket("n1")));
    assert!(
        !on_the_worker.stderr.contains("--head --worker"),
        "{on_the_worker:?}"
    );
    on_the_worker.fails(5, "See that the head runs");
}

#[test]
fn a_job_whose_folder_no_node_has_tries_each_and_fails() {
    let lab = Lab::new();
    lab.add_worker("n2", "--cpus 4 --mem 4G");
    let id = lab.submit("-D /no/such/folder", "true");
    lab.await_state(&id, "FAILED");
    assert_has(
        lab.labq(&format!("show {id}")).ok(),
        "requeued: n1 could not launch it",
    );
}

#[test]
fn bad_lookups_are_problem_documents() {
    let lab = Lab::with_head("");
    for (method, path, status, saying) in [
        ("GET", "jobs/7", 404, "no job 7"),
        ("GET", "jobs/seven", 400, "not a job id"),
        ("GET", "jobs?stat=running", 400, "stat"),
        ("GET", "jobs?state=asleep", 400, "PENDING"),
        ("GET", "jobs?limit=0", 400, "limit"),
        ("GET", "jobs/1?wait=NaN", 400, "wait"),
        ("PUT", "jobs", 405, "openapi.json"),
        ("GET", "job", 404, "openapi.json"),
        ("POST", "jobs/1/signal?signal=LOUD", 400, "not a signal"),
    ] {
        lab.call(method, path, "").refused(status, saying);
    }
    lab.labq("show 7").fails(3, "no job 7");
}

#[test]
fn a_script_as_editors_save_it_runs_as_the_clean_one_does() {
    let lab = Lab::new();
    let clean = "#!/bin/bash\n#SBATCH -c 2\necho $LABQ_JOB_CPUS ${BASH:+bash}\n";
    let variants = [
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{clean}").into_bytes(),
        format!("\n# mine\n{clean}").into_bytes(),
        clean.replace("#!/bin/bash\n", "").into_bytes(),
        [clean.as_bytes(), b"# caf\xe9\n"].concat(),
    ];
    for script in variants {
        let path = format!("jobs?chdir={}", lab.path("").display());
        let by_command = Ran::with_input(&mut lab.labq_command("submit --json"), &script).json();
        for job in [lab.call("POST", &path, &script).json(), by_command] {
            lab.await_state(&job["id"].to_string(), "COMPLETED");
            assert_eq!(lab.read(&format!("slurm-{}.out", job["id"])), "2 bash\n");
        }
    }
}

#[test]
fn a_job_waits_while_no_node_has_joined() {
    let lab = Lab::with_head("");
    let id = lab.submit("--gpus 2", "echo $CUDA_VISIBLE_DEVICES");
    assert_has(&lab.job(&id)["reason"]["text"], "has joined yet");
    lab.add_worker("n1", "--cpus 2 --gpus a100:2");
    lab.await_state(&id, "COMPLETED");
    assert_eq!(lab.read("slurm-1.out"), "0,1\n");
}

#[test]
fn a_bad_configuration_names_its_line() {
    let lab = Lab::empty();
    for (config, saying) in [
        ("admins = []\n[defaults]\nmem_per_gpus = '1G'", "line 3"),
        ("[defaults]\nkill_grace = 5", "a unit"),
        (
            "[partitions.a]\ndefault = true\n[partitions.b]\ndefault = true",
            "line 3: a is the default",
        ),
        ("[partitions.a]\nnodes = 'n[1-'", "not a node list"),
    ] {
        lab.write("labq.toml", config);
        Ran::of(&mut lab.daemon_command("head", "--head --config labq.toml")).fails(1, saying);
    }
}
