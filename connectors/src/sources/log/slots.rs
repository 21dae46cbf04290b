//! What each connection's sources still need of its database's log.
//!
//! The sources of a connection share one slot, and each has a hold on it. The database may discard only what is before
//! all holds. They are in the catalog, so a source that is paused, or that another process runs, is not overtaken.

use std::collections::BTreeMap;
use std::sync::Arc;

use brackish_error::Result;
use brackish_stores::Register;
use brackish_stores::storage::{Storage, nonce};
use serde::{Deserialize, Serialize};

use super::table::Shape;
use super::upstream::Mark;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slots {
    /// By the connection's name.
    pub in_use: BTreeMap<String, Slot>,
    /// The connection of each slot that is still to be dropped, by the slot's name. No new source takes one of these.
    pub retired: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    /// Whether the database has anything under that name.
    pub needs_dropping: bool,
    /// The publication may have a table that no source follows any more.
    pub has_spare_table: bool,
    /// By the source's name.
    pub holds: BTreeMap<String, Hold>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// New with each copy. A cursor that has another may have missed changes.
    pub id: String,
    pub table: String,
    /// The source has archived every change before it. `None` before its copy, and once the log that it needs is gone.
    pub from: Option<Mark>,
    pub shape: Shape,
}

impl Slots {
    pub fn register(storage: &Storage) -> Register<Self> {
        Register::new(storage, "catalog/slots")
    }

    /// Ends the holds of sources that are gone, and retires the slots that then have none.
    pub fn release(&mut self, is_gone: impl Fn(&str, &str, &Hold) -> bool) {
        for (connection, slot) in &mut self.in_use {
            slot.has_spare_table |=
                slot.holds.extract_if(.., |source, hold| is_gone(connection, source, hold)).count() > 0;
        }
        let unused = self.in_use.extract_if(.., |_, slot| slot.holds.is_empty());
        let to_drop = unused.filter(|(_, slot)| slot.needs_dropping);
        self.retired.extend(to_drop.map(|(connection, slot)| (slot.name, connection)));
    }
}

impl Slot {
    pub fn needed_from(&self) -> Option<Mark> {
        self.holds.values().filter_map(|hold| hold.from).min()
    }
}

/// The slot of one connection.
pub struct SlotRecord {
    register: Register<Slots>,
    connection: String,
}

impl SlotRecord {
    pub fn new(storage: &Storage, connection: &str) -> Self {
        Self { register: Slots::register(storage), connection: connection.to_owned() }
    }

    pub async fn get(&self) -> Result<Option<Slot>> {
        let slots: Arc<Slots> = self.register.get().await?;
        Ok(slots.in_use.get(&self.connection).cloned())
    }

    /// Gives a source a new hold, which keeps no log yet. Returns the slot's name, and the hold's id.
    pub async fn join(&self, source: &str, table: &str, needs_dropping: bool) -> Result<(String, String)> {
        let hold = Hold { id: nonce(), table: table.to_owned(), from: None, shape: Shape::default() };
        let join = |slots: &mut Slots| {
            let new = || Slot { name: format!("brackish_{}", nonce()), ..Slot::default() };
            let slot = slots.in_use.entry(self.connection.clone()).or_insert_with(new);
            slot.needs_dropping |= needs_dropping;
            slot.has_spare_table |=
                slot.holds.insert(source.to_owned(), hold.clone()).is_some_and(|old| old.table != table);
            Ok((slot.name.clone(), hold.id.clone()))
        };
        self.register.change(join).await
    }

    pub async fn change_holds(&self, change: impl Fn(&mut Hold)) -> Result<()> {
        let change_all = |slots: &mut Slots| {
            slots
                .in_use
                .get_mut(&self.connection)
                .into_iter()
                .flat_map(|slot| slot.holds.values_mut())
                .for_each(&change);
            Ok(())
        };
        self.register.change(change_all).await
    }

    /// Does nothing if the hold has been replaced.
    pub async fn change_hold(&self, id: &str, change: impl Fn(&mut Hold)) -> Result<()> {
        self.change_holds(|hold| {
            if hold.id == id {
                change(hold);
            }
        })
        .await
    }
}
