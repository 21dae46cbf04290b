//! What a fold counts, by which it finds its sealed history after a rename, an edit or an upgrade.

use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};

use super::groups::Grouping;
use super::newest::{NEWEST, ORDER_COLUMNS};
use super::terms::{Term, relation};
use crate::program::digest;

/// Sealed history has a column for each key and then for each call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// Which rows the events become, and which of those pass.
    rows: String,
    pub(super) keys: Vec<Term>,
    pub(super) calls: Vec<CallSignature>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct CallSignature {
    /// What its state is called.
    pub state: String,
    /// Of that, its arguments and its `FILTER`.
    id: String,
    pub arguments: Vec<Term>,
}

impl CallSignature {
    /// A keyed stream's rows may gain and lose columns. One that is read as another type does not fit.
    pub fn serves(&self, wanted: &Self) -> bool {
        let differs =
            |own: &Term| wanted.arguments.iter().any(|new| new.is_bare && new.reads == own.reads && new.id != own.id);
        self.id == wanted.id && (self.state != NEWEST || !self.arguments.iter().any(differs))
    }
}

impl Signature {
    /// `written` gives the grouping's input.
    pub(super) fn of(written: &LogicalPlan, grouping: &Grouping) -> Option<Self> {
        let input = relation(written).ok()?;
        let mut calls = Vec::new();
        for call in &grouping.calls {
            let state = call.kept.as_ref()?.0.clone();
            let arguments = input.columns[call.arguments.clone()].to_vec();
            let telling = if state == NEWEST { &arguments[..ORDER_COLUMNS.len()] } else { &arguments };
            let ids: Vec<&str> = telling.iter().map(|argument| argument.id.as_str()).collect();
            let filter = call.filter.map_or("", |column| &input.columns[column].id);
            calls.push(CallSignature { id: digest(&format!("{state}({}) {filter}", ids.join(","))), state, arguments });
        }
        Some(Self { rows: input.rows.id, keys: input.columns[..grouping.keys].to_vec(), calls })
    }

    fn has_keys_of(&self, other: &Self) -> bool {
        self.rows == other.rows && other.keys.iter().all(|wanted| self.keys.iter().any(|own| own.id == wanted.id))
    }

    /// Whether it keeps the current rows of a keyed stream.
    pub fn is_of_rows(&self) -> bool {
        self.calls.iter().any(|call| call.state == NEWEST)
    }

    /// Whether history that was sealed under it gives the whole state of `wanted`. It may have more keys and more calls.
    pub fn serves(&self, wanted: &Self) -> bool {
        self.has_keys_of(wanted)
            && self.is_of_rows() == wanted.is_of_rows()
            && (!self.is_of_rows() || wanted.has_keys_of(self))
            && wanted.calls.iter().all(|call| self.calls.iter().any(|own| own.serves(call)))
    }

    /// Whether some folds together go on keeping all of such history.
    pub fn is_kept_by<'a>(&self, folds: impl Iterator<Item = &'a Self>) -> bool {
        let heirs: Vec<&Self> = folds.filter(|fold| self.serves(fold) && fold.has_keys_of(self)).collect();
        let has_heir = |own: &CallSignature| heirs.iter().flat_map(|heir| &heir.calls).any(|call| own.serves(call));
        !heirs.is_empty() && self.calls.iter().all(has_heir)
    }
}
