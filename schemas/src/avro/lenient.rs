//! Schemas that break the specification in ways that registries accept, and that make no difference to a datum's bytes.
//!
//! Debezium names a namespace after its server, hyphens and all, and writes defaults that do not fit their types.

use std::sync::Once;

use apache_avro::AvroResult;
use apache_avro::validator::{
    self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator, SchemaNamespaceValidator,
};
use serde_json::Value;

/// The schema as the library will take it.
pub fn prepare(schema: &str) -> Result<String, String> {
    static VALIDATORS: Once = Once::new();
    // Each fails only if the library was used before, and this is its one user.
    VALIDATORS.call_once(|| {
        validator::set_schema_name_validator(Box::new(AnyName)).ok();
        validator::set_schema_namespace_validator(Box::new(AnyName)).ok();
        validator::set_enum_symbol_name_validator(Box::new(AnyName)).ok();
        validator::set_record_field_name_validator(Box::new(AnyName)).ok();
    });
    let mut schema = serde_json::from_str(schema).map_err(|error| format!("it is not JSON: {error}"))?;
    remove_defaults(&mut schema);
    Ok(schema.to_string())
}

/// Only a reader's schema uses them.
fn remove_defaults(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            members.remove("default");
            members.values_mut().for_each(remove_defaults);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_defaults),
        _ => {}
    }
}

struct AnyName;

impl SchemaNameValidator for AnyName {
    /// Returns where the name starts, after its namespace.
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::avro::{Schema, datum};

    #[test]
    fn odd_names_and_ill_typed_defaults_are_read() {
        let schema = r#"{"type": "record", "name": "Envelope", "namespace": "shop-db.public.2024-orders", "fields": [
            {"name": "before", "default": 0, "type": ["null", {"type": "record", "name": "Value", "fields": [
                {"name": "order-id", "type": "int", "default": null},
                {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["on-hold"], "default": "?"}}]}]},
            {"name": "after", "type": ["null", "shop-db.public.2024-orders.Value"]}]}"#;
        let mut json = Vec::new();
        datum::to_json(&Schema::parse(schema, &[]).unwrap(), &[0, 2, 14, 0], datum::BytesAs::Text, &mut json).unwrap();
        assert_eq!(String::from_utf8(json).unwrap(), r#"{"before":null,"after":{"order-id":7,"state":"on-hold"}}"#);
    }

    #[test]
    fn no_name_makes_the_library_panic() {
        for name in ["", ".", "a.", ".a", "..", "é.é"] {
            let schema = format!(r#"{{"type": "record", "name": "{name}", "namespace": "{name}", "fields": []}}"#);
            assert!(std::panic::catch_unwind(|| Schema::parse(&schema, &[])).is_ok(), "{name}");
        }
    }
}
