//! What the sources of one connection share in a process, so that fifty tables do not need fifty sessions.

use std::sync::{Arc, Weak};

use brackish_error::Result;
use brackish_stores::storage::Storage;
use tokio::sync::{Mutex, MutexGuard, Semaphore};

use super::reader::Reader;
use super::slots::SlotRecord;
use super::upstream::{self, Upstream};
use crate::connections::database::Server;

const COPIES_AT_ONCE: usize = 4;

pub struct Hub {
    connection: String,
    pub server: Server,
    pub slot: Arc<SlotRecord>,
    pub reader: Reader,
    session: Mutex<Option<Box<dyn Upstream>>>,
    /// Each copy has a session of its own.
    pub copies: Arc<Semaphore>,
    /// Copies start one at a time, since each may make the slot, and borrows a second one for a moment.
    pub starting: Mutex<()>,
}

/// A hub lives as long as one of its sources runs.
#[derive(Default)]
pub struct Hubs(parking_lot::Mutex<Vec<Weak<Hub>>>);

impl Hubs {
    pub fn get(&self, storage: &Storage, connection: &str, server: &Server) -> Arc<Hub> {
        let mut hubs = self.0.lock();
        hubs.retain(|hub| hub.strong_count() > 0);
        let is_wanted = |hub: &Arc<Hub>| hub.connection == connection && hub.server == *server;
        hubs.iter().filter_map(Weak::upgrade).find(is_wanted).unwrap_or_else(|| {
            let slot = Arc::new(SlotRecord::new(storage, connection));
            let hub = Arc::new(Hub {
                connection: connection.to_owned(),
                server: server.clone(),
                reader: Reader::start(server.clone(), Arc::clone(&slot)),
                slot,
                session: Mutex::default(),
                copies: Arc::new(Semaphore::new(COPIES_AT_ONCE)),
                starting: Mutex::default(),
            });
            hubs.push(Arc::downgrade(&hub));
            hub
        })
    }
}

impl Hub {
    /// Waits for its turn with the shared session.
    pub async fn session(&self) -> Result<Loan<'_>> {
        let mut home = self.session.lock().await;
        let session = match home.take() {
            Some(session) => session,
            None => upstream::connect(&self.server).await?,
        };
        Ok(Loan { session, home })
    }
}

/// A session that is not given back, as after a failure, is closed.
pub struct Loan<'a> {
    pub session: Box<dyn Upstream>,
    home: MutexGuard<'a, Option<Box<dyn Upstream>>>,
}

impl Loan<'_> {
    pub fn give_back(mut self) {
        *self.home = Some(self.session);
    }
}
