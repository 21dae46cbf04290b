//! Each revision's boundary: the ends of the logs once it was in the catalog.

use brackish_error::Result;
use brackish_schemas::Position;
use serde::{Deserialize, Serialize};

use super::{Catalog, RevisionNumber};

const FOLDER: &str = "catalog/boundaries";

#[derive(Serialize, Deserialize)]
struct Boundary {
    position: Position,
}

impl Catalog {
    pub async fn boundary(&self, revision: RevisionNumber) -> Result<Option<Position>> {
        let stored = self.numbered(FOLDER.into()).get::<Boundary>(revision.0).await?;
        Ok(stored.map(|boundary| boundary.position))
    }

    /// Changes nothing if the revision has one.
    pub async fn offer_boundary(&self, revision: RevisionNumber, position: Position) -> Result<()> {
        self.numbered(FOLDER.into()).create(revision.0, &Boundary { position }).await.map(drop)
    }
}
