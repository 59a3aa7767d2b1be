//! Boosts and limits for one user, which end by themselves.

use crate::story::tell;

#[test]
fn they_hold_for_their_time_and_through_a_restart() {
    tell(&[
        (
            "a boost, also for later jobs",
            "",
            "x = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1; boost ada 2h; a = ada -w n7 --gpus 1; restart; end x; runs a",
        ),
        (
            "and no longer",
            "",
            "x = ada -w n7 --gpus 1; b = bob -w n7 --gpus 1; boost ada 2h; a = ada -w n7 --gpus 1; pass 2h; end x; runs b",
        ),
        (
            "a limit",
            "",
            "limit ada 2 2h; a = ada --gpus 1 --array 1-5; restart; runs a*2; why a => 2 GPUs at once for another 2h;
             pass 2h; runs a*5",
        ),
        ("a job that is too large for it waits for its end", "", "limit ada 1 2h; a = ada --gpus 3; waits a; pass 2h; runs a"),
        (
            "it can raise a configured one",
            "users.ada.max.gpus = 1",
            "refused ada --gpus 3 => 1 GPU at once; limit ada 3 2h; a = ada --gpus 3; runs a; pass 2h; runs a;
             refused ada --gpus 3 => 1 GPU at once",
        ),
        ("it must end in the future", "", "boost ada 0s => in the future"),
    ]);
}
