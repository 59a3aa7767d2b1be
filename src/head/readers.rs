//! Read-only connections, so that listings never hold up the loop.

use super::fair_queue;
use crate::{model::Refusal, store::Store};
use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};
use tokio::sync::Semaphore;

const CONNECTIONS: usize = 8;

pub struct Readers {
    pool: Arc<Pool>,
    permits: Arc<Semaphore>,
}

struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<Store>>,
}

impl Readers {
    pub fn new(path: PathBuf) -> Readers {
        Readers {
            pool: Arc::new(Pool {
                path,
                idle: Mutex::default(),
            }),
            permits: Arc::new(Semaphore::new(CONNECTIONS)),
        }
    }

    /// `query` sees one committed state throughout.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Store) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let own = fair_queue::to_read().await;
        let shared = self.permits.clone().acquire_owned().await;
        let pool = self.pool.clone();
        let run = move || {
            let idle = pool
                .idle
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .pop();
            let store = idle.map_or_else(|| Store::open_read_only(&pool.path), Ok)?;
            store.begin()?;
            let result = query(&store);
            store.roll_back()?;
            pool.idle
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(store);
            result
        };
        fair_queue::run_holding((own, shared), run).await?
    }
}
