//! Who holds each open connection of a daemon, so that nobody can use up what the others need.
//!
//! A connection is a stranger's until it has shown whose it is. Strangers share a fixed number of seats, and a newcomer
//! takes the oldest seat of the origin that has the most: refusing newcomers would let idle connections lock everyone out.

use crate::model::{Code, Refusal, Time, Token, limits};
use nix::sys::resource::{Resource, getrlimit};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicU64},
    time::Duration,
};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

/// The call that revokes a credential may have come with it, and still gets its answer.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// A connection can take a second descriptor, for its stream from a node, and several people must fit.
const FILES_FOR_EACH_CONNECTION: u64 = 8;
const READS_AT_ONCE: usize = 4;
const EVENTS_AT_ONCE: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    /// By origin, such as an address.
    Stranger(String),
    User(String),
    Node(String),
}

/// What all the calls of one holder share. They queue here, and not ahead of everyone else's.
pub struct Lane {
    pub reads: Arc<Semaphore>,
    pub events: Arc<Semaphore>,
    pub body_bytes: Arc<Semaphore>,
    pub logs: Arc<Semaphore>,
    /// Of uploads that are still arriving, and are on the head's disk meanwhile.
    pub arriving_bytes: AtomicU64,
}

impl Default for Lane {
    fn default() -> Lane {
        let [reads, events, body_bytes, logs] =
            [READS_AT_ONCE, EVENTS_AT_ONCE, limits::BODY_BYTES_AT_ONCE, limits::OPEN_LOGS]
                .map(|permits| Arc::new(Semaphore::new(permits)));
        Lane { reads, events, body_bytes, logs, arriving_bytes: AtomicU64::new(0) }
    }
}

struct Entry {
    /// The id of the token that it last showed.
    token: Option<u64>,
    dismissal: CancellationToken,
}

#[derive(Default)]
struct Group {
    /// Oldest first.
    entries: BTreeMap<u64, Entry>,
    lane: Arc<Lane>,
}

#[derive(Default)]
struct Plan {
    groups: HashMap<Holder, Group>,
    last_number: u64,
}

impl Plan {
    fn insert(&mut self, holder: Holder, number: u64, entry: Entry) -> Arc<Lane> {
        let group = self.groups.entry(holder).or_default();
        group.entries.insert(number, entry);
        group.lane.clone()
    }

    fn remove(&mut self, holder: &Holder, number: u64) -> Option<Entry> {
        let entries = &mut self.groups.get_mut(holder)?.entries;
        let entry = entries.remove(&number);
        if entries.is_empty() {
            self.groups.remove(holder);
        }
        entry
    }

    fn make_room_for_a_stranger(&mut self, most: usize) -> Option<()> {
        let strangers = || self.groups.iter().filter(|(holder, _)| matches!(holder, Holder::Stranger(_)));
        (strangers().map(|(_, group)| group.entries.len()).sum::<usize>() >= most).then_some(())?;
        let oldest = |group: &Group| group.entries.keys().next().copied();
        let (holder, group) =
            strangers().max_by_key(|(_, group)| (group.entries.len(), std::cmp::Reverse(oldest(group))))?;
        let (holder, number) = (holder.clone(), oldest(group)?);
        self.remove(&holder, number).map(|entry| entry.dismissal.cancel())
    }
}

pub struct Seats {
    plan: Mutex<Plan>,
    for_each_user: usize,
    for_strangers: usize,
}

impl Seats {
    pub fn new() -> Arc<Seats> {
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let share = usize::try_from(files / FILES_FOR_EACH_CONNECTION).unwrap_or(usize::MAX);
        let (for_each_user, for_strangers) = (share.min(limits::CONNECTIONS), share.min(limits::UNKNOWN_CONNECTIONS));
        Arc::new(Seats { plan: Mutex::default(), for_each_user, for_strangers })
    }

    fn plan(&self) -> MutexGuard<'_, Plan> {
        self.plan.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn admit(self: &Arc<Seats>, origin: String) -> Arc<Seat> {
        self.seat(origin, None)
    }

    fn seat(self: &Arc<Seats>, origin: String, host: Option<Arc<Seat>>) -> Arc<Seat> {
        let dismissal = host.as_ref().map(|host| host.dismissal.child_token()).unwrap_or_default();
        let (mut plan, holder) = (self.plan(), Holder::Stranger(origin.clone()));
        plan.make_room_for_a_stranger(self.for_strangers);
        plan.last_number += 1;
        let number = plan.last_number;
        let lane = plan.insert(holder.clone(), number, Entry { token: None, dismissal: dismissal.clone() });
        Arc::new(Seat {
            seats: self.clone(),
            number,
            origin,
            place: Mutex::new((holder, lane)),
            dismissal,
            expiry: watch::Sender::new(None),
            _host: host,
        })
    }

    /// Closes what was opened with a token that has been revoked.
    pub fn dismiss_token(&self, id: u64) {
        let plan = self.plan();
        let entries = plan.groups.values().flat_map(|group| group.entries.values());
        entries.filter(|entry| entry.token == Some(id)).for_each(|entry| entry.dismissal.cancel());
    }

    pub fn dismiss_node(&self, name: &str) {
        let plan = self.plan();
        let group = plan.groups.get(&Holder::Node(name.to_string()));
        group.iter().flat_map(|group| group.entries.values()).for_each(|entry| entry.dismissal.cancel());
    }
}

/// One connection's, for as long as this lives.
pub struct Seat {
    seats: Arc<Seats>,
    number: u64,
    pub origin: String,
    place: Mutex<(Holder, Arc<Lane>)>,
    dismissal: CancellationToken,
    /// When the token that it last showed expires.
    expiry: watch::Sender<Option<Time>>,
    /// Kept so that it can still be dismissed.
    _host: Option<Arc<Seat>>,
}

impl Seat {
    fn place(&self) -> MutexGuard<'_, (Holder, Arc<Lane>)> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lane(&self) -> Arc<Lane> {
        self.place().1.clone()
    }

    /// For a caller who is relayed through this connection, and is dismissed with it.
    pub fn admit_guest(self: Arc<Seat>, origin: String) -> Arc<Seat> {
        self.seats.clone().seat(origin, Some(self))
    }

    /// The connection has shown whose it is.
    pub fn claim(&self, holder: Holder, token: Option<&Token>) -> Result<(), Refusal> {
        let (mut place, mut plan, most) = (self.place(), self.seats.plan(), self.seats.for_each_user);
        if self.dismissal.is_cancelled() {
            return Err(Code::HeadUnreachable.because("labq is closing this connection; call again on a new one"));
        }
        if let Holder::User(user) = &holder
            && place.0 != holder
            && plan.groups.get(&holder).is_some_and(|group| group.entries.len() >= most)
        {
            return Err(Code::TooMany.because(format!(
                "{user} has {most} connections open, which is the most; end some commands that wait or follow"
            )));
        }
        if place.0 != holder {
            plan.remove(&place.0, self.number);
        }
        self.expiry.send_replace(token.and_then(|token| token.expires_at));
        let token = token.map(|token| token.id);
        let lane = plan.insert(holder.clone(), self.number, Entry { token, dismissal: self.dismissal.clone() });
        *place = (holder, lane);
        Ok(())
    }

    async fn token_expires(&self) {
        let mut expiry = self.expiry.subscribe();
        loop {
            let left = expiry.borrow_and_update().map(|at| Duration::from_millis(at.millis_since(super::now())));
            match left {
                Some(Duration::ZERO) => return,
                // The clock may be set meanwhile.
                Some(left) => _ = tokio::time::timeout(left.min(Duration::from_secs(60)), expiry.changed()).await,
                None => _ = expiry.changed().await,
            }
        }
    }

    /// Gives `work` up once the seat is lost.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let lost = async {
            tokio::select! {
                () = self.dismissal.cancelled() => {}
                () = self.token_expires() => self.dismissal.cancel(),
            }

            let is_stranger = matches!(self.place().0, Holder::Stranger(_));
            if !is_stranger {
                tokio::time::sleep(LAST_WORDS).await;
            }
        };
        tokio::select! {
            done = work => Some(done),
            () = lost => None,
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let place = self.place();
        self.seats.plan().remove(&place.0, self.number);
    }
}
