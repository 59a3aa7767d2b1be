//! Nodes and cards that are set aside.

use crate::story::tell;

#[test]
fn only_their_users_run_there() {
    tell(&[
        (
            "a node for a user",
            "",
            "reserve n8 - ada 0s 2h; b = bob --gpus 2; reason b Reservation; a = ada --gpus 1 -w n8; runs a;
             starts b 2h; restart; waits b; pass 2h; runs b",
        ),
        (
            "a card for a user",
            "",
            "reserve n8 1 ada 0s 2h; b = bob -w n8 --gpus 1 --array 1-3; runs b*2; a = ada -w n8 --gpus 1; runs a",
        ),
        (
            "maintenance",
            "",
            "reserve n7 - - 0s 2h; a = admin -w n7 --gpus 1; waits a; why a => n7 is reserved for maintenance;
             pass 2h; runs a",
        ),
        (
            "beforehand, only what ends in time",
            "",
            "reserve n1 - - 2h 4h; long = ada -w n1 -t 3:00:00; open = ada -w n1; short = ada -w n1 -t 1:00:00;
             runs short; waits long open",
        ),
        ("others go elsewhere", "", "reserve n1 - ada 0s 2h; b = bob -c 20; on b n2"),
        (
            "running jobs are left alone",
            "",
            "b = bob -w n7 --gpus 1; reserve n7 - ada 0s 2h; a = ada -w n7 --gpus 1; runs b; waits a",
        ),
    ]);
}

#[test]
fn a_number_of_cards_is_kept_whichever_they_are_and_lent_to_preemptible_jobs() {
    tell(&[
        (
            "others get the rest",
            "",
            "set-aside 2 ada 0s 2h; cards n8 free reserved reserved; b = bob --gpus 1 --array 1-9; runs b*5;
             reason b Reservation; restart; runs b*5; a = ada --gpus 2; runs a",
        ),
        ("it ends by itself", "", "set-aside 2 ada 0s 2h; b = bob --gpus 1 --array 1-9; pass 2h; runs b*7"),
        (
            "the first cards to come free",
            "",
            "b = bob --gpus 1 --array 1-20; set-aside 2 ada 0s 2h; end b b; runs b*5; end b; runs b*5;
             a = ada --gpus 1 --array 1-3; runs a*2",
        ),
        (
            "what its user has counts",
            "",
            "a = ada --gpus 1 -w n4; set-aside 2 ada 0s 2h; b = bob --gpus 1 --array 1-9; runs b*5",
        ),
        (
            "lent, and taken back",
            "",
            "set-aside 2 ada 0s 2h; b = bob --gpus 1 --array 1-9; p = cy --gpus 1 --array 1-9 --preemptible;
             runs b*5 p*2; a = ada --gpus 1; pass 1s; runs a b*5 p*1; end a; runs b*5 p*2",
        ),
        ("of one type", "", "set-aside a2000:3 ada 0s 2h; b = bob --gpus 1 --array 1-9; on b n7 n8 n8 n8"),
        (
            "beforehand, only what ends in time",
            "",
            "set-aside 7 ada 2h 4h; long = bob --gpus 1; short = bob --gpus 1 -t 60; waits long; runs short",
        ),
        (
            "no more than there are",
            "",
            "set-aside 5 ada 0s 2h; set-aside 3 bob 1h 3h => the reservation ada-0s; set-aside 8 bob 2h 3h => only 7 GPUs;
             set-aside 2 bob 1h 3h",
        ),
    ]);
}
