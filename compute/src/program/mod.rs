//! One revision of the definitions, planned.

mod alert;
mod binding;
mod compile;
mod errors;
mod keyed;
mod planning;
mod query;
mod sink;
mod split;
mod spreading;
mod staging;
mod steps;
mod upgrade;
mod view;
mod window_ties;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_error::{Code, Context, OrCode, Result};
use brackish_schemas::{Definitions, Opaque, did_you_mean};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;

pub use alert::AlertPlan;
pub use compile::Sealed;
pub(crate) use compile::digest;
pub use errors::{explain, explained, is_the_querys, of_planning, of_running, split_own_failure};
pub use query::{MAX_WHOLE_BYTES, Query};
pub use sink::{SinkPlan, declared_type};
pub use steps::Step;
pub use upgrade::DIALECT;
pub use view::ViewPlan;

use crate::model::Model;
use crate::{Fold, Stage, StreamPlan};

/// Raise this when the same records would give other events, or other state, than before.
const STATE_FORMAT: u32 = 11;

/// Everything besides the definitions that derived data depends on. Data under another stamp is rebuilt.
pub fn stamp() -> String {
    format!(
        "state {STATE_FORMAT}, DataFusion {}, tzdb {}",
        datafusion::DATAFUSION_VERSION,
        chrono_tz::IANA_TZDB_VERSION
    )
}

/// The rows of a `CREATE TABLE`, and a name for exactly those rows.
#[derive(Clone)]
pub struct ReferenceTable {
    pub id: String,
    pub rows: RecordBatch,
}

/// The fingerprints of the views whose distinct values have outgrown a fold, and are kept by stages instead.
pub type Spread = BTreeSet<String>;

pub struct Program {
    pub definitions: Definitions,
    pub spread: Spread,
    pub streams: BTreeMap<String, Arc<StreamPlan>>,
    /// With the rows of each model over a view, under the model's name.
    pub views: BTreeMap<String, ViewPlan>,
    /// The current rows of each stream that has a primary key.
    pub keyed: BTreeMap<String, ViewPlan>,
    pub sinks: BTreeMap<String, Arc<SinkPlan>>,
    pub alerts: BTreeMap<String, AlertPlan>,
    /// The stored definitions that this release cannot plan, and why. The rest work without them.
    pub refused: BTreeMap<String, String>,
    /// By stream. A link holds a partial for each, in this order.
    folds: BTreeMap<String, Vec<Arc<Fold>>>,
    /// The same for models of events.
    models: BTreeMap<String, Vec<Arc<Model>>>,
    pub view_models: Vec<Arc<Model>>,
    /// Each after its inputs.
    pub stages: Vec<Arc<Stage>>,
    /// The ids of the folds and stages whose rows only pass on to a stage.
    passing: BTreeSet<String>,
    tables: BTreeMap<String, ReferenceTable>,
    session: Opaque<SessionState>,
}

impl Program {
    pub fn stream(&self, name: &str) -> Result<&Arc<StreamPlan>> {
        let name = name.to_ascii_lowercase();
        self.streams
            .get(&name)
            .with_context(|| match self.definitions.origins().find(|(other, ..)| *other == name) {
                Some((_, kind, _)) => format!("`{name}` is a {kind}, and not a stream"),
                None => {
                    format!(
                        "there is no stream `{name}`{}",
                        did_you_mean(&name, self.streams.keys().map(String::as_str))
                    )
                }
            })
            .or_code(Code::NotFound)
    }

    /// A view, or the current rows of a stream with a primary key.
    pub fn rows_of(&self, name: &str) -> Option<&ViewPlan> {
        self.views.get(name).or_else(|| self.keyed.get(name))
    }

    /// Of a view or a model.
    pub fn fingerprint_of(&self, name: &str) -> Option<&String> {
        let of_model = || self.models().find(|model| model.name == name).map(|model| &model.fingerprint);
        self.views.get(name).map(|view| &view.fingerprint).or_else(of_model)
    }

    /// What its queries' memory is counted against.
    pub fn runtime(&self) -> Arc<RuntimeEnv> {
        Arc::clone(self.session.runtime_env())
    }

    pub(crate) fn session(&self) -> &SessionState {
        &self.session
    }

    /// Whether generations store the rows of the fold or the stage that has this id.
    pub fn is_stored(&self, id: &str) -> bool {
        !self.passing.contains(id)
    }

    pub fn stage(&self, id: &str) -> Result<&Arc<Stage>> {
        self.stages.iter().find(|stage| stage.id == id).with_context(|| format!("there is no stage {id}"))
    }

    pub fn feeds_a_stage(&self, fold: &Arc<Fold>) -> bool {
        self.stages.iter().any(|stage| stage.needs.folds.contains(fold))
    }

    pub fn folds(&self, stream: &str) -> &[Arc<Fold>] {
        self.folds.get(stream).map_or(&[], Vec::as_slice)
    }

    /// Where a fold is in its stream's links.
    pub fn fold_index(&self, fold: &Arc<Fold>) -> usize {
        self.folds(&fold.stream).iter().take_while(|other| *other != fold).count()
    }

    pub fn models_of(&self, stream: &str) -> &[Arc<Model>] {
        self.models.get(stream).map_or(&[], Vec::as_slice)
    }

    pub fn models(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.models.values().flatten().chain(&self.view_models)
    }

    /// Where a model is in its stream's links.
    pub fn model_index(&self, model: &Model) -> usize {
        self.models_of(model.stream()).iter().take_while(|other| other.name != model.name).count()
    }
}
