//! What PostgreSQL calls a column that has no `AS`.

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, SelectItem, SetExpr, TrimWhereField};

use super::literals::type_words;
use super::{name_of, parts_of};

pub fn default_name(expr: &Expr) -> String {
    own_name(expr).or_else(|| weak_name(expr)).unwrap_or_else(|| "?column?".into())
}

fn own_name(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(name) => name_of(name),
        Expr::CompoundIdentifier(names) => name_of(names.last()?),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut members = access_chain
                .iter()
                .filter_map(|step| if let AccessExpr::Dot(member) = step { Some(member) } else { None });
            own_name(members.next_back().unwrap_or(root))?
        }
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } | Expr::Collate { expr: inner, .. } => own_name(inner)?,
        Expr::Case { else_result, .. } => own_name(else_result.as_ref()?)?,
        Expr::Function(call) => parts_of(&call.name).pop()?,
        Expr::Subquery(query) => match query.body.as_select()?.projection.first()? {
            SelectItem::ExprWithAlias { alias, .. } => name_of(alias),
            SelectItem::UnnamedExpr(inner) if matches!(*query.body, SetExpr::Select(_)) => default_name(inner),
            _ => return None,
        },
        Expr::Exists { negated: false, .. } => "exists".into(),
        Expr::Array(_) => "array".into(),
        Expr::Tuple(_) => "row".into(),
        Expr::AtTimeZone { .. } => "timezone".into(),
        Expr::Extract { .. } => "extract".into(),
        Expr::Ceil { .. } => "ceil".into(),
        Expr::Floor { .. } => "floor".into(),
        Expr::Position { .. } => "position".into(),
        Expr::Overlay { .. } => "overlay".into(),
        Expr::Substring { shorthand, .. } => if *shorthand { "substr" } else { "substring" }.into(),
        Expr::Trim { trim_where, .. } => trim_function(*trim_where).into(),
        _ => return None,
    })
}

/// A name that gives way to one from inside the expression.
fn weak_name(expr: &Expr) -> Option<String> {
    let kind = match expr {
        Expr::Nested(inner) => return weak_name(inner),
        Expr::Case { .. } => return Some("case".into()),
        Expr::Interval(_) => return Some("interval".into()),
        Expr::Cast { data_type, .. } => type_words(data_type).0,
        Expr::TypedString(typed) => type_words(&typed.data_type).0,
        _ => return None,
    };
    let short = match kind.trim_end_matches("[]") {
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "smallint" => "int2",
        "real" => "float4",
        "float" | "double" | "double precision" => "float8",
        "decimal" => "numeric",
        "boolean" => "bool",
        "timestamp with time zone" => "timestamptz",
        other => other.split(' ').next()?,
    };
    Some(short.into())
}

pub fn trim_function(side: Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        _ => "btrim",
    }
}
