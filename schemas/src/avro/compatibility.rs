//! Whether records of a registered schema can fill the declared columns.

use super::schema::{Node, Schema};
use crate::decode::fold_name;
use crate::{Column, ColumnType, Envelope, Step};

pub struct Finding {
    pub column: String,
    pub message: String,
    /// Records would be set aside, and not only have a null.
    pub is_mistake: bool,
}

pub fn check(columns: &[Column], schema: &Schema, envelope: Option<Envelope>) -> Vec<Finding> {
    let records = branches(schema, &schema.root);
    let after = records.first().and_then(|record| below(record, &Step::Key("after".into())));
    let after = after.filter(|_| envelope == Some(Envelope::Debezium));
    let rows = after.map_or(records, |after| branches(schema, after));
    // Debezium sends a decimal of no fixed scale as a record.
    let is_decimal = |node: &Node, kind: &ColumnType| {
        after.is_some() && matches!((node, kind), (Node::Record(_), ColumnType::Decimal { .. } | ColumnType::Double))
    };
    let finding = |column: &Column| {
        let steps = [Step::Key(column.field.clone())].into_iter().chain(column.steps.iter().cloned());
        let nodes = steps.fold(rows.clone(), |nodes, step| {
            nodes.into_iter().filter_map(|node| below(node, &step)).flat_map(|node| branches(schema, node)).collect()
        });
        let name = &column.name;
        let (message, is_mistake) = match nodes.first() {
            None => (format!("the registered schema has no field for `{name}`"), column.required),
            Some(_) if nodes.iter().any(|node| fits(schema, node, &column.kind) || is_decimal(node, &column.kind)) => {
                return None;
            }
            Some(node) => {
                (format!("`{name}` is {}, but the registered schema has {}", column.kind, describe(node)), true)
            }
        };
        Some(Finding { column: name.clone(), message, is_mistake })
    };
    columns.iter().filter_map(finding).collect()
}

/// The types, other than null, that a value of this node can have.
fn branches<'a>(schema: &'a Schema, node: &'a Node) -> Vec<&'a Node> {
    match schema.resolve(node) {
        Some(Node::Union(options)) => options.iter().flat_map(|option| branches(schema, option)).collect(),
        Some(Node::Null) | None => Vec::new(),
        Some(node) => vec![node],
    }
}

fn below<'a>(node: &'a Node, step: &Step) -> Option<&'a Node> {
    match (node, step) {
        (Node::Record(fields), Step::Key(key)) => {
            let exact = fields.iter().find(|(name, _)| name == key);
            exact.or_else(|| fields.iter().find(|(name, _)| fold_name(name) == fold_name(key))).map(|(_, field)| field)
        }
        (Node::Map(item), Step::Key(_)) | (Node::Array(item), Step::Index(_)) => Some(item),
        // It may hold JSON.
        (Node::Text | Node::Bytes(_), _) => Some(node),
        _ => None,
    }
}

fn fits(schema: &Schema, node: &Node, kind: &ColumnType) -> bool {
    use ColumnType::{BigInt, Boolean, Date, Decimal, Double, Int, Json, List, Text, Timestamp};
    match (node, kind) {
        (Node::Array(item), List(kind)) => branches(schema, item).iter().all(|item| fits(schema, item, kind)),
        (Node::Decimal { scale, .. }, Int | BigInt) => *scale == 0,
        (Node::Decimal { scale, .. }, Decimal { scale: kept, .. }) => *scale <= *kept as usize,
        (_, Text | Json)
        | (Node::Text | Node::Bytes(_), _)
        | (Node::Boolean, Boolean)
        | (Node::Integer, Int | BigInt | Double | Decimal { .. } | Timestamp | Date | Boolean)
        | (Node::Float | Node::Double, Double | Decimal { .. } | Timestamp)
        | (Node::Decimal { .. }, Double)
        | (Node::Date, Date | Timestamp)
        | (Node::Timestamp { .. }, Timestamp) => true,
        _ => false,
    }
}

fn describe(node: &Node) -> String {
    match node {
        Node::Decimal { scale, .. } => return format!("a decimal with {scale} places"),
        Node::Boolean => "a boolean",
        Node::Integer => "an integer",
        Node::Float | Node::Double => "a floating-point number",
        Node::Date => "a date",
        Node::Timestamp { .. } => "a timestamp",
        Node::Array(_) => "an array of another type",
        Node::Map(_) | Node::Record(_) => "a record or a map",
        _ => "text",
    }
    .to_owned()
}
