//! Warnings about idle cards and time limits reach people where they work.

use super::lab;
use crate::{
    gpus::mock::{Driver, cards},
    lab::{Lab, Screen, assert_has, until},
};

#[test]
fn an_idle_warning_reaches_the_terminal_and_the_log() {
    let lab = Lab::with_head("defaults.kill_grace = '1s'\nidle_gpus.flag_after = '1s'");
    Driver::install(&lab, "n1", &cards(3)).start_worker(&lab, "n1", "--cpus 4 --mem 4G");
    let batch = lab.submit("--gpus 1 -o log", "sleep 600");
    Screen::open(&lab, "labq run --keep --gpus 1 bash --norc")
        .shows("labq: job 2: it has left GPU 1 of n1 idle");
    lab.write("errors", "");
    let _without_terminal = lab.background("labq run --gpus 1 sleep 600 2>errors");
    assert_has(
        lab.read_when_written("log"),
        "labq: job 1: it has left GPU 0 of n1 idle",
    );
    until("the client is warned", || {
        lab.read("errors")
            .contains("labq: job 3: it has left GPU 2")
    });
    assert_has(
        &lab.job(&batch)["warnings"][0],
        "it has left GPU 0 of n1 idle",
    );
}

#[test]
fn the_warning_before_a_time_limit_names_a_command_that_extends_it() {
    let lab = lab();
    let mut screen = Screen::open(&lab, "labq run --keep -J dev bash --norc");
    screen.answers("echo $((6 * 7))", "42");
    assert_eq!(lab.job("dev")["warnings"], serde_json::Value::Null);
    lab.labq("update dev time=0:20").ok();
    screen.shows("`labq update 1 time=4h`");
    lab.labq("update 1 time=4h").ok();
    let job = lab.job("dev");
    assert_eq!(
        (&job["state"], job.get("warnings")),
        (&"RUNNING".into(), None)
    );
}
