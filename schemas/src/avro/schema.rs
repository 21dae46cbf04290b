//! A writer's schema, reduced to what reading a datum needs.

use std::collections::HashMap;

use apache_avro::Schema as Parsed;
use apache_avro::schema::{InnerDecimalSchema, UuidSchema};

use super::lenient;

#[derive(Debug)]
pub enum Node {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    Text,
    /// With a size, a `fixed`.
    Bytes(Option<usize>),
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
    /// A key of [`Schema::named`].
    Named(String),
}

#[derive(Debug)]
pub struct Schema {
    pub(super) root: Node,
    named: HashMap<String, Node>,
    pub(crate) connect: crate::decode::connect::Schema,
}

impl Schema {
    /// `references` are the schemas of the types that `text` only names.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let text = lenient::prepare(text)?;
        let references = references.iter().map(|text| lenient::prepare(text)).collect::<Result<Vec<_>, _>>()?;
        let parsed = match references[..] {
            [] => Parsed::parse_str(&text).map(|root| (root, Vec::new())),
            _ => Parsed::parse_str_with_list(&text, &references),
        };
        let (root, others) = parsed.map_err(|error| error.to_string())?;
        let mut schema =
            Self { root: Node::Null, named: HashMap::new(), connect: super::connect::schema(&text, &references) };
        others.iter().for_each(|other| drop(schema.node(other)));
        schema.root = schema.node(&root);
        Ok(schema)
    }

    pub(super) fn resolve<'a>(&'a self, node: &'a Node) -> Option<&'a Node> {
        if let Node::Named(name) = node { self.named.get(name) } else { Some(node) }
    }

    fn node(&mut self, schema: &Parsed) -> Node {
        let timestamp = |nanos_each, is_local| Node::Timestamp { nanos_each, is_local };
        let node = match schema {
            Parsed::Null => Node::Null,
            Parsed::Boolean => Node::Boolean,
            Parsed::Int | Parsed::Long | Parsed::TimeMillis | Parsed::TimeMicros => Node::Integer,
            Parsed::Float => Node::Float,
            Parsed::Double => Node::Double,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Node::Text,
            Parsed::Bytes | Parsed::BigDecimal => Node::Bytes(None),
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) => Node::Bytes(Some(fixed.size)),
            Parsed::Uuid(UuidSchema::Bytes) => Node::Uuid(None),
            Parsed::Uuid(UuidSchema::Fixed(fixed)) => Node::Uuid(Some(fixed.size)),
            Parsed::Decimal(decimal) => {
                let size = if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None };
                Node::Decimal { size, scale: decimal.scale }
            }
            Parsed::Date => Node::Date,
            Parsed::TimestampMillis => timestamp(1_000_000, false),
            Parsed::TimestampMicros => timestamp(1_000, false),
            Parsed::TimestampNanos => timestamp(1, false),
            Parsed::LocalTimestampMillis => timestamp(1_000_000, true),
            Parsed::LocalTimestampMicros => timestamp(1_000, true),
            Parsed::LocalTimestampNanos => timestamp(1, true),
            Parsed::Enum(symbols) => Node::Enum(symbols.symbols.clone()),
            Parsed::Array(array) => Node::Array(Box::new(self.node(&array.items))),
            Parsed::Map(map) => Node::Map(Box::new(self.node(&map.types))),
            Parsed::Union(union) => Node::Union(union.variants().iter().map(|variant| self.node(variant)).collect()),
            Parsed::Record(record) => {
                Node::Record(record.fields.iter().map(|field| (field.name.clone(), self.node(&field.schema))).collect())
            }
            Parsed::Ref { name } => return Node::Named(name.to_string()),
        };
        let Some(name) = schema.name().map(ToString::to_string) else { return node };
        self.named.insert(name.clone(), node);
        Node::Named(name)
    }
}
