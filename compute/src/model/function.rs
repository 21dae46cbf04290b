//! A model as a SQL function. Plans hold it without weights, and each query binds it to those of its own position.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use brackish_schemas::ColumnType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::{Model, Predictor};

pub struct Predict {
    model: Arc<Model>,
    weights: Option<Arc<Predictor>>,
    signature: Signature,
}

impl Predict {
    pub fn function(model: &Arc<Model>, weights: Option<Arc<Predictor>>) -> Arc<ScalarUDF> {
        let plain = Signature::user_defined(Volatility::Stable);
        let names = model.features.iter().map(|f| f.name.clone());
        let signature = plain.clone().with_parameter_names(names.collect::<Vec<_>>()).unwrap_or(plain);
        Arc::new(ScalarUDF::new_from_impl(Self { model: Arc::clone(model), weights, signature }))
    }

    pub fn model_of(call: &ScalarFunction) -> Option<&Arc<Model>> {
        Some(&call.func.inner().downcast_ref::<Self>()?.model)
    }
}

impl fmt::Debug for Predict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Predict({})", self.model.name)
    }
}

impl PartialEq for Predict {
    fn eq(&self, other: &Self) -> bool {
        self.model.name == other.model.name && self.weights.is_some() == other.weights.is_some()
    }
}

impl Eq for Predict {}

impl Hash for Predict {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.model.name.hash(state);
    }
}

impl ScalarUDFImpl for Predict {
    fn name(&self) -> &str {
        &self.model.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let features = &self.model.features;
        let fits = |(given, feature): (&DataType, &brackish_schemas::Column)| match feature.kind {
            ColumnType::Double => given.is_numeric() || given.is_null(),
            ColumnType::Boolean => matches!(given, DataType::Boolean | DataType::Null),
            _ => !given.is_nested(),
        };
        if given.len() != features.len() || !given.iter().zip(features).all(fits) {
            return plan_err!("No function matches this call; the model is {}", self.model.signature());
        }
        Ok(features.iter().map(|feature| feature.kind.arrow()).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let weights = self.weights.as_ref().ok_or_else(|| internal_datafusion_err!("a model ran without weights"))?;
        let features = call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let predicted = weights.predict(&features).map_err(|error| exec_datafusion_err!("{error}"))?;
        Ok(ColumnarValue::Array(Arc::clone(predicted.column(0))))
    }
}

pub fn called_models(plan: &LogicalPlan) -> Result<Vec<Arc<Model>>> {
    let mut models: Vec<Arc<Model>> = Vec::new();
    let mut note = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr {
            let is_new = |model: &&Arc<Model>| models.iter().all(|known| known.name != model.name);
            models.extend(Predict::model_of(call).filter(is_new).cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|plan| plan.apply_expressions(|expr| expr.apply(&mut note)))?;
    Ok(models)
}

/// Gives every call of a model its weights.
pub fn bind(plan: LogicalPlan, weights: &Arc<Predictor>) -> Result<LogicalPlan> {
    let function = Predict::function(&weights.model, Some(Arc::clone(weights)));
    let bind = |expr| match expr {
        Expr::ScalarFunction(call) if Predict::model_of(&call).is_some_and(|model| model.name == function.name()) => {
            Ok(Transformed::yes(Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&function), call.args))))
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(|plan| plan.map_expressions(|expr| expr.transform_up(bind))).data()
}
