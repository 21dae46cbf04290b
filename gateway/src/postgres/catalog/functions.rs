//! The functions that tools call on the catalog.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use brackish_compute::engine::{CATALOG, SCHEMA};
use brackish_schemas::sql::identifier;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Signature, SimpleScalarUDF, Volatility};

use super::tables::Relation;
use crate::postgres::settings::Settings;
use crate::postgres::types::{KNOWN, Known, Type};

type Arguments<'a> = &'a [Option<&'a str>];

/// The catalog is small, so each function can take and give its values as text.
fn function(
    name: &str,
    returns: DataType,
    of_row: impl Fn(Arguments) -> Option<String> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let kind = returns.clone();
    let call = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let columns = columns.iter().map(|column| cast(column, &DataType::Utf8)).collect::<Result<Vec<_>, _>>()?;
        let row = |row| {
            let values =
                columns.iter().map(|column| column.is_valid(row).then(|| column.as_string::<i32>().value(row)));
            of_row(&values.collect::<Vec<_>>())
        };
        Ok(ColumnarValue::Array(cast(&(0..columns[0].len()).map(row).collect::<StringArray>(), &kind)?))
    };
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(SimpleScalarUDF::new_with_signature(name, signature, returns, Arc::new(call)).into())
}

pub fn all(relations: &Arc<Vec<Relation>>, settings: Settings) -> Vec<Arc<ScalarUDF>> {
    use DataType::{Boolean, Int64, Utf8};
    let of_relation = |name, returns, tell: fn(&Relation) -> Option<String>| {
        let relations = Arc::clone(relations);
        function(name, returns, move |arguments| tell(find(&relations, arguments[0]?)?))
    };
    let may = |name| {
        function(name, Boolean, |arguments| {
            let wanted = (*arguments.last()?)?.to_ascii_lowercase();
            Some(["select", "usage", "connect"].iter().any(|right| wanted.contains(right)).to_string())
        })
    };
    vec![
        of_relation("to_regclass", Int64, |found| Some(found.oid.to_string())),
        of_relation("pg_relation_name", Utf8, |found| Some(qualified(found))),
        of_relation("pg_table_is_visible", Boolean, |found| Some((found.schema == SCHEMA).to_string())),
        of_relation("pg_get_viewdef", Utf8, |found| found.definition.clone()),
        function("format_type", Utf8, |arguments| {
            let modifier = arguments.get(1).and_then(|given| (*given)?.parse().ok()).unwrap_or(-1);
            let (oid, kind) = arguments[0]?.parse().ok().and_then(|oid| Some((oid, Type::numbered(oid)?)))?;
            let other = KNOWN.iter().find(|known| known.oid == oid && oid != kind.oid());
            Some(other.map_or_else(|| Type { modifier, ..kind }.sql(), |known| known.sql.into()))
        }),
        function("to_regtype", Int64, |arguments| Some(Known::named(arguments[0]?)?.oid.to_string())),
        function("current_setting", Utf8, move |arguments| {
            settings.get(&arguments[0]?.to_ascii_lowercase()).map(str::to_owned)
        }),
        function("quote_ident", Utf8, |arguments| Some(identifier(arguments[0]?))),
        function("pg_get_userbyid", Utf8, |_| Some(CATALOG.into())),
        function("pg_encoding_to_char", Utf8, |_| Some("UTF8".into())),
        function("pg_type_is_visible", Boolean, |_| Some("true".into())),
        may("has_database_privilege"),
        may("has_schema_privilege"),
        may("has_table_privilege"),
    ]
}

fn qualified(relation: &Relation) -> String {
    let name = identifier(&relation.name);
    if relation.schema == SCHEMA { name } else { format!("{}.{name}", relation.schema) }
}

/// By its number or its name.
fn find<'a>(relations: &'a [Relation], given: &str) -> Option<&'a Relation> {
    if let Ok(oid) = given.parse::<u32>() {
        return relations.iter().find(|relation| relation.oid == oid);
    }
    let given = given.replace('"', "").to_ascii_lowercase();
    let (schema, name) = given.split_once('.').unwrap_or((SCHEMA, &given));
    relations.iter().find(|relation| relation.schema == schema && relation.name == name)
}
