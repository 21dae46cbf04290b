//! Why a record may have none of the declared fields.

use super::{FieldNames, nested, quote};

const SHOWN_FIELDS: usize = 5;

pub fn cause(record: &str, declared: &FieldNames) -> String {
    let members = nested::members(record).unwrap_or_default();
    let has = |name| members.iter().any(|(key, _)| key == name);
    let declared_in = |json: &str| {
        let (name, _) = nested::members(json)?.into_iter().find(|(key, _)| declared.find(key).is_some())?;
        Some(name)
    };
    let below = |(key, json): &(String, &str)| match nested::items(json) {
        Ok(items) => declared_in(items.first()?).map(|_| {
            format!(
                "the records seem to be in its list {}, which --records or ?records= can name in a file or a request",
                quote(key)
            )
        }),
        Err(_) => declared_in(json).map(|name| {
            let path = format!("{key}.{name}");
            format!("they seem to be inside {}, so give the columns paths such as {}", quote(key), quote(&path))
        }),
    };
    let likely = if has("schema") && has("payload") {
        "it looks like Kafka Connect's envelope, so give the stream `envelope = 'connect'`".to_owned()
    } else if let Some(hint) = members.iter().find_map(below) {
        hint
    } else if members.is_empty() {
        "it is empty".to_owned()
    } else {
        let fields: Vec<_> = members.iter().take(SHOWN_FIELDS).map(|(key, _)| quote(key)).collect();
        format!("it has {}{}", fields.join(", "), if members.len() > SHOWN_FIELDS { " and more" } else { "" })
    };
    let names = declared.all().iter().take(SHOWN_FIELDS).map(String::as_str).collect::<Vec<_>>().join("`, `");
    format!("the record has none of the declared fields, such as `{names}`: {likely}")
}
