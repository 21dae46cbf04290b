//! The chains that this process has in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use brackish_compute::Chain;
use brackish_schemas::{Offsets, Partition};
use parking_lot::Mutex;

/// For each partition of a stream, the longest chain of stored links that this process has merged. Its roles share
/// them, so a link that it writes is not read and merged a second time.
#[derive(Default)]
pub struct Linked {
    chains: Mutex<BTreeMap<Partition, Chain>>,
    writers: Mutex<BTreeMap<Partition, Weak<Writing>>>,
}

/// While it lasts, this process writes a partition's links and offers each one. The store then has nothing new.
pub struct Writing;

impl Linked {
    pub fn writing(&self, partition: Partition) -> Arc<Writing> {
        let writing = Arc::new(Writing);
        self.writers.lock().insert(partition, Arc::downgrade(&writing));
        writing
    }

    pub fn is_written_here(&self, partition: Partition) -> bool {
        self.writers.lock().get(&partition).is_some_and(|writing| writing.strong_count() > 0)
    }

    pub fn get(&self, partition: Partition) -> Option<Chain> {
        self.chains.lock().get(&partition).cloned()
    }

    pub fn past(&self, known: &Offsets) -> Vec<(Partition, Chain)> {
        let chains = self.chains.lock();
        let longer = chains.iter().filter(|(partition, chain)| chain.end() > known.get(**partition));
        longer.map(|(partition, chain)| (*partition, chain.clone())).collect()
    }

    pub fn offer(&self, partition: Partition, chain: &Chain) {
        let mut chains = self.chains.lock();
        if chains.get(&partition).is_none_or(|known| known.end() <= chain.end()) {
            let replaced = chains.insert(partition, chain.clone());
            // Freeing large links takes long, and readers should not wait for it.
            drop(chains);
            drop(replaced);
        }
    }
}
