//! Shared areas: mounts, `$SCRATCH`, quotas and the purge.

use super::{QUICK_KILL, add_isolated_worker, add_worker, on_node};
use crate::{
    as_root::Person,
    lab::{Lab, assert_has, own_user, until},
    notify::servers::{mail_table, smtp},
};
use std::process::Stdio;

/// Has the head take `shared` for the scratch area, with these further lines.
fn configure(lab: &Lab, lines: &str) {
    lab.shell("mkdir -pm 1777 shared").ok();
    let path = lab.path("shared");
    lab.write(
        "../labq.toml",
        format!("{QUICK_KILL}[areas.scratch]\npath = {path:?}\n{lines}"),
    );
    lab.labq("reload").ok();
}

#[test]
#[ignore = "needs root"]
fn a_node_whose_mount_is_missing_or_hung_gets_no_jobs_and_stays_alive() {
    let lab = Lab::with_head("");
    configure(&lab, "");
    add_isolated_worker(
        &lab,
        "n1",
        "echo server:/s $PWD/shared nfs > fstab; mount --bind fstab /etc/fstab",
        "",
    );
    let first = lab.submit("", "echo $SCRATCH; sleep 600");
    lab.await_reason(&first, "shared is not mounted");
    lab.shell(&on_node(&lab, "n1", "mount --bind shared shared"))
        .ok();
    assert_eq!(
        lab.read_when_written("slurm-1.out").trim(),
        lab.path("shared/root").to_str().unwrap()
    );

    // A FUSE mount whose server never answers, for as long as its input stays open.
    let hang = "exec 3<>/dev/fuse; mount -ic -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead $PWD/shared; cat";
    let mut server = lab
        .command("bash")
        .args(["-c", &on_node(&lab, "n1", hang)])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    lab.await_node("n1", |node| {
        node["reason"]
            .to_string()
            .contains("shared does not answer")
    });
    let second = lab.submit("", "true");
    lab.await_reason(&second, "n1 lacks the area scratch");
    assert_has(lab.labq("storage").ok(), "on n1 it does not answer");
    assert_has(lab.labq("storage --refresh").stderr, "no node can reach");
    assert_has(lab.labq("logs 1").ok(), "shared/root");
    lab.labq("cancel 1").ok();
    lab.await_state(&first, "CANCELLED");

    assert!(server.wait().unwrap().success());
    lab.shell(&on_node(&lab, "n1", "umount -cl $PWD/shared"))
        .ok();
    lab.await_state(&second, "COMPLETED");
}

#[test]
fn a_user_over_quota_is_told_and_on_request_waits_until_they_have_cleaned_up() {
    let lab = Lab::with_head("");
    let mails = smtp(&lab, None);
    let user = own_user();
    configure(&lab, &format!("quota = '2M'\n{}", mail_table(&lab)));
    add_worker(&lab, "n1", "");
    lab.output_of(
        "",
        "head -c 3M /dev/zero > $SCRATCH/data; ln $SCRATCH/data $SCRATCH/same",
    );
    let listing = lab.labq("storage --refresh").ok();
    let row = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    assert_has(
        row.collect::<Vec<_>>().join("\n"),
        &format!("scratch {user} 3M 2M 2 over quota"),
    );
    assert_has(mails.next().subject(), &format!("{user} is over quota"));
    let told = lab.labq("submit --wait --wrap true");
    assert!(
        told.status == 0 && told.stderr.contains("over a quota of 2M"),
        "{told:?}"
    );

    configure(&lab, "quota = '2M'\nhold_over_quota = true");
    let held = lab.submit("", "true");
    lab.kill("head");
    lab.start("head");
    lab.await_node("n1", |node| node["reason"].is_null());
    lab.await_reason(&held, "over a quota of 2M; remove files");
    lab.shell("rm shared/*/*; labq storage --refresh").ok();
    lab.await_state(&held, "COMPLETED");
}

#[test]
#[ignore = "needs root"]
fn the_purge_gives_notice_spares_the_busy_and_never_leaves_the_area() {
    let lab = Lab::with_head("");
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| Person::new(&lab, name));
    let [a, b, e] = [&ada, &bob, &eve].map(|person| format!("shared/{}", person.0.name));
    let mails = smtp(&lab, None);
    configure(&lab, "");
    ada.shell(&lab, "mkdir precious; touch precious/file").ok();
    eve.shell(&lab, &format!("touch file; ln -s $PWD ../{e}"))
        .ok();
    let litter = "touch old reused; mkdir -p sub mounted; touch sub/old; ln -s ~/precious link";
    ada.shell(
        &lab,
        &format!("HOME=$PWD; mkdir -m 700 ../{a}; cd ../{a}; {litter}"),
    )
    .ok();
    bob.shell(
        &lab,
        &format!("mkdir ../{b}; touch ../{b}/old; labq submit --hold --wrap true"),
    )
    .ok();
    add_isolated_worker(
        &lab,
        "n1",
        &format!("mount --bind {}/precious {a}/mounted", ada.0.name),
        "",
    );
    let files = || {
        lab.shell("cd shared; find . -mindepth 2 ! -type d | sed 's/-labq[^/]*//' | sort | xargs")
            .ok()
    };
    let all = "./ada/link ./ada/old ./ada/reused ./ada/sub/old ./bob/old\n";
    lab.labq("storage purge").fails(1, "nothing is purged");
    until("the area is measured", || {
        !lab.get("storage")["areas"][0]["measured_at"].is_null()
    });

    configure(
        &lab,
        &format!(
            "purge_after = '1s'\npurge_notice = '3s'\n{}",
            mail_table(&lab)
        ),
    );
    let dry_run = || ada.shell(&lab, "labq storage purge --dry-run").ok();
    until("all is stale", || {
        lab.labq("storage purge --dry-run")
            .ok()
            .matches("\n  ")
            .count()
            == 5
    });
    assert!(
        dry_run().contains("would be announced")
            && dry_run().ends_with("  link\n  old\n  reused\n  sub/old\n")
    );
    assert!(!dry_run().contains(&b));
    ada.shell(&lab, "labq storage purge")
        .fails(4, "only an admin");

    assert_has(
        lab.labq("storage purge").ok(),
        "announced, and to be removed in 3s",
    );
    ada.shell(&lab, &format!("touch ../{a}/reused ../{a}/later"))
        .ok();
    assert_eq!(files().replace("./ada/later ", ""), all);
    assert_has(
        mails.next().subject(),
        &format!("Files of {} in", ada.0.name),
    );
    assert_has(ada.shell(&lab, "labq storage").stderr, "will be removed");
    until("the notice has run out", || {
        dry_run().contains("would be removed")
    });
    until("bob's has too", || {
        lab.labq("storage purge").ok().contains("spared while")
    });
    assert_eq!(files(), "./ada/later ./ada/reused ./bob/old\n");
    assert!(ada.0.dir.join("precious/file").exists() && eve.0.dir.join("file").exists());
    assert!(!lab.path(&a).join("sub").exists());
    lab.shell("labq cancel 1; labq storage purge").ok();
    assert!(!lab.path(&b).join("old").exists());

    // Someone else's link in the place of a user's folder does not become their $SCRATCH.
    lab.shell(&format!("rmdir {b}")).ok();
    eve.shell(&lab, &format!("ln -s $PWD ../{b}")).ok();
    bob.shell(&lab, "labq submit --wait --wrap 'touch $SCRATCH/leak'")
        .fails(1, "is not a folder of");
}

#[test]
fn an_area_that_could_do_harm_is_refused() {
    let lab = Lab::with_head("");
    let wrong = [
        (
            "[areas.home]\npath = '/home'\npurge_after = '30d'",
            "only shared scratch is purged",
        ),
        ("[areas.scratch]\npath = '/'", "needs a folder's whole path"),
        (
            "[areas.scratch]\npath = 'scratch'",
            "needs a folder's whole path",
        ),
        (
            "[areas.scratch]\npath = '/s'\npurge_after = '1d'\npurge_notice = '0s'",
            "cannot be 0",
        ),
        (
            "[areas.scratch]\npath = '/s'\n[areas.home]\npath = '/s/home'",
            "overlap",
        ),
        (
            "[areas.scratch]\npath = '/s'\nhold_over_quota = true",
            "needs a quota",
        ),
        (
            "[areas.scratch]\npath = '/s'\nquotas.ada = 5",
            "needs quotes and a unit",
        ),
    ];
    for (config, why) in wrong {
        lab.write("../labq.toml", config);
        lab.labq("reload").fails(2, why);
    }
}

#[test]
#[ignore = "needs root"]
fn mounts_that_hang_within_an_area_are_named_and_all_else_is_measured_and_purged() {
    let lab = Lab::with_head("");
    lab.shell("mkdir -p shared/root/deep/dead shared/gone other/root; echo | tee {shared,other}/root/file")
        .ok();
    let other = lab.path("other");
    configure(
        &lab,
        &format!("purge_after = '60d'\n[areas.other]\npath = {other:?}\n"),
    );
    add_isolated_worker(&lab, "n1", "true", "");
    until("both areas can be measured", || {
        lab.labq("storage --refresh").stderr.is_empty()
    });

    let hang = |fd: u32, folder: &str| {
        format!(
            "exec {fd}<>/dev/fuse; mount -ic -t fuse -o fd={fd},rootmode=40000,user_id=0,group_id=0 dead $PWD/shared/{folder}"
        )
    };
    let script = format!(
        "{}; {}; echo > hung; cat",
        hang(3, "root/deep/dead"),
        hang(4, "gone")
    );
    let mut server = lab
        .command("bash")
        .args(["-c", &on_node(&lab, "n1", &script)])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    lab.read_when_written("hung");
    let view = lab.labq("storage --refresh --json").json();
    for area in view["areas"].as_array().unwrap() {
        assert_eq!(area["users"][0]["files"], 1, "{area}");
    }
    let table = lab.labq("storage").ok();
    assert_has(&table, "shared/root/deep/dead does not answer");
    assert_has(&table, "shared/gone does not answer");
    assert_has(lab.log("head"), "shared/gone does not answer");
    assert_eq!(
        lab.labq("storage purge --dry-run").ok(),
        "No file is stale.\n"
    );

    drop(server.stdin.take());
    server.wait().unwrap();
    assert!(
        !lab.labq("storage --refresh")
            .ok()
            .contains("does not answer")
    );
}
