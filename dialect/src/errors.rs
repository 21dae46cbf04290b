//! Our errors on their way through DataFusion, whose own say too little for a SQLSTATE.

use brackish_error::{Error, err};
use datafusion::error::DataFusionError;

/// [`Error::inside`] finds it again.
pub fn carry(error: Error) -> DataFusionError {
    DataFusionError::External(error.boxed())
}

pub(crate) fn division_by_zero() -> DataFusionError {
    carry(err!(DivisionByZero, "Divide by zero error"))
}
