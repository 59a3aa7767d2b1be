//! The real JupyterLab and TensorBoard, through links.

use super::{
    lab,
    links::{base, fetch},
    on_n1,
};
use crate::{
    as_root::Person,
    lab::{Lab, assert_has, until},
    page::{browser::Browser, support::logged_in},
};

/// Has the programs that `.ci/install` fetches.
const VENV: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/notebook-venv");

fn activate() -> String {
    format!("export PATH='{VENV}/bin':$PATH")
}

/// Runs a line of Python in a new notebook of the JupyterLab that is open.
fn run_cell(browser: &mut Browser, code: &str, output: &str) {
    let card = ".jp-LauncherCard[data-category=Notebook]";
    browser.await_text(card, "Python");
    browser.click(card);
    browser.await_text(".jp-StatusBar-Widget", "| Idle");
    browser.fill(".jp-Cell .cm-content", code);
    browser.send("press", &["Shift+Enter"]);
    browser.await_text(".jp-OutputArea-output", output);
}

#[test]
fn without_jupyter_the_command_says_how_to_install_it() {
    let lab = lab();
    let ran = lab.shell("PATH=$PWD/../bin labq notebook");
    assert_eq!(ran.stdout, "");
    ran.fails(1, "pip install jupyterlab");
    lab.labq("notebook --array 1-2")
        .fails(2, "not for a notebook");
}

#[test]
#[ignore = "needs a browser, and the clients that .ci/install fetches"]
fn a_notebook_waits_for_its_card_and_runs_a_cell_in_a_browser() {
    let lab = lab();
    lab.submit("--gpus 2", "sleep 600");
    let line = format!(
        "{}; {}; labq notebook --gpus 1 >link 2>said",
        activate(),
        on_n1(&lab)
    );
    lab.write("start", line);
    lab.write("said", "");
    let mut command = lab.background("bash start");
    until("it says why it waits", || {
        lab.read("said").contains("job 2 waits: ")
    });
    lab.labq("cancel 1").ok();
    assert_eq!(command.status(), 0, "{}", lab.read("said"));
    let link = lab.read("link");
    assert_eq!(link.lines().count(), 1);
    assert_eq!(lab.job("notebook")["time_limit"], 12 * 3600);

    let mut browser = Browser::at(&link);
    let code =
        "import os; print(os.environ['LABQ_JOB_NODE'], os.environ['CUDA_VISIBLE_DEVICES'], 6 * 7)";
    run_cell(&mut browser, code, "n2 0 42");
    let secret = base(&link).rsplit('/').nth(1).unwrap();
    let seen = lab.shell("ps axww; labq logs notebook").ok();
    assert_has(&seen, "Jupyter Server");
    assert!(
        !seen.contains(secret) && !seen.contains("?token="),
        "{seen}"
    );
}

#[test]
#[ignore = "needs a browser, and the clients that .ci/install fetches"]
fn the_page_starts_a_notebook_and_opens_it() {
    let lab = lab();
    lab.write(".profile", activate());
    let mut browser = logged_in(&lab);
    browser.click("a:text('Start a notebook')");
    browser.fill("[name=gpus]", "2");
    browser.await_text("#forecast", "It would start now, on n2");
    browser.click("#submit .primary");
    browser.await_text("#open", "Open");
    browser.send("followPopup", &["#open"]);
    let code = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'], 'SLURM_NTASKS' in os.environ)";
    run_cell(&mut browser, code, "0,1 False");
    let of_the_page = "[window.opener, localStorage.getItem('page-key')]";
    assert_eq!(
        browser.evaluate(of_the_page),
        serde_json::json!([null, null])
    );
}

#[test]
#[ignore = "needs a browser, and the clients that .ci/install fetches"]
fn tensorboard_shows_a_run_through_a_link() {
    let lab = lab();
    let write = "from tensorboard.summary import Writer; w = Writer('runs/first'); w.add_scalar('loss', 1.0, 0); w.close()";
    lab.submit(
        "-J board -w n2 -o log",
        &format!(
            "{}; python -c \"{write}\"; tensorboard --logdir runs --port 0 --load_fast false",
            activate()
        ),
    );
    let port = crate::lab::eventually("TensorBoard has started", || {
        let log = lab.read_when_written("log");
        Some(
            log.split_once("http://localhost:")?
                .1
                .split_once('/')?
                .0
                .to_string(),
        )
    });
    let mut browser = Browser::at(&lab.labq(&format!("forward board {port}")).ok());
    browser.await_text("runs-data-table", "first");
    browser.await_text("metrics-main-view", "loss");
}

#[test]
#[ignore = "needs root, and the clients that .ci/install fetches"]
fn another_user_and_a_stranger_get_into_no_notebook() {
    let lab = Lab::with_head("defaults.kill_grace = '1s'");
    lab.add_worker("n1", "--cpus 4 --mem 8G");
    let [ada, bob] = ["ada", "bob"].map(|name| Person::new(&lab, name));
    // The build folder may be closed to others.
    lab.shell(&format!("cp -a '{VENV}' ../venv")).ok();
    let venv = lab.dir("venv").display().to_string();
    lab.write(
        "../bin/jupyter-lab",
        format!("#!/bin/sh\nexec {venv}/bin/python -m jupyterlab \"$@\""),
    );
    lab.shell("chmod +x ../bin/jupyter-lab").ok();
    let link = ada.shell(&lab, "HOME=$PWD labq notebook").ok();
    let status = format!("{}api/status", base(&link));
    fetch(&lab, "jar", &link, &[]);
    assert_has(fetch(&lab, "jar", &status, &[]).body, "kernels");
    assert_eq!(fetch(&lab, "stranger", &status, &[]).status, 401);
    bob.shell(&lab, "labq forward 1").fails(4, "belongs to");
    lab.labq("forward 1").fails(4, "only they may open");

    let socket = lab.shell("find $(realpath ../n1) -name jupyter.sock").ok();
    let direct = format!("curl -sS --unix-socket {} http://notebook/", socket.trim());
    assert_eq!(
        [&ada, &bob].map(|person| person.shell(&lab, &direct).status),
        [0, 7]
    );
    let kernel = format!(
        "curl -sf --noproxy '*' -b jar -X POST -H 'X-XSRFToken: x' -b _xsrf=x {}api/kernels",
        base(&link)
    );
    assert_has(lab.shell(&kernel).ok(), "python3");
    let listening = format!("ss -Htlne | grep -c 'uid:{} '", ada.0.uid);
    assert_eq!(lab.shell(&listening).stdout, "0\n");

    // Each person's pages have an origin of their own.
    bob.shell(&lab, "labq submit --wrap 'sleep 600'").ok();
    let bobs = bob.shell(&lab, "labq forward 2 8000").ok();
    assert_ne!(bobs.split('/').nth(2), link.split('/').nth(2));
}
