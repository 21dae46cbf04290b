use super::*;
use crate::Step;

fn parse_text(text: &str) -> (Definitions, Vec<String>) {
    let (definitions, mistakes) = parse(&[SourceFile { path: "a.sql".into(), text: text.into() }]);
    (definitions, mistakes.0.iter().map(|mistake| mistake.to_string().lines().next().unwrap().to_owned()).collect())
}

#[test]
fn reads_paths_and_options() {
    let (definitions, mistakes) = parse_text(
        r#"CREATE STREAM S (At TIMESTAMP, x INT OPTIONS (path = '["a.b"].c[2]'),) WITH (event_time = 'AT', partitions = 2)"#,
    );
    assert_eq!(mistakes, [""; 0]);
    let stream = &definitions.streams["s"];
    assert_eq!((stream.event_time, stream.partitions, stream.columns[0].required), (Some(0), 2, true));
    assert_eq!(stream.columns[1].field, "a.b");
    assert_eq!(stream.columns[1].steps, [Step::Key("c".into()), Step::Index(2)]);
}

#[test]
fn lists_every_mistake_with_its_place() {
    let (_, mistakes) = parse_text(
        "CREATE STREAM s (\n  a TXET,\n  a INT\n) WITH (event_tim = 'a');\nCREATE VIEW v AS SELECT 1 +;\nDROP TABLE s;",
    );
    assert_eq!(mistakes.len(), 5, "{mistakes:?}");
    assert_eq!(mistakes[0], "a.sql:2:5: unknown type `TXET`; did you mean `TEXT`?");
    assert_eq!(mistakes[1], "a.sql:3:3: the column `a` is declared twice");
    assert_eq!(mistakes[2], "a.sql:4:9: unknown option `event_tim`; did you mean `event_time`?");
    assert!(mistakes[3].starts_with("a.sql:5:27: "), "{}", mistakes[3]);
    assert!(mistakes[4].starts_with("a.sql:6:1: expected CREATE"), "{}", mistakes[4]);
}

#[test]
fn layout_does_not_change_a_definition_but_a_literal_does() {
    let canonical = |text| parse_text(text).0.views["v"].origin.canonical();
    assert_eq!(canonical("create view v as select 'a'"), canonical("CREATE VIEW V -- why\nAS  SELECT 'a';"));
    assert_ne!(canonical("create view v as select 'a'"), canonical("create view v as select 'A'"));
}

#[test]
fn a_long_chain_is_refused_but_a_long_list_is_not() {
    assert!(tokenize(&format!("SELECT 1{}", "+1".repeat(MAX_OPERATORS + 1))).is_err());
    assert!(tokenize(&format!("SELECT 1 IN (0{})", ",-1".repeat(MAX_OPERATORS + 1))).is_ok());
}
