//! Our functions as DataFusion calls them.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use brackish_error::err;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::carry;
use crate::typed::Typed;
use crate::types::Type;
use crate::values::convert::convert;
use crate::values::{Value, column};

/// What one function may add to one batch of rows. It holds in folds too, which run under no budget.
const MAX_GROWTH: usize = 128 << 20;
/// A larger constant is left to the optimiser, so that a statement does not hold many of them while it is bound.
const MAX_EARLY_BYTES: usize = 16 << 10;

/// A text that is taken apart, as JSON or into a list, may take this many times its size meanwhile.
const PARTS_PER_BYTE: usize = 32;
const ROWS_PER_CHECK: usize = 16;

pub type RowBody = for<'a> fn(&[Value<'a>]) -> Result<Value<'a>>;

/// What a function does. A row's result is converted to the function's type, which checks its range.
#[derive(Clone, Copy)]
pub enum Body {
    /// Gives null if any argument is null.
    Strict(RowBody),
    /// Sees nulls.
    Lenient(RowBody),
    /// Sees nulls, and the type that it is to give.
    Typed(for<'a> fn(&[Value<'a>], &Type) -> Result<Value<'a>>),
    /// Works on whole columns, where speed matters.
    Columns(fn(&[ColumnarValue], &Type) -> Result<ColumnarValue>),
}

/// To be called before so many bytes are made.
pub fn check_growth(function: &str, bytes: usize) -> Result<()> {
    if bytes > MAX_GROWTH {
        return Err(carry(err!(
            DataLimit,
            "`{function}` would add more than the limit of {MAX_GROWTH} bytes to a batch of rows"
        )));
    }
    Ok(())
}

/// Its name and types tell it from every other.
struct Function {
    name: &'static str,
    arguments: Vec<Type>,
    returns: Type,
    body: Body,
    signature: Signature,
}

pub fn is_ours(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<Function>().is_some()
}

impl Typed {
    /// A call with exactly these types. On constants it is worked out at once.
    pub fn apply(name: &'static str, arguments: Vec<Self>, returns: Type, body: Body) -> Self {
        let is_constant = arguments.iter().all(Self::is_constant);
        let (exprs, arguments): (Vec<_>, _) = arguments.into_iter().map(|given| (given.expr, given.kind)).unzip();
        let signature = Signature::variadic_any(Volatility::Immutable);
        let function = Function { name, arguments, returns: returns.clone(), body, signature };
        let constants = exprs.iter().filter_map(|expr| Some(ColumnarValue::Scalar(expr.as_literal()?.clone())));
        let expr = match is_constant.then(|| function.run(&constants.collect::<Vec<_>>(), 1)) {
            Some(Ok(ColumnarValue::Scalar(value))) if value.size() <= MAX_EARLY_BYTES => Expr::Literal(value, None),
            _ => ScalarUDF::new_from_impl(function).call(exprs),
        };
        Self::new(expr, returns)
    }
}

impl Function {
    fn run(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ColumnarValue> {
        brackish_budget::check();
        let is_constant = arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let result = match self.body {
            Body::Columns(body) => body(arguments, &self.returns)?,
            _ => ColumnarValue::Array(self.row_by_row(arguments, if is_constant { 1 } else { rows })?),
        };
        Ok(match result {
            ColumnarValue::Array(one) if is_constant => ColumnarValue::Scalar(ScalarValue::try_from_array(&one, 0)?),
            result => result,
        })
    }

    fn row_by_row(&self, arguments: &[ColumnarValue], rows: usize) -> Result<ArrayRef> {
        let columns = arguments.iter().map(|argument| match argument {
            ColumnarValue::Array(values) => Ok(ArrayRef::clone(values)),
            ColumnarValue::Scalar(value) => value.to_array(),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let given: usize = columns.iter().map(|column| column.get_buffer_memory_size()).max().unwrap_or(0);
        let mut row = vec![Value::Null; columns.len()];
        let mut results = Vec::with_capacity(rows);
        let mut bytes = 0;
        let is_json = |kind: &Type| matches!(kind, Type::Json | Type::Jsonb);
        let takes_apart = matches!(self.returns, Type::List(_)) || self.arguments.iter().any(is_json);
        let is_large = given.saturating_mul(columns.len().max(PARTS_PER_BYTE)) > MAX_GROWTH;
        for index in 0..rows {
            for ((value, column), kind) in row.iter_mut().zip(&columns).zip(&self.arguments) {
                // A constant has one row, which is read once.
                if index < column.len() {
                    *value = Value::read(column.as_ref(), kind, index)?;
                }
            }
            if is_large {
                self.check_arguments(&row, takes_apart)?;
            }
            if index.is_multiple_of(ROWS_PER_CHECK) {
                brackish_budget::check();
            }
            let result = match self.body {
                Body::Strict(_) if row.iter().any(Value::is_null) => Value::Null,
                Body::Strict(body) | Body::Lenient(body) => body(&row)?,
                Body::Typed(body) => body(&row, &self.returns)?,
                Body::Columns(_) => Value::Null,
            };
            let result = convert(result, &self.returns)?;
            bytes += result.size();
            check_growth(self.name, bytes.saturating_sub(given))?;
            results.push(result);
        }
        column(results, &self.returns)
    }

    /// A function may join its arguments in one step, and many of them may be the same large value until then.
    fn check_arguments(&self, row: &[Value], takes_apart: bool) -> Result<()> {
        let texts = row.iter().map(|value| value.bytes().len());
        let all: usize = texts.clone().sum();
        check_growth(self.name, all - texts.max().unwrap_or(0))?;
        if all > MAX_EARLY_BYTES {
            brackish_budget::reserve(if takes_apart { all * PARTS_PER_BYTE } else { all });
        }
        Ok(())
    }

    fn identity(&self) -> (&str, &[Type], &Type) {
        (self.name, &self.arguments, &self.returns)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    /// DataFusion's would spell out the arguments at each level of a long chain.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((self, arguments));
        Ok(format!("{}#{hash:x}", self.name))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        // DataFusion asks for types and hashes throughout its planning, in which it checks no budget itself.
        brackish_budget::check();
        Ok(self.returns.arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // To learn whether a condition rejects nulls, the optimiser runs it on a column that has no type.
        let typed = |(argument, kind): (ColumnarValue, &Type)| match &argument {
            ColumnarValue::Array(values) if values.data_type().is_null() => {
                ColumnarValue::Array(new_null_array(&kind.arrow(), values.len()))
            }
            _ => argument,
        };
        self.run(&call.args.into_iter().zip(&self.arguments).map(typed).collect::<Vec<_>>(), call.number_rows)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        brackish_budget::check();
        self.identity().hash(state);
    }
}
