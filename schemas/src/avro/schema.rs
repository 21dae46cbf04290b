//! A writer's schema, reduced to what reading a datum needs.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, UuidSchema};

use super::lenient;

#[derive(Debug)]
pub enum Node {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    /// A string or bytes. With a size, a `fixed`.
    Text(Option<usize>),
    Uuid(Option<usize>),
    Decimal {
        size: Option<usize>,
        scale: usize,
    },
    Date,
    Timestamp {
        nanos_each: i64,
        is_local: bool,
    },
    Enum(Vec<String>),
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    Record(Vec<(String, Node)>),
    /// A key of [`WriterSchema::named`].
    Named(String),
}

#[derive(Debug)]
pub struct WriterSchema {
    pub(super) root: Node,
    named: HashMap<String, Node>,
}

impl WriterSchema {
    /// `references` are the schemas of the types that `text` only names.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let text = lenient::prepare(text)?;
        let references = references.iter().map(|text| lenient::prepare(text)).collect::<Result<Vec<_>, _>>()?;
        let parsed = match references[..] {
            [] => Schema::parse_str(&text).map(|root| (root, Vec::new())),
            _ => Schema::parse_str_with_list(&text, &references),
        };
        let (root, others) = parsed.map_err(|error| error.to_string())?;
        let mut schema = Self { root: Node::Null, named: HashMap::new() };
        others.iter().for_each(|other| drop(schema.node(other)));
        schema.root = schema.node(&root);
        Ok(schema)
    }

    pub(super) fn resolve<'a>(&'a self, node: &'a Node) -> Option<&'a Node> {
        if let Node::Named(name) = node { self.named.get(name) } else { Some(node) }
    }

    fn node(&mut self, schema: &Schema) -> Node {
        let timestamp = |nanos_each, is_local| Node::Timestamp { nanos_each, is_local };
        let node = match schema {
            Schema::Null => Node::Null,
            Schema::Boolean => Node::Boolean,
            Schema::Int | Schema::Long | Schema::TimeMillis | Schema::TimeMicros => Node::Integer,
            Schema::Float => Node::Float,
            Schema::Double => Node::Double,
            Schema::Bytes | Schema::String | Schema::BigDecimal | Schema::Uuid(UuidSchema::String) => Node::Text(None),
            Schema::Fixed(fixed) | Schema::Duration(fixed) => Node::Text(Some(fixed.size)),
            Schema::Uuid(UuidSchema::Bytes) => Node::Uuid(None),
            Schema::Uuid(UuidSchema::Fixed(fixed)) => Node::Uuid(Some(fixed.size)),
            Schema::Decimal(decimal) => {
                let size = if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None };
                Node::Decimal { size, scale: decimal.scale }
            }
            Schema::Date => Node::Date,
            Schema::TimestampMillis => timestamp(1_000_000, false),
            Schema::TimestampMicros => timestamp(1_000, false),
            Schema::TimestampNanos => timestamp(1, false),
            Schema::LocalTimestampMillis => timestamp(1_000_000, true),
            Schema::LocalTimestampMicros => timestamp(1_000, true),
            Schema::LocalTimestampNanos => timestamp(1, true),
            Schema::Enum(symbols) => Node::Enum(symbols.symbols.clone()),
            Schema::Array(array) => Node::Array(Box::new(self.node(&array.items))),
            Schema::Map(map) => Node::Map(Box::new(self.node(&map.types))),
            Schema::Union(union) => Node::Union(union.variants().iter().map(|variant| self.node(variant)).collect()),
            Schema::Record(record) => {
                Node::Record(record.fields.iter().map(|field| (field.name.clone(), self.node(&field.schema))).collect())
            }
            Schema::Ref { name } => return Node::Named(name.to_string()),
        };
        let Some(name) = schema.name().map(ToString::to_string) else { return node };
        self.named.insert(name.clone(), node);
        Node::Named(name)
    }
}
