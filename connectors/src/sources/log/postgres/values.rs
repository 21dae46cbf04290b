//! A value as PostgreSQL spells it, written as JSON.

use brackish_error::{Context, Result};
use brackish_schemas::ColumnType;

pub fn write(json: &mut Vec<u8>, kind: &ColumnType, text: Option<&str>) -> Result<()> {
    let Some(text) = text else {
        json.extend(b"null");
        return Ok(());
    };
    let ends_in_digit = text.ends_with(|last: char| last.is_ascii_digit());
    match kind {
        ColumnType::Boolean => json.extend(if text == "t" { &b"true"[..] } else { b"false" }),
        // `NaN` and `Infinity` are no numbers in JSON.
        ColumnType::Int | ColumnType::BigInt | ColumnType::Double | ColumnType::Decimal { .. } if ends_in_digit => {
            json.extend(text.as_bytes());
        }
        ColumnType::Json => json.extend(text.as_bytes()),
        ColumnType::Timestamp if ends_in_digit && let Some((date, time)) = text.split_once(' ') => {
            let (time, zone) = time.strip_suffix("+00").map_or((time, ""), |time| (time, "Z"));
            ["\"", date, "T", time, zone, "\""].iter().for_each(|part| json.extend(part.as_bytes()));
        }
        ColumnType::List(_) => write_array(json, kind.leaf(), text)?,
        _ => serde_json::to_writer(json, text)?,
    }
    Ok(())
}

/// Reads `{{1,NULL},{"a \"b\"",c}}`, after any bounds such as `[0:1]=`.
fn write_array(json: &mut Vec<u8>, item: &ColumnType, text: &str) -> Result<()> {
    const MALFORMED: &str = "an array is not well formed";
    let mut rest = &text[text.find('{').context(MALFORMED)?..];
    while let Some(first) = rest.bytes().next() {
        let (value, after) = match first {
            b'{' | b'}' | b',' => {
                json.push(match first {
                    b'{' => b'[',
                    b'}' => b']',
                    comma => comma,
                });
                rest = &rest[1..];
                continue;
            }
            b'"' => unquote(&rest[1..]).map(|(value, after)| (Some(value), after)).context(MALFORMED)?,
            _ => {
                let (value, after) = rest.split_at(rest.find([',', '}']).context(MALFORMED)?);
                ((value != "NULL").then(|| value.to_owned()), after)
            }
        };
        write(json, item, value.as_deref())?;
        rest = after;
    }
    Ok(())
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(item: ColumnType, text: &str) -> String {
        let mut json = Vec::new();
        write(&mut json, &ColumnType::List(Box::new(item)), Some(text)).unwrap();
        String::from_utf8(json).unwrap()
    }

    #[test]
    fn arrays_keep_their_nulls_quotes_and_nesting() {
        assert_eq!(list(ColumnType::Text, r#"{NULL,"NULL","a,\"}\\",é,""}"#), r#"[null,"NULL","a,\"}\\","é",""]"#);
        assert_eq!(list(ColumnType::Double, "[0:1][1:1]={{1e-05},{NaN}}"), r#"[[1e-05],["NaN"]]"#);
        assert_eq!(list(ColumnType::Timestamp, r#"{"2025-03-08 12:00:00+00"}"#), r#"["2025-03-08T12:00:00Z"]"#);
        assert_eq!(list(ColumnType::Int, "{}"), "[]");
    }
}
