//! An alert's query. It is run whole each time, so it may be any query.

use arrow::datatypes::SchemaRef;
use brackish_schemas::Opaque;
use datafusion::logical_expr::LogicalPlan;

use super::view::key_over_folds;

pub struct AlertPlan {
    /// Changes with the alert and with anything that it builds on.
    pub fingerprint: String,
    pub schema: SchemaRef,
    /// The columns that tell its rows apart, if the planner knows of such.
    pub key: Option<Vec<String>>,
    pub(super) plan: Opaque<LogicalPlan>,
}

impl AlertPlan {
    pub(super) fn new(fingerprint: String, plan: LogicalPlan) -> Self {
        Self {
            fingerprint,
            schema: brackish_dialect::nullable(plan.schema()),
            key: key_over_folds(&plan),
            plan: plan.into(),
        }
    }
}
