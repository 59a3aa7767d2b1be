//! Each attempt's `$TMPDIR`, and `--tmp`.

use super::{QUICK_KILL, add_isolated_worker, add_worker, on_node};
use crate::{
    as_root::Person,
    lab::{Lab, assert_has, is_alive, until},
};
use std::path::PathBuf;

/// Leaves links to `precious`, a folder that nobody may write to, and more depth than a path can name.
const LITTER: &str = r#"here=$PWD; cd $TMPDIR
ln -s $here/precious folder; ln -s $here/precious/file file
mkdir locked; touch locked/file; chmod 500 locked
deep=$(printf 'nested/%.0s' {1..400}); mkdir -p $deep; cd $deep; mkdir -p $deep
echo $TMPDIR $PPID $$ > $here/started-$LABQ_JOB_ID"#;

/// The job's id, its `$TMPDIR`, and the pids of its supervisor and its script.
fn start_littering(lab: &Lab, options: &str, then: &str) -> (String, PathBuf, String) {
    let id = lab.submit(
        &format!("--no-requeue {options}"),
        &format!("{LITTER}\n{then}"),
    );
    let line = lab.read_when_written(&format!("started-{id}"));
    let (tmpdir, pids) = line.trim().split_once(' ').unwrap();
    (id, tmpdir.into(), pids.to_string())
}

#[test]
#[ignore = "needs root"]
fn scratch_is_gone_after_every_ending_and_nothing_else_is() {
    let lab = Lab::with_head(QUICK_KILL);
    lab.shell("mkdir precious ../disk; echo kept > precious/file; echo 1 > ../boot")
        .ok();
    let boot = "mount --bind ../boot /proc/sys/kernel/random/boot_id";
    add_isolated_worker(
        &lab,
        "n1",
        boot,
        &format!("--scratch {}", lab.dir("disk").display()),
    );
    let endings = [
        ("", "exit", "", "COMPLETED"),
        ("--time 2s", "exec sleep 600", "", "TIMEOUT"),
        ("", "exec sleep 600", "labq cancel $id", "CANCELLED"),
        ("", "exec sleep 600", "kill -9 $2", "FAILED"),
        ("", "exec sleep 600", "kill -9 $1", "NODE_FAIL"),
    ];
    for (options, then, blow, state) in endings {
        let (id, tmpdir, pids) = start_littering(&lab, options, then);
        assert!(
            tmpdir
                .parent()
                .unwrap()
                .canonicalize()
                .unwrap()
                .starts_with(lab.dir("disk"))
                && (blow.is_empty() || tmpdir.join("locked/file").exists())
        );
        lab.shell(&format!("id={id}; set -- {pids}; {blow}")).ok();
        lab.await_state(&id, state);
        assert!(!tmpdir.exists(), "{state} leaves {tmpdir:?}");
    }

    // A worker that is killed leaves a live job's scratch alone, and one that comes up after a reboot does not.
    let (id, tmpdir, pids) = start_littering(&lab, "", "exec sleep 600");
    lab.kill("n1");
    lab.start("n1");
    assert!(tmpdir.join("locked/file").exists());
    lab.kill("n1");
    let cgroups = lab
        .shell(&format!(
            "set -- {pids}; cat /proc/$2/cgroup; kill -9 $1; echo 2 > ../boot"
        ))
        .ok();
    until("the job is dead", || !pids.split(' ').any(is_alive));
    assert!(tmpdir.exists());
    lab.start("n1");
    lab.await_state(&id, "NODE_FAIL");
    until("the disk is clean", || {
        lab.shell("ls ../disk/*").ok() == "copies\nimages\nsnapshots\n"
    });
    assert_eq!(lab.read("precious/file"), "kept\n");
    // A real reboot would have taken the job's cgroups.
    let names = cgroups
        .lines()
        .filter_map(|line| line.split(':').nth(2))
        .filter(|name| name.contains("labq-labq-n1-"));
    for name in names {
        lab.shell(&format!(
            "rmdir /sys/fs/cgroup{name} /sys/fs/cgroup/*{name}"
        ));
    }
}

#[test]
#[ignore = "needs root"]
fn tmp_is_booked_against_real_free_space_and_is_private() {
    let lab = Lab::with_head(QUICK_KILL);
    add_isolated_worker(
        &lab,
        "n1",
        "mkdir -p disk; mount -t tmpfs -o size=100m disk disk",
        "--scratch disk",
    );
    lab.labq("submit --tmp 1G --wrap true")
        .fails(1, "1G of scratch on one node; the most is 100M, on n1");

    let ada = Person::new(&lab, "ada");
    let script = "head -c 50M /dev/zero > $TMPDIR/data; stat -c %U:%a $TMPDIR > mode; sleep 600";
    ada.shell(&lab, &format!("labq submit --tmp 60M --wrap '{script}'"))
        .ok();
    assert_eq!(
        lab.read_when_written(&format!("{}/mode", ada.0.name)),
        format!("{}:700\n", ada.0.name)
    );
    lab.output_of("--tmp 35M", "true");
    let second = lab.submit("--tmp 60M", "true");
    lab.await_reason(&second, "60M of scratch to come free");

    let await_room = |mib: std::ops::RangeInclusive<u64>| {
        lab.await_node("n1", |node| {
            mib.contains(&node["scratch_room_mib"].as_u64().unwrap())
        })
    };
    await_room(99..=100);
    lab.shell(&on_node(&lab, "n1", "head -c 45M /dev/zero > disk/outside"))
        .ok();
    await_room(54..=55);
    lab.labq("cancel 1").ok();
    lab.await_state("1", "CANCELLED");
    lab.await_reason(&second, "the scratch disk of n1 has only 5");
    lab.shell(&on_node(&lab, "n1", "rm disk/outside")).ok();
    lab.await_state(&second, "COMPLETED");
}

#[test]
fn a_job_far_beyond_its_tmp_is_ended_and_one_a_little_beyond_is_not() {
    let lab = Lab::with_head(QUICK_KILL);
    add_worker(&lab, "n1", "");
    let fill = |size: &str| {
        format!("head -c {size} /dev/zero > $TMPDIR/data; echo > $LABQ_JOB_ID; sleep 600")
    };
    let modest = lab.submit("--tmp 10M", &fill("12M"));
    lab.read_when_written(&modest);
    let greedy = lab.await_state(&lab.submit("--tmp 10M", &fill("30M")), "FAILED");
    assert_has(
        &greedy["reason"]["text"],
        "on the scratch disk of n1 and had asked for 10M; raise --tmp",
    );
    assert_eq!(lab.job(&modest)["state"], "RUNNING");
}

#[test]
fn each_node_of_a_job_has_its_own_tmpdir_unless_the_user_names_one() {
    let lab = Lab::with_head(QUICK_KILL);
    for name in ["n1", "n2"] {
        add_worker(&lab, name, "");
    }
    let script = "labq srun sh -c 'realpath -e $TMPDIR' | sort; TMPDIR=/mine labq srun -n1 -N1 printenv TMPDIR";
    let output = lab.output_of("-N2", script);
    let [first, second, own] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    assert!(
        first.contains("/n1/") && second.contains("/n2/") && own == "/mine",
        "{output}"
    );
    assert_eq!(
        lab.output_of("--export ALL,TMPDIR=/mine", "echo $TMPDIR"),
        "/mine\n"
    );
    lab.shell("TMPDIR=/inherited labq submit -Q --wait --wrap 'test -d $TMPDIR'")
        .ok();
}

#[test]
fn tmpdir_leaves_room_for_rays_sockets_however_long_the_disks_path_is() {
    let lab = Lab::with_head("");
    let disk = lab.path("long".repeat(30));
    std::fs::create_dir(&disk).unwrap();
    add_worker(&lab, "n1", &format!("--scratch {}", disk.display()));
    for _ in 0..2 {
        let output = lab.output_of("", "echo $TMPDIR; realpath -e $TMPDIR");
        let (tmpdir, real) = output.split_once('\n').unwrap();
        let link = PathBuf::from(tmpdir).parent().unwrap().to_path_buf();
        assert!(link.join("999999999.99").as_os_str().len() <= 107 - 68);
        assert!(real.starts_with(disk.to_str().unwrap()), "{output}");
        // As a cleaner of /tmp would.
        std::fs::remove_file(link).unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_job_that_takes_promised_space_or_the_spools_is_stopped() {
    let lab = Lab::with_head(QUICK_KILL);
    let mounts = "mkdir -p ../n1; mount -t tmpfs -o size=100m,mode=755 disk ../n1";
    add_isolated_worker(&lab, "n1", mounts, "");
    let wait_and_write = "until [ -e go ]; do sleep 0.1; done; head -c 38M /dev/zero > $TMPDIR/f";
    let promised = lab.submit("--tmp 40M", wait_and_write);
    lab.await_state(&promised, "RUNNING");
    lab.output_of("", "head -c 30M /dev/zero > $TMPDIR/f; sleep 1");

    let expect_stop = |options: &str, size: &str, saying: &str| {
        let fill = format!("head -c {size} /dev/zero > $TMPDIR/f; sleep 600");
        let id = lab.submit(options, &fill);
        assert_has(&lab.await_state(&id, "FAILED")["reason"]["text"], saying);
        assert_has(lab.read(&format!("slurm-{id}.out")), "--tmp");
    };
    expect_stop("", "70M", "M on the scratch disk of n1 without --tmp");
    lab.await_node("n1", |node| node["scratch_room_mib"].as_u64() > Some(95));
    expect_stop("--tmp 50M", "70M", "had asked for 50M; raise --tmp");
    lab.write("go", "");
    lab.await_state(&promised, "COMPLETED");

    expect_stop("", "200M", "took space that was kept for others");
    assert_eq!(lab.output_of("", "echo still works"), "still works\n");
}
