//! `--snapshot` and `labq pull`.

use super::{QUICK_KILL, add_isolated_worker, add_worker};
use crate::{
    as_root::Person,
    lab::{Lab, assert_has, until},
};
use tar::EntryType;

const PROJECT: &str = r#"mkdir -p project/{lib,data}; cd project
printf 'data/\n*.cfg\n' > .gitignore; echo big > data/set; echo tracked > forced.cfg; echo committed > lib/code
cat > job.sh <<'END'
#!/bin/bash
#LABQ --snapshot
cd $SLURM_SUBMIT_DIR; cat lib/code lib/new forced.cfg; ls -A; test -e $ORIGIN/job.sh || echo unseen
mkdir out; cp lib/code out/model; ln -s model out/latest; echo changed >> lib/new
END
git init -q; git add -f forced.cfg .; git rm -qr --cached data; git -c user.name=a -c user.email=a@b commit -qm first
echo uncommitted > lib/code; echo untracked > lib/new"#;

#[test]
#[ignore = "needs root"]
fn the_old_code_runs_on_a_node_that_cannot_see_it_and_its_results_come_back() {
    let lab = Lab::with_head(QUICK_KILL);
    let ada = Person::new(&lab, "ada");
    let bob = Person::new(&lab, "bob");
    add_isolated_worker(
        &lab,
        "n1",
        &format!("mount -t tmpfs none {}", ada.0.dir.display()),
        "",
    );
    ada.shell(&lab, &format!("chmod 700 .; {PROJECT}")).ok();
    let as_ada = |line: &str| ada.shell(&lab, &format!("cd project; export ORIGIN=$PWD; {line}"));
    as_ada("labq submit --hold job.sh; echo edited > lib/code; rm lib/new; labq release 1").ok();
    let job = lab.await_state("1", "COMPLETED");
    let listing = ".gitignore\nforced.cfg\njob.sh\nlib\nslurm-1.out\n";
    assert_eq!(
        as_ada("LC_ALL=C labq logs 1").ok(),
        format!("uncommitted\nuntracked\ntracked\n{listing}unseen\n")
    );

    let shown = as_ada("labq show 1").ok();
    assert_has(
        &shown,
        &format!(
            "{} with uncommitted changes",
            as_ada("git rev-parse HEAD").ok().trim()
        ),
    );
    assert_has(&shown, "kept until");
    assert_has(as_ada("labq pull 1").ok(), "Fetched 4 files");
    let pulled = as_ada(
        "cd results-1; find * ! -type d | sort; cat out/latest lib/new; git status --short .",
    )
    .ok();
    assert_eq!(
        pulled,
        "lib/new\nout/latest\nout/model\nslurm-1.out\nuncommitted\nuntracked\nchanged\n"
    );

    bob.shell(&lab, "labq pull 1").fails(4, "belongs to");
    let id = job["request"]["snapshot"]["id"].as_str().unwrap();
    bob.shell(
        &lab,
        &format!("labq submit --snapshot={id} --wrap 'cat lib/code'"),
    )
    .fails(3, "has uploaded no snapshot");
    let stored = lab
        .shell("find $(realpath ../head ../n1) -type f -size +0")
        .ok()
        .replace('\n', " ");
    assert_has(&stored, "out/model");
    assert_eq!(
        bob.shell(
            &lab,
            &format!("for f in {stored}; do [ ! -r $f ] || echo $f; done")
        )
        .ok(),
        ""
    );
}

#[test]
fn the_same_content_is_stored_once_and_cached_and_too_much_is_refused() {
    let lab = Lab::with_head("snapshots.max_size = '2M'");
    add_worker(&lab, "n1", "");
    lab.shell("mkdir code; echo one > code/a; cd code; labq submit -Q --wait --snapshot -- cat a")
        .ok();
    lab.shell("cd code; touch -d yesterday a; labq sbatch -Q --wait --snapshot --wrap 'cat a'")
        .ok();
    assert_eq!(
        lab.shell("ls ../head/snapshots | wc -l; rm ../head/snapshots/*")
            .ok(),
        "1\n"
    );
    lab.labq("requeue 2").ok();
    lab.await_job("2", |job| job["starts"] == 2 && job["state"] == "COMPLETED");
    assert_eq!(lab.shell("labq logs 2 | grep -v ^=====").ok(), "one\none\n");

    lab.shell("cd code; truncate -s 3M huge; truncate -s 1M large")
        .ok();
    lab.labq("submit --snapshot -D code -- true").fails(
        2,
        "limit of 2M; its largest files are huge (3M), large (1M)",
    );
    lab.shell("tar czf big.tgz -C code huge").ok();
    lab.call(
        "POST",
        "snapshots",
        std::fs::read(lab.path("big.tgz")).unwrap(),
    )
    .refused(413, "huge (3M)");
    lab.write("code/.labqignore", "huge\n");
    assert_eq!(
        lab.output_of("--snapshot -D code -o log", "ls"),
        "a\nlarge\nlog\n"
    );
    lab.shell("mkdir empty; cd empty; labq submit --snapshot -- true")
        .fails(2, "has no file");
    lab.labq("submit --snapshot=../labq.db -- true")
        .fails(2, "the id of an uploaded snapshot");
}

#[test]
fn each_task_and_node_has_a_copy_and_pull_writes_over_nothing_unasked() {
    let lab = Lab::with_head(QUICK_KILL);
    for name in ["n1", "n2"] {
        add_worker(&lab, name, "");
    }
    lab.shell("mkdir -p code/sub; echo code > code/sub/a").ok();
    lab.output_of(
        "--snapshot -D code -N2",
        "cd sub; labq srun sh -c 'echo $(cat a) $SLURMD_NODENAME > out'",
    );
    assert_eq!(
        lab.shell("labq pull 1 >&2; cat results-1/{,node-n2/}sub/out")
            .ok(),
        "code n1\ncode n2\n"
    );

    let array = lab.submit(
        "--snapshot -D code --array 4-6",
        "echo $LABQ_ARRAY_INDEX >> sub/a",
    );
    lab.await_state(&array, "COMPLETED");
    lab.labq(&format!("pull {array} --into all")).ok();
    assert_eq!(
        lab.shell("cat all/{4,5,6}/sub/a; echo mine > all/5/sub/a")
            .ok(),
        "code\n4\ncode\n5\ncode\n6\n"
    );
    lab.labq(&format!("pull {array}_5 --into all"))
        .fails(1, "all/5/sub/a is there already");
    assert_eq!(lab.read("all/5/sub/a"), "mine\n");
    lab.labq(&format!("pull {array}_5 --into all --force")).ok();
    assert_eq!(lab.read("all/5/sub/a"), "code\n5\n");

    let stepless = lab.submit("--snapshot -D code -N2", "true");
    lab.await_state(&stepless, "COMPLETED");
    assert_has(
        lab.labq(&format!("pull {stepless}")).ok(),
        "Fetched 1 file ",
    );

    lab.shell("mkdir -p trap elsewhere; ln -s ../elsewhere trap/sub")
        .ok();
    lab.labq("pull 1 --into trap").fails(1, "sub is a link");
    assert_eq!(lab.shell("ls elsewhere").ok(), "");
    lab.kill("n1");
    lab.await_node("n1", |node| node["state"] == "unreachable");
    lab.labq("pull 1").fails(1, "n1 is unreachable");
}

#[test]
fn results_stay_for_the_time_that_was_stated() {
    let lab = Lab::with_head("snapshots.keep_results = '7d'");
    add_worker(&lab, "n1", "");
    lab.shell("mkdir code; touch code/a").ok();
    lab.output_of("--snapshot -D code", "touch early");
    lab.write("../labq.toml", "snapshots.keep_results = '1s'");
    lab.labq("reload").ok();
    lab.await_state(&lab.submit("--snapshot -D code", "touch late"), "COMPLETED");
    until("only the later copy is gone", || {
        lab.shell("ls ../n1/tmp-*/copies").ok() == "1\n"
    });
    lab.labq("pull 2").fails(3, "were kept until");
    lab.labq("logs 2").fails(3, "has no output");
    assert_has(lab.labq("show 2").ok(), "expired at");
    lab.shell("labq pull 1; test -f results-1/early").ok();
}

/// Each entry is a kind, a name and a link's target, which no check has seen.
fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, target) in entries {
        let mut header = tar::Header::new_gnu();
        let content = if kind.is_file() { "hostile\n" } else { "" };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o6755);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
#[ignore = "needs root"]
fn a_hostile_archive_touches_and_reveals_nothing_outside() {
    use EntryType::{Char, Link, Regular, Symlink};
    let lab = Lab::with_head(QUICK_KILL);
    add_isolated_worker(&lab, "n1", "true", "");
    let work = lab.path("").display().to_string();
    let secret = lab.write("secret", "secret\n").display().to_string();
    let refused = [
        (
            archive(&[(Regular, "a/../../secret", "")]),
            "lies outside the folder",
        ),
        (
            archive(&[(Regular, &secret, "")]),
            "lies outside the folder",
        ),
        (
            archive(&[(Symlink, "door", &work), (Regular, "./door/secret", "")]),
            "written through a link",
        ),
        (
            archive(&[(Symlink, "same", &secret), (Regular, "same", "")]),
            "written through a link",
        ),
        (
            archive(&[(Link, "hard", &secret)]),
            "a hard link to no file",
        ),
        (
            archive(&[(Symlink, "door", &work), (Link, "hard", "door/secret")]),
            "a hard link to no file",
        ),
        (archive(&[(Char, "device", "")]), "not a plain file"),
        (
            archive(&[(Regular, "short", "")])[..515].to_vec(),
            "no whole tar archive",
        ),
        (vec![b'x'; 2000], "no whole tar archive"),
        (Vec::new(), "has no file"),
    ];
    for (bytes, why) in refused {
        lab.call("POST", "snapshots", bytes).refused(400, why);
    }
    assert_eq!(lab.shell("ls -A ../head/snapshots").ok(), "");
    lab.call("POST", "jobs?snapshot=true", "true")
        .refused(400, "send the folder as a tar archive");

    // Links may point anywhere, as one to a data set does. labq itself follows none.
    let links = archive(&[
        (Regular, "tool", ""),
        (Symlink, "log", &secret),
        (Symlink, "data", &work),
    ]);
    let id = lab.call("POST", "snapshots", links).json()["id"]
        .as_str()
        .unwrap()
        .to_string();
    let script = format!("stat -c %a tool; ln -s {secret} result; ln -s {work} results");
    lab.call("POST", &format!("jobs?snapshot={id}"), script)
        .json();
    lab.await_state("1", "COMPLETED");
    assert_eq!(lab.labq("logs 1").ok(), "755\n");
    let sent = lab.call("GET", "jobs/1/results", "");
    assert!(sent.status == 200 && sent.body.contains("result") && !sent.body.contains("secret\n"));

    lab.call(
        "POST",
        &format!("jobs?snapshot={id}&output=log"),
        "echo spoilt",
    )
    .json();
    assert_has(
        &lab.await_state("2", "FAILED")["reason"]["text"],
        "it is a link",
    );
    lab.labq("logs 2").fails(3, "it is a link");
    let swap = format!("ln -sf {secret} slurm-3.out");
    lab.call("POST", &format!("jobs?snapshot={id}"), swap)
        .json();
    lab.await_state("3", "COMPLETED");
    lab.labq("logs 3").fails(1, "it is a link");
    assert_eq!(lab.read("secret"), "secret\n");
}

#[test]
fn a_users_snapshots_are_capped_and_those_of_finished_jobs_make_room() {
    let lab = Lab::with_head("snapshots.max_per_user = '2M'");
    let submit = || {
        lab.shell("mkdir -p code; head -c 900000 /dev/urandom >code/data; labq submit --snapshot -D code -- true")
    };
    submit().ok();
    submit().ok();
    submit().fails(1, "snapshots.max_per_user");
    lab.labq("cancel 1").ok();
    submit().ok();
    assert_eq!(lab.shell("ls -A ../head/snapshots | wc -l").ok(), "2\n");
    lab.labq("requeue 1").fails(1, "no longer kept");
}

#[test]
fn what_is_left_out_is_named_and_can_be_linked() {
    let lab = Lab::with_head("");
    add_worker(&lab, "n1", "");
    lab.shell(
        r"mkdir -p code/{data,.venv/bin,src/__pycache__,'raw files'}; cd code
        printf 'data/\n__pycache__\n.env\nraw files/*.csv\n' > .gitignore; echo '*' > .venv/.gitignore
        echo set > data/set; echo python > .venv/bin/python
        touch .env src/main.py src/__pycache__/main.pyc 'raw files'/{.gitkeep,a.csv,b.csv}",
    )
    .ok();
    let submit = |options: &str| {
        lab.labq(&format!(
            "submit --wait --snapshot -D code {options} --wrap 'cat data/set .venv/bin/python'"
        ))
    };
    submit("").fails(1, "is ignored: .venv/, data/, raw files/, .env; if the job needs one, add --snapshot-link .venv,");
    let linked = submit("--snapshot-link ./data/ --snapshot-link .venv");
    assert_has(&linked.stderr, "is ignored: raw files/, .env;");
    assert_eq!(lab.labq("logs 2").ok(), "set\npython\n");

    lab.write(
        "code/.labqlinks",
        "\u{feff}# large\r\n/data/ \r\n\r\n.venv\r\n.venv/bin\r\nraw files\r\n.env\r\nmodels",
    );
    let listed = submit("");
    assert_has(&listed.stderr, "there is no \"models\"");
    assert!(!listed.stderr.contains("leaves out"), "{listed:?}");
    assert_eq!(lab.labq("logs 3").ok(), "set\npython\n");
    assert_eq!(lab.read("code/data/set"), "set\n");
    submit("--snapshot-link dta").fails(2, "there is no \"dta\"");
    submit("--snapshot-link ../code").fails(2, "is not within");

    let held = lab.submit("--snapshot -D code --hold", "true");
    lab.shell(&format!("rm -r code/data; labq release {held}"))
        .ok();
    let failed = lab.await_state(&held, "FAILED");
    assert_has(&failed["reason"]["text"], "code/data there");
}

#[test]
fn a_python_environment_in_a_snapshot_is_pointed_out() {
    let lab = Lab::with_head("");
    lab.shell("mkdir -p code/venv code/envs/a/conda-meta; cd code; touch main.py venv/pyvenv.cfg envs/a/conda-meta/history")
        .ok();
    let notes = || {
        lab.labq("submit --snapshot -D code --hold --wrap true")
            .stderr
    };
    assert_has(notes(), "the Python environment envs/a,");
    lab.write("code/.labqignore", "envs\n");
    assert_has(notes(), "the Python environment venv,");
    lab.write("code/.labqignore", "envs\nvenv\n");
    assert!(!notes().contains("Python environment"));
}

#[test]
fn pull_fetches_only_what_matches() {
    let lab = Lab::with_head("");
    add_worker(&lab, "n1", "");
    lab.shell("mkdir code; touch code/input.csv").ok();
    lab.output_of(
        "--snapshot -D code",
        "mkdir -p out/deep ckpt; touch a.csv out/{b.csv,b.txt,deep/c.csv} ckpt/{1,2}.pt",
    );
    let pulled = |options: &str| {
        let line = format!(
            "rm -rf got; labq pull 1 --into got {options} >&2; cd got; find * -type f | sort | xargs"
        );
        lab.shell(&line).ok()
    };
    assert_eq!(pulled("--only '*.csv'"), "a.csv out/b.csv out/deep/c.csv\n");
    assert_eq!(pulled("--only './out/*.csv'"), "out/b.csv\n");
    assert_eq!(
        pulled("--only ckpt/ --only '*.txt'"),
        "ckpt/1.pt ckpt/2.pt out/b.txt\n"
    );
    lab.labq("pull 1 --only '*.png'")
        .fails(1, "no file that job 1 wrote matches");
    lab.labq("pull 1 --only '[a'")
        .fails(2, "give patterns such as");
}
