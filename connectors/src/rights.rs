//! Whose sources and sinks may use a connection. That is asked when one is defined, and for as long as it runs.

use std::collections::{BTreeMap, BTreeSet};

use brackish_compute::Program;
use brackish_error::Result;
use brackish_node::Node;
use brackish_schemas::{Definitions, Origin};
use brackish_stores::Register;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::catalog::owners::{Roster, Standing, name_of};
use brackish_stores::storage::Storage;

use crate::connections::Connections;
use crate::state;

fn is_connector(kind: &str) -> bool {
    Definitions::CONNECTORS.contains(&kind)
}

impl Connections {
    /// Why an account may not have a definition of this `kind`. Only sources, sinks and alerts meet any objection.
    pub fn objection(&self, standing: Standing, kind: &str, origin: &Origin) -> Option<String> {
        let (name, _) = origin.options.get("connection").filter(|_| is_connector(kind))?;
        match standing {
            Standing::Admin => None,
            Standing::Removed => Some("the account was removed".into()),
            Standing::Viewer => Some("a viewer may use no connection".into()),
            Standing::Editor => {
                // One that does not exist is a mistake, which is reported as such.
                let offer = self.offers().iter().find(|offer| offer.name == name)?;
                let (may, direction) =
                    if kind == "source" { (offer.editors_read, "read") } else { (offer.editors_write, "write") };
                (!may).then(|| {
                    format!(
                        "an editor's {kind} may not use the connection `{name}`, which would need \
                         `editors = [\"{direction}\"]` in brackish.toml"
                    )
                })
            }
        }
    }
}

/// A source or sink that was made through the API.
struct Owned<'a> {
    name: &'a str,
    kind: &'static str,
    origin: &'a Origin,
    owner: &'a str,
}

impl<'a> Owned<'a> {
    /// `owners` are by the paths of files, as a revision has them.
    fn all(program: &'a Program, owners: &'a BTreeMap<String, String>) -> Vec<Self> {
        let connectors = program.definitions.origins().filter(|(_, kind, _)| is_connector(kind));
        connectors
            .filter_map(|(name, kind, origin)| Some(Self { name, kind, origin, owner: owners.get(&origin.file.path)? }))
            .collect()
    }

    fn objection(&self, connections: &Connections, roster: &Roster) -> Option<String> {
        let why = connections.objection(roster.standing(self.owner), self.kind, self.origin)?;
        Some(format!(
            "`{}` belongs to {}, and {why}. An admin who resumes it in the console, or with --url, takes it over",
            self.name,
            name_of(self.owner)
        ))
    }
}

/// Why a source or sink may not run on behalf of its owner.
pub async fn objection_to_running(node: &Node, connections: &Connections, name: &str) -> Result<Option<String>> {
    let number = node.stores.catalog.applied().await?;
    let revision = node.stores.catalog.revision(number).await?;
    let program = node.programs.get(number).await?;
    let all = Owned::all(&program, &revision.owners);
    let Some(owned) = all.iter().find(|owned| owned.name == name) else { return Ok(None) };
    Ok(owned.objection(connections, &*Roster::register(&node.stores.storage).get().await?))
}

/// Pauses what its owner may no longer run, however that came about: by a change of accounts or settings, or a rollback.
pub struct Vetting {
    roster: Register<Roster>,
    revision: Option<RevisionNumber>,
    owners: BTreeMap<String, String>,
    /// So that unreadable accounts are logged once.
    is_blind: bool,
}

impl Vetting {
    pub fn new(storage: &Storage) -> Self {
        Self { roster: Roster::register(storage), revision: None, owners: BTreeMap::new(), is_blind: false }
    }

    /// Returns those of the `wanted` that must not run.
    pub async fn barred(
        &mut self,
        node: &Node,
        connections: &Connections,
        revision: RevisionNumber,
        program: &Program,
        wanted: impl Fn(&String) -> bool,
    ) -> Result<BTreeSet<String>> {
        if self.revision != Some(revision) {
            self.owners = node.stores.catalog.revision(revision).await?.owners;
            self.revision = Some(revision);
        }
        let mut suspects = Owned::all(program, &self.owners);
        suspects.retain(|owned| wanted(&owned.name.to_owned()));
        if suspects.is_empty() {
            return Ok(BTreeSet::new());
        }
        let roster = self.roster.recent().await;
        let was_blind = std::mem::replace(&mut self.is_blind, roster.is_err());
        match roster {
            Ok(roster) => {
                suspects.retain(|owned| owned.objection(connections, &roster).is_some());
                for owned in &suspects {
                    // What was read above may be half a second old, and a pause lasts, so the stores are asked again.
                    if let Some(why) = objection_to_running(node, connections, owned.name).await? {
                        state::bar(&node.stores.storage, owned.name).await?;
                        tracing::warn!("paused a {}: {why}", owned.kind);
                    }
                }
            }
            Err(_) if was_blind => {}
            Err(error) => tracing::error!("accounts' sources and sinks wait until the accounts can be read: {error:#}"),
        }
        Ok(suspects.iter().map(|owned| owned.name.to_owned()).collect())
    }
}
