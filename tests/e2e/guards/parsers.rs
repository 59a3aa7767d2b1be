//! Generated text for the parsers that only the executable reaches. The rest are in tests/policy/parsers.rs.

use crate::lab::{Lab, Ran};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use std::collections::HashMap;

fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(1);
    let failure_persistence = None;
    TestRunner::new(ProptestConfig {
        cases,
        rng_seed,
        failure_persistence,
        ..ProptestConfig::default()
    })
}

#[test]
fn any_format_gives_a_listing_or_a_complaint() {
    let lab = Lab::new();
    lab.output_of("-J é世界", "labq srun true");
    lab.submit("--hold --array=1-9:2 -J é世界", "true");
    let width = "([-.]?([0-9]{1,2}|99999999999999999999))?";
    let formats = (
        proptest::string::string_regex(&format!("(%{width}[a-zA-Z%é]?[ |世]?){{0,6}}")).unwrap(),
        proptest::string::string_regex(&format!(
            "((JobID|Name|JobName|State|NodeList|all|é|)[:%]?{width},?){{0,4}}"
        ))
        .unwrap(),
        "[-+,iPtjé#]{0,4}",
    );
    let outcome = runner(40).run(&formats, |(letters, names, order)| {
        for (command, option, format) in [
            ("squeue -t all", "--format", &letters),
            ("squeue -t all", "--Format", &names),
            ("squeue -t all", "--sort", &order),
            ("sinfo", "--format", &letters),
            ("sinfo", "--Format", &names),
            ("sinfo", "--sort", &order),
            ("sprio", "--format", &letters),
            ("sacct", "--format", &names),
            ("sshare", "--format", &names),
        ] {
            let ran = Ran::of(lab.labq_command(command).arg(format!("{option}={format}")));
            prop_assert!(
                ran.status == 0 || (ran.status == 1 && !ran.stderr.is_empty()),
                "{command} {option}: {ran:?}"
            );
            prop_assert!(ran.stdout.len() < 1 << 20, "{command} {option}");
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn pmi_answers_every_line_and_keeps_what_was_put() {
    let lab = Lab::new();
    lab.write(
        "rank",
        r#"while IFS= read -r line; do printf '%s\n' "$line" >&$PMI_FD; head -n1 <&$PMI_FD; done <requests"#,
    );
    let commands = "init|get_maxes|get_appnum|get_universe_size|get_my_kvsname|barrier_in|finalize|spawn|put|get|";
    let noise = format!(
        "(cmd=({commands}))?( (key|value|pmi_version|cmd)?=?(z|[=é\t]|9{{20}}|x{{1100}})?){{0,3}}"
    );
    let line = prop_oneof![
        "cmd=put kvsname=k key=[a-d] value=[a-z=é]{1,9}".prop_map(String::into_bytes),
        "cmd=get kvsname=k key=[a-e]".prop_map(String::into_bytes),
        proptest::string::bytes_regex(&noise).unwrap(),
        vec(11..=255u8, 0..40),
    ];
    let outcome = runner(3).run(&vec(line, 300), |lines| {
        lab.write("requests", [lines.join(&b'\n'), vec![b'\n']].concat());
        let answers = lab.labq("srun --mpi=pmi2 bash rank").ok();
        prop_assert_eq!(answers.lines().count(), lines.len());
        let mut stored = HashMap::new();
        for (line, answer) in lines
            .iter()
            .map(|line| String::from_utf8_lossy(line))
            .zip(answers.lines())
        {
            prop_assert!(answer.starts_with("cmd="), "{line}: {answer}");
            if let Some((key, value)) = line
                .strip_prefix("cmd=put kvsname=k key=")
                .and_then(|rest| rest.split_once(' '))
            {
                stored.insert(key.to_string(), value.to_string());
            } else if let Some(key) = line.strip_prefix("cmd=get kvsname=k key=") {
                prop_assert!(
                    answer.ends_with(
                        stored
                            .get(key)
                            .map_or("key_not_found value=unknown", |value| value)
                    ),
                    "{line}: {answer}"
                );
            }
        }
        Ok(())
    });
    outcome.unwrap();
    // A line without end is cut off, and the step goes on.
    let endless = "tr '\\0' x </dev/zero >&$PMI_FD; echo cut off";
    assert_eq!(
        Ran::of(lab.labq_command("srun --mpi=pmi2 bash -c").arg(endless)).ok(),
        "cut off\n"
    );
}
