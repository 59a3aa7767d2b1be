//! The loop's thread, and the order of things in one turn.

use super::{
    core::Core,
    handle::{Envelope, EventLoop},
};
use crate::{
    head::{metrics::Activity, notify::Notifier},
    model::{Refusal, Settings},
    store::Store,
    sys,
};
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};
use tokio::sync::watch;

const MAX_COMMANDS_IN_A_TURN: usize = 1000;
/// Also bounds how late a timer is after the clock was set forward.
const LONGEST_SLEEP_MS: u64 = 60_000;

pub fn start(
    store: Store,
    settings: Settings,
    notifier: Notifier,
    activity: Activity,
) -> anyhow::Result<EventLoop> {
    let mut core = Core::new(store, settings, notifier, activity.clone())?;
    let (commands, inbox) = mpsc::channel();
    let (publisher, revision) = watch::channel(0);
    std::thread::Builder::new()
        .name("cluster".into())
        .spawn(move || {
            let ended = catch_unwind(AssertUnwindSafe(|| {
                run(&mut core, &inbox, &publisher, &activity)
            }));
            // A head without its loop must not linger: started again, it has all that was acknowledged.
            if let Err(why) = ended.unwrap_or_else(|_| Err(Refusal::invalid("a bug"))) {
                tracing::error!("the head cannot go on: {why}");
                std::process::exit(1);
            }
        })?;
    Ok(EventLoop { commands, revision })
}

fn run(
    core: &mut Core,
    inbox: &mpsc::Receiver<Envelope>,
    revision: &watch::Sender<u64>,
    activity: &Activity,
) -> Result<(), Refusal> {
    loop {
        let until_timer_ms = core
            .next_timer()
            .map_or(LONGEST_SLEEP_MS, |time| time.millis_since(sys::now()));
        let first =
            match inbox.recv_timeout(Duration::from_millis(until_timer_ms.min(LONGEST_SLEEP_MS))) {
                Ok(command) => Some(command),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
        let began = Instant::now();
        turn(
            core,
            first
                .into_iter()
                .chain(inbox.try_iter())
                .take(MAX_COMMANDS_IN_A_TURN),
            revision,
        )?;
        activity.note_turn(began.elapsed());
    }
}

/// Fails only if the database can no longer be read.
fn turn(
    core: &mut Core,
    commands: impl Iterator<Item = Envelope>,
    revision: &watch::Sender<u64>,
) -> Result<(), Refusal> {
    core.begin();
    let mut replies = Vec::new();
    for command in commands {
        replies.extend(command(core));
        // The next command may look for this one's work in the store.
        core.save();
    }
    core.schedule();
    let result = core.commit();
    if let Err(failure) = &result {
        tracing::error!("{failure}");
        core.recover()?;
    }
    if core.take_has_changed() {
        revision.send_modify(|revision| *revision += 1);
    }
    let mut committed = core.committed();
    for reply in replies {
        reply(result.as_ref().map(|()| &mut committed));
    }
    Ok(())
}
