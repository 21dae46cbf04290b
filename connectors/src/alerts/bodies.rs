//! Notices as each kind of receiver takes them.

use std::collections::HashMap;

use brackish_error::Result;
use brackish_stores::catalog::alerts::{AlertNotice, AlertState};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// Slack cuts a message at 40,000 characters.
const SLACK_NOTICES: usize = 10;
const SLACK_CHARACTERS: usize = 700;
const NOTICES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Slack,
    Alertmanager,
}

#[derive(Serialize)]
struct Plain<'a> {
    alert: &'a str,
    id: String,
    status: &'a str,
    since: String,
    at: String,
    row: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl Format {
    pub fn named(name: &str) -> Result<Self, String> {
        match name {
            "json" => Ok(Self::Json),
            "slack" => Ok(Self::Slack),
            "alertmanager" => Ok(Self::Alertmanager),
            _ => Err("the choices are 'json', 'slack' and 'alertmanager'".into()),
        }
    }

    pub fn notices_at_once(self) -> usize {
        if self == Self::Slack { SLACK_NOTICES } else { NOTICES }
    }

    pub fn body(self, alert: &str, state: &AlertState, notices: &[AlertNotice]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Json => {
                let all = notices.iter().map(|notice| plain(alert, state, notice));
                serde_json::to_vec(&all.collect::<Result<Vec<_>>>()?)?
            }
            Self::Slack => {
                let lines = notices.iter().map(|notice| slack_line(alert, notice)).collect::<Result<Vec<_>>>()?;
                serde_json::to_vec(
                    &json!({"text": lines.join("\n"), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}),
                )?
            }
            Self::Alertmanager => {
                let all = notices.iter().map(|notice| for_alertmanager(alert, notice));
                serde_json::to_vec(&all.collect::<Result<Vec<_>>>()?)?
            }
        })
    }
}

fn plain<'a>(alert: &'a str, state: &AlertState, notice: &'a AlertNotice) -> Result<Plain<'a>> {
    Ok(Plain {
        alert,
        id: state.id_of(notice),
        status: notice.status(),
        since: notice.since.to_string(),
        at: notice.at.to_string(),
        row: serde_json::from_str(&notice.row)?,
        error: notice.error.as_deref(),
    })
}

/// Each member as text. A number keeps its digits.
fn members(object: &str) -> Result<Vec<(String, String)>> {
    let names: Map<String, Value> = serde_json::from_str(object)?;
    let raw: HashMap<String, &RawValue> = serde_json::from_str(object)?;
    let text = |(name, value): (String, Value)| match value {
        Value::String(text) => (name, text),
        _ => (name.clone(), raw[&name].get().to_owned()),
    };
    Ok(names.into_iter().map(text).collect())
}

fn slack_line(alert: &str, notice: &AlertNotice) -> Result<String> {
    let values: Vec<String> =
        members(&notice.row)?.into_iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let about =
        notice.error.as_ref().map_or_else(|| values.join(", "), |cause| format!("it cannot be judged: {cause}"));
    let line = format!("[{}] {alert}, since {}: {about}", notice.status().to_uppercase(), notice.since);
    let mut shown: String =
        line.chars().take(SLACK_CHARACTERS).map(|ch| if ch.is_control() { ' ' } else { ch }).collect();
    shown.extend((line.chars().count() > SLACK_CHARACTERS).then_some('…'));
    // These make links and mentions, such as <!channel>.
    Ok(shown.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

/// The key's columns are the labels, by which Alertmanager tells alerts apart and drops repeats.
fn for_alertmanager(alert: &str, notice: &AlertNotice) -> Result<Value> {
    let mut labels = Map::from_iter([("alertname".to_owned(), alert.into())]);
    let mut annotations = Map::new();
    for (object, into) in [(&notice.key, &mut labels), (&notice.row, &mut annotations)] {
        for (name, value) in members(object)? {
            let mut label = name.replace(|ch: char| !ch.is_ascii_alphanumeric(), "_");
            while into.contains_key(&label) || !label.starts_with(|first: char| !first.is_ascii_digit()) {
                label.insert(0, '_');
            }
            into.insert(label, value.into());
        }
    }
    if let Some(cause) = &notice.error {
        labels.insert("brackish_error".into(), "true".into());
        annotations.insert("error".into(), cause.as_str().into());
    }
    let mut body = json!({"labels": labels, "annotations": annotations, "startsAt": notice.since.to_string()});
    if !notice.is_firing {
        body["endsAt"] = notice.at.max(notice.since).to_string().into();
    }
    Ok(body)
}
