//! A laptop that has only curl.

use crate::lab::{Lab, Ran, assert_has};

#[test]
fn the_printed_function_submits_lists_and_follows_over_pinned_https() {
    let lab = Lab::new();
    let function = lab.labq("shell-function").ok();
    assert_has(&function, &lab.https());
    lab.write("labq.sh", &function);
    lab.write("my job.sh", "echo \"$1\" $LABQ_JOB_CPUS");
    lab.write("params.csv", "x\nrow\n");
    for shell in ["sh", "bash"] {
        let laptop = |line: &str| {
            let mut command = lab.command(shell);
            command.env("PATH", "/usr/bin:/bin").env_remove("LABQ_URL");
            Ran::of(command.args(["-c", &format!(". ./labq.sh; {line}")]))
        };
        let submit = format!("labq submit -D {} -c 2", lab.path("").display());
        assert_has(
            laptop(&format!(
                "{submit} --each params.csv 'my job.sh' 'a&b é {{x}}'"
            ))
            .ok(),
            "Submitted job ",
        );
        assert_eq!(laptop("labq logs -f last").ok(), "a&b é row 2\n");
        laptop(&format!("{submit} --hold --wrap true")).ok();
        assert_eq!(laptop("labq queue").ok(), lab.labq("queue").ok());
        assert_eq!(
            laptop("labq show 'my job.sh'").ok(),
            lab.labq("show 'my job.sh'").ok()
        );
        assert_has(laptop("labq cancel last").ok(), "Cancelled job ");
        let refused = laptop("labq submit --mem lots 'my job.sh'");
        assert!(
            refused.status != 0 && refused.stdout.starts_with("labq: --mem: "),
            "{refused:?}"
        );
    }
    let pin = function
        .split("sha256//")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    lab.write(
        "labq.sh",
        function.replace(pin, &format!("{}=", "A".repeat(43))),
    );
    lab.shell(". ./labq.sh; labq queue").fails(90, "pinned");
}

#[test]
fn a_client_that_also_accepts_json_gets_json() {
    let lab = Lab::with_head("");
    lab.submit("", "true");
    let get = |accept: &str| {
        let socket = lab.socket("head");
        lab.shell(&format!(
            "curl -sS --unix-socket {socket} -H 'Accept: {accept}' http://labq/api/v1/jobs"
        ))
        .ok()
    };
    assert_eq!(get("text/plain"), lab.labq("queue --all").ok());
    assert!(get("application/json, text/plain, */*").starts_with("{\"jobs\""));
}
