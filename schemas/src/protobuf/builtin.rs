//! The imports that a schema registry knows by itself, so that no producer registers them. Only their fields' numbers,
//! names and types matter here.

const CONFLUENT_META: &str = "
    import 'google/protobuf/descriptor.proto';
    message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }";

pub fn source(import: &str) -> Option<String> {
    let (package, body) = match import {
        "confluent/meta.proto" => ("confluent", CONFLUENT_META),
        "confluent/type/decimal.proto" | "confluent/types/decimal.proto" => {
            ("confluent.type", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }")
        }
        "google/type/date.proto" => ("google.type", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
        "google/type/decimal.proto" => ("google.type", "message Decimal { string value = 1; }"),
        "google/type/latlng.proto" => ("google.type", "message LatLng { double latitude = 1; double longitude = 2; }"),
        "google/type/money.proto" => {
            ("google.type", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }")
        }
        "google/type/timeofday.proto" => (
            "google.type",
            "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
        ),
        _ => return None,
    };
    Some(format!("syntax = 'proto3'; package {package}; {body}"))
}
