//! How a sweep's values, tables and placeholders are read.

use labq::{
    model::{Request, Sweep, placeholders},
    options::{sweep, sweep_request},
};

fn parameters(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs
        .iter()
        .map(|&(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn only_a_parameter_in_single_braces_is_replaced() {
    let values = parameters(&[("lr", "{seed}"), ("seed", "7")]);
    for (text, filled) in [
        ("--lr={lr}-{seed}", "--lr={seed}-7"),
        ("{{seed}} {{other}} {other}", "{seed} {other} {other}"),
        ("${seed} ${a:{seed}} {seed}", "${seed} ${a:{seed}} 7"),
        (r#"{"seed": {seed}}"#, r#"{"seed": 7}"#),
        ("{{.State}} {} { é{", "{{.State}} {} { é{"),
    ] {
        assert_eq!(placeholders::fill(text, &values), filled);
    }
}

#[test]
fn a_value_adds_no_folder_to_a_path() {
    for (value, path) in [
        ("a/b", "a_b/x"),
        ("..", "__/x"),
        ("", "_/x"),
        ("~", "_/x"),
        ("$HOME", "_HOME/x"),
        ("0.5", "0.5/x"),
    ] {
        assert_eq!(
            placeholders::fill_path("{v}/x", &parameters(&[("v", value)])),
            path
        );
    }
}

#[test]
fn a_grid_is_split_at_commas_outside_brackets_and_quotes() {
    let values = |text| sweep::grid(text).map(|axis| axis.rows.concat());
    assert_eq!(
        values(r#"v=1, [2,3],"a,""b""",x=y,"""#).unwrap(),
        ["1", "[2,3]", r#"a,"b""#, "x=y", ""]
    );
    for (text, why) in [
        ("lr", "has no values"),
        ("lr=1,", "is empty"),
        ("a-b=1", "cannot name"),
        ("v=[1,2", "never closed"),
    ] {
        assert!(values(text).unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn a_table_gives_the_same_however_it_was_saved() {
    let clean = sweep::table(b"lr,name\n0.1,a b\n0.2,c\n").unwrap();
    let utf16 = "\u{feff}lr\tname\r\n0.1\ta b\r\n0.2\tc\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    assert_eq!(sweep::table(&Vec::from_iter(utf16)).unwrap(), clean);
    for text in [
        "\u{feff}lr;name;;\r\n0.1;a b;;\r\n;;;\r\n0.2;c;;",
        "sep=;\nlr;name\n0.1;a b\n0.2;c\n",
        "lr, name\r0.1, a b\r0.2, c\r",
        "\"lr\", \"name\"\n\"0.1\", \"a b\"\n\"0.2\", \"c\"\n",
        ",lr,name\n0,0.1,a b\n1,0.2,c\n",
        "lr,name\n0.1,a b\nlr,name\n0.2,c\n",
    ] {
        assert_eq!(
            sweep::table(text.as_bytes()).as_ref(),
            Ok(&clean),
            "{text:?}"
        );
    }
    assert_eq!(
        sweep::table(b"sizes\n\"64,64\"\n").unwrap().rows,
        [["64,64"]]
    );
}

#[test]
fn an_ambiguous_table_is_refused_with_the_cause() {
    for (text, why) in [
        (
            "lr;seed\n1,5;1\n",
            "line 2, column lr: 1,5 could have a decimal comma",
        ),
        ("lr,seed\n\"0,5\",1\n", "decimal comma"),
        ("steps\n\"1,000\"\n", "thousands separator"),
        ("lr,lr\n1,2\n", "given twice"),
        ("0.1,1\n0.2,2\n", "first row must name"),
        ("lr,name\n1,\"a\n2,b\n", "close its quote"),
        ("lr,seed\r\n1\r\n", "line 2 has 1 cells"),
        ("lr,,seed\n1,x,2\n", "column 2 has no name"),
        ("lr,seed\n", "only one line"),
    ] {
        let error = sweep::table(text.as_bytes()).unwrap_err();
        assert!(error.contains(why), "{text:?}: {error}");
    }
}

#[test]
fn a_placeholder_that_a_shell_would_read_or_that_is_misspelt_is_refused() {
    let axes = ["lr=1", "batch_size=2"].map(|text| sweep::grid(text).unwrap());
    let sweep = Sweep { axes: axes.into() };
    for (command, why) in [
        ("sh -c 'echo {lr}'", "$LABQ_PARAM_lr"),
        (
            "srun env A=1 /bin/bash -euo pipefail -c 'echo {lr}'",
            "$LABQ_PARAM_lr",
        ),
        ("bash --noprofile -lc -- 'echo {lr}'", "$LABQ_PARAM_lr"),
        ("flock lock -c 'echo {lr}'", "$LABQ_PARAM_lr"),
        ("ssh box echo {lr}", "$LABQ_PARAM_lr"),
        ("train {LR}", "did you mean {lr}"),
        ("train {batch-size}", "did you mean {batch_size}"),
        ("train {bach_sise}", "did you mean {batch_size}"),
        ("sh -c 'echo $1 ${lr} {{lr}}' _ {lr}", ""),
        ("bash run.sh -c {lr}", ""),
        ("train --mode parallel {lr} {epoch} {{LR}}", ""),
    ] {
        let mut request = Request {
            args: shlex::split(command).unwrap(),
            ..Request::default()
        };
        match sweep_request::apply(&sweep, &mut request, &[], b"") {
            Ok(_) => assert_eq!(why, "", "{command}"),
            Err(refusal) => assert!(
                !why.is_empty() && refusal.detail.contains(why),
                "{command}: {refusal}"
            ),
        }
    }
}
