//! A head whose state folder is on NFS.

use crate::lab::{Lab, Ran, assert_has};

/// Makes every file system look like NFS.
const SHIM: &str = "#define _GNU_SOURCE\n#include <sys/vfs.h>\n\
    int statfs(const char *path, struct statfs *facts) { facts->f_type = 0x6969; return 0; }\n\
    int statfs64(const char *path, struct statfs64 *facts) { facts->f_type = 0x6969; return 0; }\n";

#[test]
fn a_new_lab_is_refused_there_and_one_that_is_there_starts_with_a_warning() {
    let lab = Lab::with_head("");
    lab.write("nfs.c", SHIM);
    lab.shell("cc -shared -fPIC nfs.c -o nfs.so").ok();
    let on_nfs = |name| {
        let mut head = lab.daemon_command(name, &format!("--head --listen {}", lab.http()));
        head.env("LD_PRELOAD", lab.path("nfs.so"));
        head
    };
    lab.kill("head");
    Ran::of(&mut on_nfs("new")).fails(
        1,
        "is on NFS, where the database can be corrupted; name a folder on a local disk",
    );
    assert!(!lab.dir("new/labq.db").exists());
    lab.add_daemon("head", on_nfs("head"));
    assert_has(lab.log("head"), "is on NFS");
}
