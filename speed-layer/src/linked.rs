//! The chains that this process has in memory.

use std::collections::BTreeMap;

use brackish_compute::Chain;
use brackish_schemas::{Offsets, Partition};
use parking_lot::Mutex;

/// For each partition of a stream, the longest chain of stored links that this process has merged. Its roles share
/// them, so a link that it writes is not read and merged a second time.
#[derive(Default)]
pub struct Linked(Mutex<BTreeMap<Partition, Chain>>);

impl Linked {
    pub fn get(&self, partition: Partition) -> Option<Chain> {
        self.0.lock().get(&partition).cloned()
    }

    pub fn past(&self, known: &Offsets) -> Vec<(Partition, Chain)> {
        let chains = self.0.lock();
        let longer = chains.iter().filter(|(partition, chain)| chain.end() > known.get(**partition));
        longer.map(|(partition, chain)| (*partition, chain.clone())).collect()
    }

    pub fn offer(&self, partition: Partition, chain: &Chain) {
        let mut chains = self.0.lock();
        if chains.get(&partition).is_none_or(|known| known.end() <= chain.end()) {
            let replaced = chains.insert(partition, chain.clone());
            // Freeing large links takes long, and readers should not wait for it.
            drop(chains);
            drop(replaced);
        }
    }
}
