//! `pair_value(text, key [, between_pairs, after_key])`: the value of a key in text such as `os=ios\ncountry=NO`.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};

#[derive(Debug, PartialEq, Eq, Hash)]
struct PairValue(Signature);

pub fn pair_value() -> Arc<ScalarUDF> {
    let forms = vec![TypeSignature::String(2), TypeSignature::String(4)];
    Arc::new(ScalarUDF::new_from_impl(PairValue(Signature::one_of(forms, Volatility::Immutable))))
}

/// The first pair with that key counts. White space round a key or a value is no part of it.
fn find<'a>(text: &'a str, key: &str, between_pairs: &str, after_key: &str) -> Option<&'a str> {
    let value = |pair: &'a str| {
        Some(pair.trim_start().strip_prefix(key)?.split_once(after_key).filter(|(rest, _)| rest.trim().is_empty())?.1)
    };
    text.split(between_pairs).find_map(value).map(str::trim)
}

impl ScalarUDFImpl for PairValue {
    fn name(&self) -> &str {
        "pair_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column =
            |value: &ColumnarValue| Ok(cast(&value.to_array(call.number_rows)?, &DataType::Utf8)?.as_string().clone());
        let columns: Vec<StringArray> = call.args.iter().map(column).collect::<Result<_>>()?;
        if columns[2..].iter().flatten().any(|separator| separator == Some("")) {
            return exec_err!("a separator of pair_value cannot be empty");
        }
        let value = |row| {
            let text = |index: usize, default| match columns.get(index) {
                Some(column) => arrow::array::Array::is_valid(column, row).then(|| column.value(row)),
                None => Some(default),
            };
            find(text(0, "")?, text(1, "")?, text(2, "\n")?, text(3, "=")?)
        };
        Ok(ColumnarValue::Array(Arc::new((0..call.number_rows).map(value).collect::<StringArray>())))
    }
}
