//! What `why` and refusals say.

use crate::{
    sim::{Sim, machine},
    story::tell,
};
use labq::model::{Accounts, Ending, Inventory, Outcome};

#[test]
fn it_names_what_is_short_and_who_has_it() {
    tell(&[
        (
            "the shortage",
            "",
            "x = cy -w n8 --gpus 2 -t 2:00:00; a = ada --gpus 3; reason a Resources;
             why a => n8 has 1 of the 3 GPUs free; why a => cy's job 1 has 2 GPUs for up to 2h more; starts a 2h",
        ),
        (
            "a predicted end",
            "",
            "p = cy -w n7 --gpus 1; pass 3h; end p; x = cy -w n7 --gpus 1; pass 1h; a = ada -w n7 --gpus 1;
             why a => for about 2h more; starts a 2h",
        ),
        (
            "an unknown end",
            "",
            "x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1; why a => with no time limit; starts a -",
        ),
        (
            "who is ahead",
            "",
            "x = ada -w n7 --gpus 1 -t 60; a = ada -w n7 --gpus 1 -t 60; b = bob -w n7 --gpus 1 -t 30;
             reason a Priority; why a => bob has used less lately; starts b 1h; starts a 90m",
        ),
        (
            "a limit",
            "users.ada.max.gpus = 1",
            "x = ada --gpus 1; a = ada --gpus 1; why a => user ada may have 1 GPU at once, and has 1",
        ),
    ]);
}

#[test]
fn it_offers_what_would_start_now() {
    tell(&[
        (
            "fewer GPUs",
            "",
            "x = cy -w n8 --gpus 1; a = ada --gpus 3; why a => --gpus 2",
        ),
        (
            "another kind",
            "",
            "x = cy --gpus a100:1 --array 1-4; a = ada --gpus a100:1; why a => any type of GPU",
        ),
        (
            "fewer CPUs",
            "",
            "x = cy -w n1 -c 60; a = ada -w n1 -c 40 --mem 1G; why a => 20",
        ),
        (
            "a limit that fits the gap",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 80; s = bob -w n1; why s => --time",
        ),
    ]);
}

#[test]
fn a_refusal_names_the_one_cause_that_applies() {
    tell(&[
        (
            "the most among nodes with the cards",
            "",
            "refused ada --gpus 2 --mem 900G => with its GPUs, the most is 256G, on n8;
             refused ada --mem 900G => the most is 320G, on n1",
        ),
        (
            "a named node",
            "partitions.small.nodes = 'n1'",
            "refused ada -p small -w n2 => n2 is outside the partition small",
        ),
        (
            "a partition of unknown nodes",
            "partitions.new.nodes = 'n99'",
            "a = ada -p new; why a => no node of the partition new",
        ),
    ]);
}

#[test]
fn a_job_that_only_closed_nodes_could_run_is_told_so() {
    let mut sim = Sim::new(&[
        Inventory {
            accounts: Accounts::All,
            ..machine(4, "", 0)
        },
        Inventory {
            features: ["fast".to_string()].into(),
            ..machine(4, "a100", 1)
        },
        Inventory {
            accounts: Accounts::Only("bob".into()),
            ..machine(16, "", 0)
        },
    ]);
    let lacks_the_flag = "n2 does not run jobs of root: its worker lacks --allow-root";
    for (user, options, saying) in [
        ("root", "--gpus 1", lacks_the_flag),
        ("root", "-C fast", lacks_the_flag),
        ("root", "-w n2", lacks_the_flag),
        ("root", "-w n2 -c 99", lacks_the_flag),
        (
            "ada",
            "-c 16",
            "n3 does not run jobs of ada: its worker is not root. Submit as bob",
        ),
        ("ada", "-c 17", "the most is 4"),
        ("ada", "-w n1 -C fast", "n1 lacks the features fast"),
    ] {
        let refusal = sim.try_submit(user, options).unwrap_err().to_string();
        assert!(refusal.contains(saying), "{options}: {refusal}");
    }
}

#[test]
fn a_waiting_job_names_the_nodes_that_it_keeps_away_from() {
    let mut sim = Sim::new(&[machine(1, "", 0), machine(1, "", 0)]);
    sim.submit("-w n2");
    sim.submit("");
    let attempt = sim.task("2").attempt.unwrap().id;
    sim.report(
        "n1",
        Outcome::unmeasured(attempt, Ending::NoFolder("/data".into())),
    );
    let reason = sim.reason("2");
    assert_eq!(reason.code, "Resources");
    assert!(
        reason.text.contains("keeps away from n1") && reason.text.contains("`labq show 2`"),
        "{reason:?}"
    );
}

#[test]
fn a_forecast_says_how_sure_it_is() {
    tell(&[
        (
            "limits prove it",
            "",
            "x = cy -w n7 --gpus 1 -t 60; a = ada -w n7 --gpus 1 -t 60; b = bob -w n7 --gpus 1; starts a 1h By; starts b 2h By",
        ),
        (
            "a guess, and what follows from it",
            "",
            "p = cy; pass 1h; end p; x = cy -w n7 --gpus 1 -t 600; a = ada -w n7 --gpus 1 -t 60; b = bob -w n7 --gpus 1;
             starts a 1h About; starts b 2h About",
        ),
        (
            "a guess that it does not need",
            "",
            "p = cy; pass 10m; end p; y = cy -w n8; x = bob -w n8 --gpus 3 -t 60; a = ada --gpus 3; starts a 1h By",
        ),
        (
            "the job to blame, also further back",
            "",
            "r = cy -w n1; x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 -t 60; b = bob -w n7 --gpus 1; starts b - Unknown;
             why b => without_limit: Some(Selector { id: 2,",
        ),
    ]);
}

#[test]
fn a_reason_names_only_what_is_short_and_an_idle_card_is_not_always_free() {
    tell(&[
        ("a card", "", "x = cy -w n7 --gpus 1; a = ada -w n7 --gpus 1 --mem 1G; why a => waiting for 1 GPU to come free"),
        (
            "memory",
            "",
            "x = cy -w n8 --mem 250G; cards n8 stranded stranded stranded; a = ada -w n8 --gpus 1 --mem 9G;
             why a => waiting for 9G of memory to come free",
        ),
        (
            "the CPUs that come with a card",
            "",
            "x = cy -w n8 -c 40 --mem 1G; cards n8 free stranded stranded; a = ada --gpus 2; why a => waiting for 32 CPUs to",
        ),
        ("a claim", "", "x = cy -w n8 --gpus 1; cards n8 free free; a = ada --gpus 3; cards n8 claimed claimed"),
        ("a reservation", "", "reserve n8 1 ada 1h 2h; cards n8 free free free; pass 1h; cards n8 free reserved free"),
    ]);
}
