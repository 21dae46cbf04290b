use arrow::util::display::array_value_to_string;

use super::*;
use crate::{ColumnType, SourceFile};

/// Decodes one record under `declaration`, giving the first column's value or the cause of refusal.
fn decode(declaration: &str, record: &str) -> Result<String, String> {
    decode_with("time_zone = 'Europe/London'", declaration, record)
}

fn decode_with(options: &str, declaration: &str, record: &str) -> Result<String, String> {
    let text = format!("CREATE STREAM s ({declaration}) WITH ({options})");
    let (definitions, mistakes) = crate::sql::parse(&[SourceFile { path: String::new(), text }]);
    mistakes.into_result().unwrap();
    let decoder = StreamDecoder::new(&definitions.streams["s"]);
    let decoder = decoder.for_input();
    let mut decoded = decoder.decode(&BinaryArray::from_iter_values([record]), &[Encoding::Json]);
    decoded.bad.remove(&0).map_or_else(|| Ok(array_value_to_string(&decoded.columns[0], 0).unwrap()), Err)
}

fn value(kind: &str, json: &str) -> Result<String, String> {
    decode(&format!("x {kind}"), &format!(r#"{{"x": {json}}}"#))
}

#[test]
fn spellings_of_one_time_agree() {
    for spelling in [
        r#""2025-03-14T15:09:00Z""#,
        r#""2025-03-14 15:09""#,
        r#""2025-03-14T20:39:00.0000000+0530""#,
        r#""2025-03-14 10:09:00-05""#,
        r#""20250314T150900Z""#,
        r#""14/03/2025 15:09:00""#,
        r#""3/14/2025 3:09 PM""#,
        r#""14/Mar/2025:15:09:00 +0000""#,
        r#""Fri, 14 Mar 2025 15:09:00 GMT""#,
        r#""March 14, 2025 15:09""#,
        "1741964940",
        "1741964940000",
        r#""1741964940000000""#,
        "1.74196494e9",
    ] {
        assert_eq!(value("TIMESTAMP", spelling).as_deref(), Ok("2025-03-14T15:09:00Z"), "{spelling}");
    }
}

/// A leading space changes nothing, except that the quick way does not know it.
#[test]
fn a_plain_time_is_read_as_any_other() {
    for time in ["0001-02-28T23:59:59Z", "2024-02-29T10:00:00.25Z", "9999-12-31T00:50:00.123456Z"] {
        for (at, new) in (0..time.len()).flat_map(|at| "012369:-. ".chars().map(move |new| (at, new))) {
            let text = format!("{}{new}{}", &time[..at], &time[at + 1..]);
            assert_eq!(value("TIMESTAMP", &format!(r#""{text}""#)), value("TIMESTAMP", &format!(r#"" {text}""#)));
        }
    }
}

#[test]
fn values_are_read_exactly() {
    for (kind, json, expected) in [
        ("TIMESTAMP", r#""2025-07-01 12:00:00.25""#, "2025-07-01T11:00:00.250Z"),
        ("TIMESTAMP OPTIONS (format = '%d/%m/%Y')", r#""03/02/2025""#, "2025-02-03T00:00:00Z"),
        ("DATE", r#""20250314""#, "2025-03-14"),
        ("INT", r#"" 12.0 ""#, "12"),
        ("INT", r#""N/A""#, ""),
        ("BIGINT", "9007199254740993", "9007199254740993"),
        ("DECIMAL(38,2)", "123456789012345678901234567890123456.70", "123456789012345678901234567890123456.70"),
        ("DOUBLE OPTIONS (decimal_separator = ',')", r#""1,5""#, "1.5"),
        ("BIGINT OPTIONS (thousands_separator = '.')", r#""-1.000""#, "-1000"),
        ("BIGINT OPTIONS (thousands_separator = ',')", r#""12,34,567""#, "1234567"),
        ("DOUBLE OPTIONS (thousands_separator = '.')", "1.250", "1.25"),
        ("DOUBLE OPTIONS (thousands_separator = '''')", r#""1’250.5""#, "1250.5"),
        (
            "DOUBLE OPTIONS (thousands_separator = ' ', decimal_separator = ',', currency = '€')",
            r#""-1\u202f250,5 €""#,
            "-1250.5",
        ),
        ("DECIMAL(4,2) OPTIONS (currency = '$')", r#""($5)""#, "-5.00"),
        ("DECIMAL(4,2) OPTIONS (currency = '$')", r#""$-5""#, "-5.00"),
        ("TIMESTAMP OPTIONS (format = '%d.%m.%y %H:%M:%S,%f')", r#""14.01.69 10:00:00,5""#, "1969-01-14T09:00:00.500Z"),
        ("TIMESTAMP OPTIONS (format = '%Y%m%dT%H%MZ')", r#""20250701T1200Z""#, "2025-07-01T12:00:00Z"),
        ("TIMESTAMP OPTIONS (format = '%Y%m%d %H%M%z')", r#""20250701 1200Z""#, "2025-07-01T12:00:00Z"),
        ("DATE OPTIONS (format = '%Y-%m')", r#""2025-03""#, "2025-03-01"),
        ("TEXT", r#""\ude00\ud83d\ude00\\ud83d\uD83D""#, "\u{fffd}😀\\ud83d\u{fffd}"),
        ("TEXT OPTIONS (path = 'x.a')", r#"{"a": 1, "a": 2, "A": 3}"#, "2"),
        ("JSON", r#""{\"a\": 1}""#, r#"{"a": 1}"#),
        ("JSON", r#""[draft] 1""#, r#""[draft] 1""#),
        ("TEXT", r#""NA""#, "NA"),
        ("TEXT", r#""a\u00e9\n""#, "aé\n"),
        ("JSON", r#"{"a": [1]}"#, r#"{"a": [1]}"#),
        ("INT[][]", r#"[[1, "2"], null, []]"#, "[[1, 2], , []]"),
        ("DOUBLE OPTIONS (path = 'x.A[1]')", r#"{"a": "[0.5, 51.5]"}"#, "51.5"),
    ] {
        assert_eq!(value(kind, json).as_deref(), Ok(expected), "{kind} {json}");
    }
}

#[test]
fn doubtful_values_are_refused_with_the_cause() {
    for (kind, json, cause) in [
        ("INT", "1.9", "not a whole number"),
        ("INT", "2147483648", "declare BIGINT"),
        ("INT", r#""1.000""#, "thousands"),
        ("INT NOT NULL", "null", "required"),
        ("INT[]", "[1, true]", "not a number"),
        ("DOUBLE", r#""1,5""#, "decimal_separator"),
        ("DOUBLE", "NaN", "finite"),
        ("DOUBLE", r#""$5""#, "currency = '$'"),
        ("DOUBLE OPTIONS (currency = '$')", r#""€5""#, "currency = '€'"),
        ("DOUBLE OPTIONS (currency = '$')", r#""-$-5""#, "not a plain number"),
        ("DOUBLE OPTIONS (thousands_separator = ',')", r#""1,20""#, "groups of three"),
        ("TIMESTAMP", "20250314", "'%Y%m%d'"),
        ("TIMESTAMP", "20250314150926", "'%Y%m%d%H%M%S'"),
        ("DATE OPTIONS (format = 'dd/MM/yyyy')", r#""14/03/2025""#, "no strftime pattern"),
        ("DECIMAL(4,2)", "1.234", "decimal places"),
        ("DECIMAL(4,2)", "100", "too large"),
        ("TIMESTAMP", r#""03/04/2025""#, "format = '%d/%m/%Y'"),
        ("TIMESTAMP", r#""14/03/25""#, "format"),
        ("TIMESTAMP", r#""45730""#, "spreadsheet"),
        ("TIMESTAMP", r#""20250314""#, "'%Y%m%d'"),
        ("TIMESTAMP", r#""2025-10-26 01:30""#, "showed it twice"),
        ("TIMESTAMP", r#""2025-03-30 01:30""#, "skipped"),
        ("TIMESTAMP", r#""2025-03-14 15:09:00 EST""#, "format"),
        ("DATE", r#""2025-03-14 15:09""#, "time of day"),
    ] {
        let refusal = value(kind, json).unwrap_err();
        assert!(refusal.starts_with("column `x`: ") && refusal.contains(cause), "{kind} {json}: {refusal}");
    }
}

#[test]
fn an_exact_name_wins_and_two_loose_ones_are_refused() {
    assert_eq!(decode("dep_delay INT", r#"{" Dep Delay": 1}"#).as_deref(), Ok("1"));
    assert_eq!(decode("id INT", r#"{"id": 1, "ID": 2}"#).as_deref(), Ok("1"));
    assert_eq!(decode("id INT", r#"{"ID": 2, "id": 1}"#).as_deref(), Ok("1"));
    assert!(decode("id INT", r#"{"Id": 1, "ID": 2}"#).unwrap_err().contains("two fields"));
}

#[test]
fn json_may_follow_a_schema_id() {
    assert_eq!(decode("x INT", "\0\0\0\0\x07{\"x\": 1}").as_deref(), Ok("1"));
    assert!(decode("x INT", "\0\0\0\0\x07\x02").unwrap_err().contains("avro-confluent"));
}

#[test]
fn the_logical_types_of_kafka_connect_are_read_by_its_schema() {
    for (logical, json, kind, expected) in [
        ("Decimal", r#""MDk=""#, "DECIMAL(9,2)", "123.45"),
        ("Decimal", r#""+w==""#, "DECIMAL(9,2)", "-0.05"),
        ("Decimal", "123.45", "DECIMAL(9,2)", "123.45"),
        ("Date", "20161", "DATE", "2025-03-14"),
        ("Timestamp", "-1500", "TIMESTAMP", "1969-12-31T23:59:58.500Z"),
        ("Time", "3600000", "TEXT", "01:00:00"),
    ] {
        let item = format!(r#"{{"name": "org.apache.kafka.connect.data.{logical}", "parameters": {{"scale": "2"}}}}"#);
        let record = format!(
            r#"{{"schema": {{"fields": [{{"field": "x", "items": {item}}}]}}, "payload": {{"x": [null, {json}]}}}}"#
        );
        let read = decode_with("envelope = 'connect'", &format!("x {kind} OPTIONS (path = 'x[1]')"), &record);
        assert_eq!(read.as_deref(), Ok(expected), "{logical} {json}");
    }
}

#[test]
fn a_record_that_is_not_one_object_is_refused() {
    let deep = format!(r#"{{"x": {}}}"#, "[".repeat(100_000));
    for record in ["", "[1]", r#"{"x": 1"#, r#"{"x": 1} 2"#, &deep] {
        assert!(decode("x INT", record).unwrap_err().contains("JSON"), "{record:.20}");
    }
}

/// Each record is decoded after a neighbour whose shape it may be taken to have, and must fare as it does alone.
#[test]
fn a_record_does_not_depend_on_its_neighbour() {
    let columns = [
        ("a", ColumnType::Text),
        ("n", ColumnType::BigInt),
        ("j", ColumnType::Json),
        ("i", ColumnType::Int),
        ("q", ColumnType::Int),
    ];
    let decoder = Decoder::new(&columns.map(|(name, kind)| Column::new(name, kind)), Tz::UTC);
    let last_of = |records: &[&[u8]]| {
        let mut decoded = decoder.decode(&BinaryArray::from_iter_values(records), &vec![Encoding::Json; records.len()]);
        let row = records.len() - 1;
        decoded
            .bad
            .remove(&row)
            .map_or_else(|| Ok(decoded.columns.iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>()), Err)
    };
    let neighbour = br#"{"A":"x", "n":12,"other":"y","a":"z","j":[1,{}],"N":345,"a_rather_long_name":null,"q":"-7","i":2147483647}"#;
    for at in 0..neighbour.len() {
        for byte in *b"\"\\{}[],:0159-.e \t\nNa\xff" {
            for record in [
                [&neighbour[..at], &[byte], &neighbour[at..]].concat(),
                [&neighbour[..at], &[byte], &neighbour[at + 1..]].concat(),
            ] {
                assert_eq!(last_of(&[neighbour, &record]), last_of(&[&record]), "{}", String::from_utf8_lossy(&record));
            }
        }
    }
}
