//! A longer time limit must pass what a start must.

use crate::story::tell;

/// `s` has started in the gap before `big`.
const BACKFILLED: &str = "r = bob -w n4 --gpus 1; x = cy -w n8 --gpus 1 -t 2:00:00; big = ada --gpus 3; s = bob -w n8 --gpus 1 -t 10";

#[test]
fn an_extension_may_not_delay_a_claim() {
    let steps = |rest: &str| format!("{BACKFILLED}; runs s; {rest}");
    tell(&[
        ("past its start", "", &steps("update s -t 30-0 => ada's job 3 waits for its place; update s -t 0 => at most 2h")),
        ("by a later deadline alike", "", &steps("update s -t 0 --deadline now+5hours => at most 2h")),
        ("up to its start", "", &steps("update s -t 2:00:00; update s -t 5")),
        (
            "in what it leaves over",
            "",
            "r = bob -w n2; x = cy -w n1 -c 60 -t 2:00:00; big = ada -w n1 -c 70; s = bob -w n1 -c 5 -t 10; update s -t 30-0",
        ),
        (
            "a job that would go first anyway",
            "",
            "p = ada -c 80; pass 9h; end p; x = cy -w n7 --gpus 1 -t 60; a = ada -w n7 --gpus 1; update x -t 600",
        ),
        (
            "a claim that waits for a job without a limit",
            "",
            "x = cy -w n8 --gpus 1; boost ada 9h; big = ada --gpus 3; s = bob -w n8 --gpus 1 -t 1; runs s;
             update s -t 31 => at most 30m",
        ),
    ]);
}

#[test]
fn an_extension_keeps_out_of_reservations_and_within_limits() {
    tell(&[
        (
            "maintenance",
            "",
            "a = ada -w n1 -t 10; reserve n1 - - 1h 4h; update a -t 61 => n1 is reserved for maintenance; update a -t 60",
        ),
        (
            "other cards",
            "",
            "a = ada -w n8 --gpus 1 -t 10; reserve n8 2 bob 1h 4h; update a -t 600",
        ),
        (
            "one's own",
            "",
            "a = ada -w n1 -t 10; reserve n1 - ada 1h 4h; update a -t 600",
        ),
        (
            "a number of cards",
            "",
            "a = ada --gpus 1 -t 10; set-aside 7 bob 1h 4h; update a -t 600 => reserved for bob",
        ),
        (
            "a limit",
            "",
            "a = ada --gpus 3 -t 10; limit ada 2 2h; update a -t 600 => may have 2 GPUs",
        ),
        (
            "a spent budget",
            "users.ada.budget = { gpu_hours = 1, per = 'year' }",
            "a = ada --gpus 1 -t 120; pass 61m; update a -t 600 => has used 1",
        ),
        (
            "an admin may",
            "",
            "a = admin -w n1 -t 10; reserve n1 - - 1h 4h; update a -t 600",
        ),
    ]);
}
