//! Limits on a daemon's open connections, so that nobody can use up what the others need.
//!
//! Each user has a limit of their own. Unauthenticated connections share one, and at that limit a new connection evicts
//! the oldest of the origin that has the most: refusing new ones would let idle connections lock everyone out.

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
const CLOSING_DELAY: Duration = Duration::from_secs(1);
/// A connection can take a second descriptor, for its stream from a node, and several people must fit.
const FILES_FOR_EACH_CONNECTION: u64 = 8;
const READS_AT_ONCE: usize = 4;
const EVENTS_AT_ONCE: usize = 32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    /// By origin, such as an address.
    Unauthenticated(String),
    User(String),
    Node(String),
}

/// What all the calls of one holder share. They queue here, and not ahead of everyone else's.
pub struct CallerQueues {
    pub reads: Arc<Semaphore>,
    pub events: Arc<Semaphore>,
    pub forecasts: Arc<Semaphore>,
    pub body_bytes: Arc<Semaphore>,
    pub logs: Arc<Semaphore>,
    /// Of uploads that are still arriving, and are on the head's disk meanwhile.
    pub arriving_bytes: AtomicU64,
}

impl Default for CallerQueues {
    fn default() -> CallerQueues {
        let permits = |count| Arc::new(Semaphore::new(count));
        CallerQueues {
            reads: permits(READS_AT_ONCE),
            events: permits(EVENTS_AT_ONCE),
            body_bytes: permits(limits::BODY_BYTES_AT_ONCE),
            logs: permits(limits::OPEN_LOGS),
            forecasts: permits(1),
            arriving_bytes: AtomicU64::new(0),
        }
    }
}

struct Entry {
    /// The id of the token that it last showed.
    token: Option<u64>,
    closing: CancellationToken,
}

#[derive(Default)]
struct Group {
    /// Oldest first.
    entries: BTreeMap<u64, Entry>,
    queues: Arc<CallerQueues>,
}

#[derive(Default)]
struct Table {
    groups: HashMap<Holder, Group>,
    last_number: u64,
}

impl Table {
    fn insert(&mut self, holder: Holder, number: u64, entry: Entry) -> Arc<CallerQueues> {
        let group = self.groups.entry(holder).or_default();
        group.entries.insert(number, entry);
        group.queues.clone()
    }

    fn remove(&mut self, holder: &Holder, number: u64) -> Option<Entry> {
        let entries = &mut self.groups.get_mut(holder)?.entries;
        let entry = entries.remove(&number);
        if entries.is_empty() {
            self.groups.remove(holder);
        }
        entry
    }

    fn evict_if_full(&mut self, max_unauthenticated: usize) {
        let unauthenticated = self
            .groups
            .iter()
            .filter(|(holder, _)| matches!(holder, Holder::Unauthenticated(_)));
        let count: usize = unauthenticated
            .clone()
            .map(|(_, group)| group.entries.len())
            .sum();
        if count < max_unauthenticated {
            return;
        }
        let oldest = |group: &Group| group.entries.keys().next().copied();
        let largest = unauthenticated
            .max_by_key(|(_, group)| (group.entries.len(), std::cmp::Reverse(oldest(group))));
        if let Some((holder, group)) = largest
            && let Some(number) = oldest(group)
            && let Some(entry) = self.remove(&holder.clone(), number)
        {
            entry.closing.cancel();
        }
    }
}

pub struct ConnectionLimits {
    table: Mutex<Table>,
    max_per_user: usize,
    max_unauthenticated: usize,
}

impl ConnectionLimits {
    pub fn new() -> Arc<ConnectionLimits> {
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let share = usize::try_from(files / FILES_FOR_EACH_CONNECTION).unwrap_or(usize::MAX);
        let max_per_user = share.min(limits::CONNECTIONS);
        let max_unauthenticated = share.min(limits::UNKNOWN_CONNECTIONS);
        Arc::new(ConnectionLimits {
            table: Mutex::default(),
            max_per_user,
            max_unauthenticated,
        })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn admit(self: &Arc<ConnectionLimits>, origin: String) -> Arc<Connection> {
        self.register(origin, None)
    }

    fn register(
        self: &Arc<ConnectionLimits>,
        origin: String,
        host: Option<Arc<Connection>>,
    ) -> Arc<Connection> {
        let closing = host
            .as_ref()
            .map(|host| host.closing.child_token())
            .unwrap_or_default();
        let mut table = self.table();
        let holder = Holder::Unauthenticated(origin.clone());
        table.evict_if_full(self.max_unauthenticated);
        table.last_number += 1;
        let number = table.last_number;
        let queues = table.insert(
            holder.clone(),
            number,
            Entry {
                token: None,
                closing: closing.clone(),
            },
        );
        Arc::new(Connection {
            limits: self.clone(),
            number,
            origin,
            holder_and_queues: Mutex::new((holder, queues)),
            closing,
            expiry: watch::Sender::new(None),
            _host: host,
        })
    }

    /// Closes what was opened with a token that has been revoked.
    pub fn close_by_token(&self, id: u64) {
        let table = self.table();
        let entries = table
            .groups
            .values()
            .flat_map(|group| group.entries.values());
        for entry in entries.filter(|entry| entry.token == Some(id)) {
            entry.closing.cancel();
        }
    }

    pub fn close_by_node(&self, name: &str) {
        let table = self.table();
        let group = table.groups.get(&Holder::Node(name.to_string()));
        for entry in group.iter().flat_map(|group| group.entries.values()) {
            entry.closing.cancel();
        }
    }
}

/// An open connection. It counts against its holder until this is dropped.
pub struct Connection {
    limits: Arc<ConnectionLimits>,
    number: u64,
    pub origin: String,
    holder_and_queues: Mutex<(Holder, Arc<CallerQueues>)>,
    closing: CancellationToken,
    /// When the token that it last showed expires.
    expiry: watch::Sender<Option<Time>>,
    /// Kept so that it can still be closed.
    _host: Option<Arc<Connection>>,
}

impl Connection {
    fn holder_and_queues(&self) -> MutexGuard<'_, (Holder, Arc<CallerQueues>)> {
        self.holder_and_queues
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn queues(&self) -> Arc<CallerQueues> {
        self.holder_and_queues().1.clone()
    }

    /// For a caller who is relayed through this connection, and is closed with it.
    pub fn admit_relayed(self: Arc<Connection>, origin: String) -> Arc<Connection> {
        self.limits.clone().register(origin, Some(self))
    }

    /// The connection has shown whose it is.
    pub fn claim(&self, holder: Holder, token: Option<&Token>) -> Result<(), Refusal> {
        let mut holder_and_queues = self.holder_and_queues();
        let mut table = self.limits.table();
        let most = self.limits.max_per_user;
        if self.closing.is_cancelled() {
            return Err(Code::HeadUnreachable
                .because("labq is closing this connection; call again on a new one"));
        }
        if let Holder::User(user) = &holder
            && holder_and_queues.0 != holder
            && table
                .groups
                .get(&holder)
                .is_some_and(|group| group.entries.len() >= most)
        {
            return Err(Code::TooMany.because(format!(
                "{user} has {most} connections open, which is the most; end some commands that wait or follow"
            )));
        }
        if holder_and_queues.0 != holder {
            table.remove(&holder_and_queues.0, self.number);
        }
        self.expiry
            .send_replace(token.and_then(|token| token.expires_at));
        let token = token.map(|token| token.id);
        let queues = table.insert(
            holder.clone(),
            self.number,
            Entry {
                token,
                closing: self.closing.clone(),
            },
        );
        *holder_and_queues = (holder, queues);
        Ok(())
    }

    async fn token_expires(&self) {
        let mut expiry = self.expiry.subscribe();
        loop {
            let left = expiry
                .borrow_and_update()
                .map(|at| Duration::from_millis(at.millis_since(super::now())));
            match left {
                Some(Duration::ZERO) => return,
                // The clock may be set meanwhile.
                Some(left) => {
                    _ = tokio::time::timeout(left.min(Duration::from_secs(60)), expiry.changed())
                        .await
                }
                None => _ = expiry.changed().await,
            }
        }
    }

    /// Runs `work`, and gives it up if the connection is evicted or its token ends.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let lost = async {
            tokio::select! {
                () = self.closing.cancelled() => {}
                () = self.token_expires() => self.closing.cancel(),
            }

            let is_unauthenticated =
                matches!(self.holder_and_queues().0, Holder::Unauthenticated(_));
            if !is_unauthenticated {
                tokio::time::sleep(CLOSING_DELAY).await;
            }
        };
        tokio::select! {
            done = work => Some(done),
            () = lost => None,
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let holder_and_queues = self.holder_and_queues();
        self.limits
            .table()
            .remove(&holder_and_queues.0, self.number);
    }
}
