//! A compiled file and its imports, reduced to what reading a message needs.

use std::collections::{BTreeMap, HashMap};

use prost::Message as _;
use prost::encoding::{WireType, decode_varint};
use prost_reflect::{DynamicMessage, FieldDescriptor, FileDescriptor, Kind as Described, MessageDescriptor};

use super::Outcome;
use super::well_known::WellKnown;
use crate::decode::fold_name;
use crate::{Column, Step};

/// Fields with numbers below this are found without a search.
const SMALL_NUMBERS: u32 = 256;

#[derive(Clone, Debug)]
pub enum Kind {
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Float,
    Double,
    Bool,
    Text,
    Bytes,
    /// An index into [`Schema::enums`].
    Enum(usize),
    /// An index into [`Schema::messages`].
    Message(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Writers leave out zero, false and the empty text, so that is what its absence means.
    Implicit,
    Optional,
    List,
    Map,
}

#[derive(Debug)]
pub struct Field {
    pub number: u32,
    pub name: String,
    json_name: String,
    pub kind: Kind,
    /// Of one value.
    pub wire_type: WireType,
    pub shape: Shape,
    pub oneof: Option<i32>,
    /// What proto2 declares its absence to mean, as a message of this one field. Empty if it declares nothing.
    pub default: Vec<u8>,
}

#[derive(Debug)]
pub struct Message {
    pub name: String,
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    by_small_number: Vec<Option<u8>>,
    pub well_known: Option<WellKnown>,
    /// The types that are declared inside it, in their order.
    nested: Vec<usize>,
}

#[derive(Debug)]
pub struct Schema {
    pub(crate) messages: Vec<Message>,
    pub(super) enums: Vec<BTreeMap<i32, String>>,
    pub(super) package: String,
    /// The file's own messages, in their order.
    pub(super) top_level: Vec<usize>,
}

impl Field {
    /// Whether its last occurrence is its value, whatever else the message has.
    pub fn stands_alone(&self) -> bool {
        matches!(self.shape, Shape::Implicit | Shape::Optional)
            && self.oneof.is_none()
            && self.default.is_empty()
            && !matches!(self.kind, Kind::Message(_))
    }
}

impl Message {
    #[inline]
    pub(super) fn by_number(&self, number: u32) -> Option<usize> {
        match self.by_small_number.get(number as usize) {
            Some(index) => index.map(usize::from),
            None => self.fields.binary_search_by_key(&number, |field| field.number).ok(),
        }
    }

    /// Names match as those of JSON fields do, and in the camel case of Protobuf's JSON too.
    pub fn by_name(&self, name: &str) -> Option<usize> {
        let folded = fold_name(name);
        let is_like = |field: &Field| fold_name(&field.name) == folded || fold_name(&field.json_name) == folded;
        self.fields.iter().position(|field| field.name == name).or_else(|| self.fields.iter().position(is_like))
    }
}

impl Schema {
    pub(super) fn of(file: &FileDescriptor) -> Self {
        let pool = file.parent_pool();
        let messages = pool.all_messages().enumerate().map(|(index, message)| (message.full_name().to_owned(), index));
        let enums = pool.all_enums().enumerate().map(|(index, symbols)| (symbols.full_name().to_owned(), index));
        let indices: HashMap<String, usize> = messages.chain(enums).collect();
        // Of several names for one number, the first counts.
        let symbols = |symbols: prost_reflect::EnumDescriptor| {
            let declared = symbols.enum_descriptor_proto().value.iter().rev();
            declared.map(|symbol| (symbol.number(), symbol.name().to_owned())).collect()
        };
        Self {
            messages: pool.all_messages().map(|described| message(&described, &indices)).collect(),
            enums: pool.all_enums().map(symbols).collect(),
            package: file.package_name().to_owned(),
            top_level: file.messages().map(|message| indices[message.full_name()]).collect(),
        }
    }

    /// Takes the path to a message's type from the front of a record, where a registry's serializer puts it. That is a
    /// count and then an index for each level of nesting, all in zigzag form. A count of zero means the first message.
    pub(crate) fn take_type(&self, record: &mut &[u8]) -> Outcome<usize> {
        const NO_TYPE: &str = "it names a message that its schema does not have";
        let mut next = || decode_varint(record).map(|zigzag| (zigzag / 2) as usize).map_err(|_| NO_TYPE);
        let depth = next()?;
        let mut message = *self.top_level.get(if depth == 0 { 0 } else { next()? }).ok_or(NO_TYPE)?;
        for _ in 1..depth {
            message = *self.messages[message].nested.get(next()?).ok_or(NO_TYPE)?;
        }
        Ok(message)
    }

    /// The type of a field that holds one plain message, whose own fields a path can name.
    pub(crate) fn below(&self, field: &Field) -> Option<usize> {
        let Kind::Message(message) = field.kind else { return None };
        let is_plain = self.messages[message].well_known.is_none_or(WellKnown::has_named_parts);
        (field.shape == Shape::Optional && is_plain).then_some(message)
    }

    /// Whether a column's path leads to a field of `message`, or with none, of any message of the file.
    pub fn has_field(&self, message: Option<usize>, column: &Column) -> bool {
        let Some(mut message) = message else {
            let own = self.top_level.iter().flat_map(|outer| self.messages[*outer].nested.iter().chain([outer]));
            return own.copied().any(|message| self.has_field(Some(message), column));
        };
        for step in [&Step::Key(column.field.clone())].into_iter().chain(&column.steps) {
            let (parent, Step::Key(name)) = (&self.messages[message], step) else { return false };
            match parent.by_name(name).map(|field| self.below(&parent.fields[field])) {
                None => return false,
                Some(None) => return true,
                Some(Some(inner)) => message = inner,
            }
        }
        true
    }
}

fn message(described: &MessageDescriptor, indices: &HashMap<String, usize>) -> Message {
    let mut fields: Vec<Field> = described.fields().map(|one| field(&one, indices)).collect();
    fields.sort_by_key(|field| field.number);
    let small_end = fields.last().map_or(0, |last| SMALL_NUMBERS.min(last.number + 1));
    let index_of = |number| fields.binary_search_by_key(&number, |field| field.number).ok().map(|index| index as u8);
    // Serializers count the types of maps' entries among the nested ones too.
    let nested = described.child_messages().map(|child| indices[child.full_name()]).collect();
    Message {
        name: described.full_name().to_owned(),
        by_small_number: (0..small_end).map(index_of).collect(),
        well_known: WellKnown::of(described.full_name(), &fields),
        nested,
        fields,
    }
}

fn field(described: &FieldDescriptor, indices: &HashMap<String, usize>) -> Field {
    let kind = match described.kind() {
        Described::Int32 | Described::Sfixed32 => Kind::Int32,
        Described::Int64 | Described::Sfixed64 => Kind::Int64,
        Described::Uint32 | Described::Fixed32 => Kind::Uint32,
        Described::Uint64 | Described::Fixed64 => Kind::Uint64,
        Described::Sint32 => Kind::Sint32,
        Described::Sint64 => Kind::Sint64,
        Described::Float => Kind::Float,
        Described::Double => Kind::Double,
        Described::Bool => Kind::Bool,
        Described::String => Kind::Text,
        Described::Bytes => Kind::Bytes,
        Described::Enum(symbols) => Kind::Enum(indices[symbols.full_name()]),
        Described::Message(message) => Kind::Message(indices[message.full_name()]),
    };
    let shape = if described.is_map() {
        Shape::Map
    } else if described.is_list() {
        Shape::List
    } else if described.supports_presence() {
        Shape::Optional
    } else {
        Shape::Implicit
    };
    let proto = described.field_descriptor_proto();
    let mut default = DynamicMessage::new(described.parent_message().clone());
    if proto.default_value.is_some() && proto.oneof_index.is_none() {
        default.set_field(described, described.default_value());
    }
    Field {
        default: default.encode_to_vec(),
        number: described.number(),
        name: described.name().to_owned(),
        json_name: described.json_name().to_owned(),
        kind,
        wire_type: if described.is_group() { WireType::StartGroup } else { described.kind().wire_type() },
        shape,
        // `optional` makes a `oneof` of one field, which has no rival.
        oneof: proto.oneof_index.filter(|_| !proto.proto3_optional()),
    }
}
