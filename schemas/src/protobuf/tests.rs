use arrow::util::display::array_value_to_string;
use prost::encoding::encode_varint;

use crate::decode::StreamDecoder;
use crate::{Encoding, Format, Records, SourceFile, Time};

const SCHEMA: &str = r#"
    syntax = "proto3";
    import "google/protobuf/duration.proto";
    import "confluent/type/decimal.proto";
    message Row {
        message Inner { int32 a = 1; int32 b = 2; }
        enum Size { SMALL = 0; LARGE = 1; }
        sint64 id = 1;
        Inner inner = 2;
        repeated int32 list = 3;
        oneof choice { Inner left = 4; string right = 5; }
        map<int32, Size> sizes = 6;
        float share = 7;
        uint64 big = 8;
        google.protobuf.Duration took = 9;
        confluent.type.Decimal price = 10;
        Row next = 11;
        bytes raw = 12;
    }"#;

fn number(field: u64, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    [field << 3, value].into_iter().for_each(|varint| encode_varint(varint, &mut bytes));
    bytes
}

fn nested(field: u64, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    [field << 3 | 2, content.len() as u64].into_iter().for_each(|varint| encode_varint(varint, &mut bytes));
    [&bytes, content].concat()
}

/// For each record, its columns' values joined by bars, or the cause of its refusal.
fn decode_under(schema: &str, columns: &str, records: &[Vec<u8>]) -> Vec<Result<String, String>> {
    let text = format!("CREATE STREAM s ({columns}) WITH (format = 'protobuf', schema = 'row.proto')");
    let (mut definitions, mut mistakes) = crate::sql::parse(&[SourceFile { path: String::new(), text }]);
    let open = |path: &str| (path == "row.proto").then(|| schema.to_owned()).ok_or_else(String::new);
    definitions.load_schemas(&open, &mut mistakes);
    mistakes.into_result().unwrap();
    let values = records.iter().map(Some).collect();
    let encodings = vec![Encoding::Declared; records.len()];
    let decoder = StreamDecoder::new(&definitions.streams["s"]);
    let batch = Records::unplaced(values, encodings, None, Time(0));
    let mut decoded = decoder.decode(batch, Format::Protobuf, &Default::default()).decoded;
    let cells =
        |row| decoded.columns.iter().map(|column| array_value_to_string(column, row).unwrap()).collect::<Vec<_>>();
    (0..records.len()).map(|row| decoded.bad.remove(&row).map_or_else(|| Ok(cells(row).join("|")), Err)).collect()
}

fn decode(columns: &str, parts: &[Vec<u8>]) -> Result<String, String> {
    decode_under(SCHEMA, columns, &[parts.concat()]).remove(0)
}

#[test]
fn fields_that_come_twice_or_out_of_order_are_merged_as_the_specification_says() {
    let parts = [
        number(3, 7),
        nested(2, &[number(1, 1), number(2, 2)].concat()),
        number(1, 4),
        nested(3, &[8, 9]),
        number(99, 1),
        nested(2, &number(1, 5)),
        number(1, 5),
    ];
    let columns =
        "id INT, inner JSON, b INT OPTIONS (path = 'inner.b'), list INT[], last INT OPTIONS (path = 'list[2]')";
    assert_eq!(decode(columns, &parts).unwrap(), r#"-3|{"a":5,"b":2}|2|[7, 8, 9]|9"#);
}

#[test]
fn the_last_field_of_a_oneof_clears_what_came_before_it() {
    let a = nested(4, &number(1, 1));
    let text = nested(5, b"x");
    let b = nested(4, &number(2, 2));
    let read = |parts: &[&Vec<u8>]| {
        decode(r#""left" JSON, "right" TEXT"#, &parts.iter().copied().cloned().collect::<Vec<_>>())
    };
    assert_eq!(read(&[&a, &text]).unwrap(), "|x");
    assert_eq!(read(&[&a, &b]).unwrap(), r#"{"a":1,"b":2}|"#);
    assert_eq!(read(&[&a, &text, &b]).unwrap(), r#"{"a":0,"b":2}|"#);
}

#[test]
fn values_that_no_column_type_holds_as_they_are_keep_their_meaning() {
    let share = [&[7 << 3 | 5][..], &0.1_f32.to_le_bytes()].concat();
    let took = nested(9, &[number(1, -10_i64 as u64), number(2, -500_000_000_i64 as u64)].concat());
    let price = nested(10, &[nested(1, &[0xfb]), number(3, 2)].concat());
    let pair = |key, size| nested(6, &[number(1, key), number(2, size)].concat());
    let parts = [pair(2, 0), pair(1, 7), pair(2, 1), share, number(8, u64::MAX), took, price, nested(12, &[0xff])];
    let columns = "sizes JSON, share DOUBLE, big DECIMAL(20), took DOUBLE, price DECIMAL(5,2), raw TEXT";
    assert_eq!(decode(columns, &parts).unwrap(), r#"{"1":7,"2":"LARGE"}|0.1|18446744073709551615|-10.5|-0.05|\xff"#);
    assert_eq!(decode("took DOUBLE", &[nested(9, &number(1, 100))]).unwrap(), "100.0");
}

#[test]
fn a_value_that_does_not_fit_spoils_only_its_own_record() {
    let records: Vec<_> = (0..200).map(|row| number(8, if row % 70 == 69 { 1 << 40 } else { row })).collect();
    for (row, outcome) in decode_under(SCHEMA, "big INT", &records).into_iter().enumerate() {
        match outcome {
            Ok(value) => assert_eq!((value, row % 70 == 69), (row.to_string(), false)),
            Err(cause) => assert!(row % 70 == 69 && cause.contains("too large for INT"), "{row}: {cause}"),
        }
    }
}

#[test]
fn a_record_of_another_kind_is_refused_with_the_likely_cause() {
    let cause = |record: &[u8]| decode("id INT, next JSON", &[record.to_vec()]).unwrap_err();
    assert!(cause(b"\0\0\0\0\x01\0\x08\x02").contains("protobuf-confluent"));
    assert!(cause(&number(99, 1)).contains("another message"));
    assert!(cause(&nested(1, b"text")).contains("`id` was written with another type"));
    assert!(cause(&nested(2, b"abc")[..4]).contains("cut short"));
    assert!(cause(br#"{"id": 1}"#).contains("not a valid Protobuf message"));
    assert!(cause(&(0..5_000).fold(Vec::new(), |inner, _| nested(11, &inner))).contains("nested too deeply"));
}

#[test]
fn proto2_has_groups_and_defaults_and_no_implicit_zeros() {
    let schema =
        "syntax = 'proto2'; message Row { optional int32 id = 1; optional group Part = 2 { optional int32 a = 3; }
        optional sint32 b = 4 [default = -7]; }";
    let record = [&[2 << 3 | 3][..], &number(3, 6), &[2 << 3 | 4]].concat();
    assert_eq!(
        decode_under(schema, "id INT, a INT OPTIONS (path = 'part.a'), b INT", &[record]),
        [Ok("|6|-7".to_owned())]
    );
}
