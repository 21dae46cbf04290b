//! Freeing the log that a database keeps for sources that are gone, and measuring what it keeps for the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brackish_error::{Context, Result};
use brackish_node::Node;
use brackish_stores::Register;

use super::connection_of;
use super::slots::{Slot, Slots};
use super::upstream::{self, Upstream, promptly};
use crate::connections::database::Server;
use crate::connections::{Connection, Connections};

pub struct Keeper {
    node: Arc<Node>,
    register: Register<Slots>,
    /// Users remove a connection together with its sources, so each is remembered.
    servers: BTreeMap<String, Server>,
    /// The slots that could not be dropped for lack of their connection. Each is logged once.
    stranded: BTreeSet<String>,
}

impl Keeper {
    pub fn new(node: &Arc<Node>) -> Self {
        Self {
            node: Arc::clone(node),
            register: Slots::register(&node.stores.storage),
            servers: BTreeMap::new(),
            stranded: BTreeSet::new(),
        }
    }

    async fn connect(&self, connection: &str) -> Result<Box<dyn Upstream>> {
        upstream::connect(self.servers.get(connection).context("the settings have no such connection")?).await
    }

    /// Drops the slots that no applied source uses.
    pub async fn release(&mut self, connections: &Connections) -> Result<()> {
        for (name, connection) in connections.all() {
            if let Connection::Sql(server) = connection {
                self.servers.insert(name.to_owned(), server.clone());
            }
        }
        // A hold that is made after this reading may be of a source that the definitions read below do not have yet.
        let seen = self.register.get().await?;
        if *seen == Slots::default() {
            return Ok(());
        }
        let (_, program) = self.node.programs.applied().await?;
        let was_seen = |id: &str| seen.in_use.values().flat_map(|slot| slot.holds.values()).any(|hold| hold.id == id);
        let release = |slots: &mut Slots| {
            slots.release(|connection, source, hold| {
                was_seen(&hold.id)
                    && program.definitions.sources.get(source).and_then(connection_of) != Some(connection)
            });
            Result::<_>::Ok(slots.clone())
        };
        let mut outcome = Ok(());
        let Slots { in_use, retired } = self.register.change(release).await?;
        for (connection, slot) in in_use.iter().filter(|(_, slot)| slot.has_spare_table) {
            let trimmed = self.trim_publication(connection, slot).await;
            outcome = outcome.and(trimmed.with_context(|| format!("the connection `{connection}`")));
        }
        for (slot, connection) in retired {
            if self.servers.contains_key(&connection) {
                let dropped = self.drop_slot(&slot, &connection).await;
                outcome =
                    outcome.and(dropped.with_context(|| format!("cannot drop the slot {slot} of `{connection}`")));
            } else if self.stranded.insert(slot.clone()) {
                tracing::warn!(
                    "the database that was the connection `{connection}` may still keep its log for us. Add that \
                     connection again, or run there: SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION {slot}"
                );
            }
        }
        outcome
    }

    /// A table that a new source publishes just now may be taken out too. That source notices, and copies it again.
    async fn trim_publication(&self, connection: &str, slot: &Slot) -> Result<()> {
        let tables: Vec<String> = slot.holds.values().map(|hold| hold.table.clone()).collect();
        promptly(self.connect(connection).await?.publish_only(&tables, &slot.name)).await?;
        let note = |slots: &mut Slots| {
            slots.in_use.get_mut(connection).into_iter().for_each(|slot| slot.has_spare_table = false);
            Ok(())
        };
        self.register.change(note).await
    }

    async fn drop_slot(&self, slot: &str, connection: &str) -> Result<()> {
        promptly(self.connect(connection).await?.drop_slot(slot)).await?;
        let forget = |slots: &mut Slots| Result::<_>::Ok(slots.retired.remove(slot));
        self.register.change(forget).await.map(drop)
    }

    /// The bytes of log that each connection's database keeps for us. One that cannot be reached is left out, and its
    /// sources say why.
    pub async fn measure(&self) -> Result<BTreeMap<String, u64>> {
        let mut kept = BTreeMap::new();
        for (connection, slot) in &self.register.get().await?.in_use {
            if let Ok(Some(bytes)) = self.kept_bytes(connection, slot).await {
                kept.insert(connection.clone(), bytes);
            }
        }
        Ok(kept)
    }

    async fn kept_bytes(&self, connection: &str, slot: &Slot) -> Result<Option<u64>> {
        let extent = promptly(self.connect(connection).await?.extent(&slot.name)).await?;
        Ok(extent.map(|extent| extent.kept_bytes(slot.needed_from().unwrap_or(extent.end))))
    }
}
