//! Functions that give a changed JSON document.

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;

use super::overloads::{Overload, strict};
use crate::values::Value;
use crate::values::json::{self, Node};

#[rustfmt::skip]
pub fn overloads() -> Vec<Overload> {
    vec![
        strict("|| jsonb_concat(jsonb, jsonb) -> jsonb", |a| merged(a[0].text(), a[1].text()).map(Value::json)),
        strict("-(jsonb, text) -> jsonb", |a| without_keys(a[0].text(), &a[1..])),
        strict("-(jsonb, text[]) -> jsonb", |a| without_keys(a[0].text(), a[1].items())),
        strict("-(jsonb, int) -> jsonb", without_index),
        strict("#-(jsonb, text[]) -> jsonb", |a| edit(a, Edit::Remove)),
        strict("jsonb_set(jsonb, text[], jsonb, bool?) -> jsonb", |a| {
            edit(a, Edit::Set { new: a[2].text(), may_add: a.get(3).is_none_or(Value::is_true) })
        }),
        strict("jsonb_insert(jsonb, text[], jsonb, bool?) -> jsonb", |a| {
            edit(a, Edit::Insert { new: a[2].text(), is_after: a.get(3).is_some_and(Value::is_true) })
        }),
        strict("json_strip_nulls(json) -> json", |a| without_nulls(a[0].text()).map(Value::json)),
        strict("jsonb_strip_nulls(jsonb) -> jsonb", |a| without_nulls(a[0].text()).map(Value::json)),
        strict("jsonb_pretty(jsonb) -> text", |a| Ok(pretty(a[0].text(), 0)?.into())),
    ]
}

#[derive(Clone, Copy)]
enum Edit<'a> {
    Remove,
    Set { new: &'a str, may_add: bool },
    Insert { new: &'a str, is_after: bool },
}

/// Two objects make one. Anything else is joined as arrays.
fn merged(left: &str, right: &str) -> Result<String> {
    fn items<'a>(node: Node<'a>, text: &'a str) -> Vec<&'a str> {
        if let Node::Array(items) = node { items } else { vec![text] }
    }
    Ok(match (json::parse(left)?, json::parse(right)?) {
        (Node::Object(first), Node::Object(second)) => json::object(first.into_iter().chain(second)),
        (first, second) => json::array(items(first, left).into_iter().chain(items(second, right))),
    })
}

fn without_keys<'a>(document: &str, keys: &[Value]) -> Result<Value<'a>> {
    let is_kept = |name: &str| keys.iter().filter_map(Value::known).all(|key| key.text() != name);
    Ok(Value::json(match json::parse(document)? {
        Node::Object(members) => json::object(members.into_iter().filter(|(name, _)| is_kept(name))),
        Node::Array(items) => json::array(
            items.into_iter().filter(|item| !matches!(json::parse(item), Ok(Node::String(text)) if !is_kept(&text))),
        ),
        other => return exec_err!("nothing can be removed from a JSON {}", other.name()),
    }))
}

fn without_index<'a>(a: &[Value]) -> Result<Value<'a>> {
    match json::parse(a[0].text())? {
        Node::Array(_) => edited(a[0].text(), &[a[1].int().to_string().into()], Edit::Remove).map(Value::json),
        other => exec_err!("an item cannot be removed by its index from a JSON {}", other.name()),
    }
}

fn edit<'a>(a: &[Value], edit: Edit) -> Result<Value<'a>> {
    match json::parse(a[0].text())? {
        _ if a[1].items().iter().any(Value::is_null) => exec_err!("a path in JSON cannot have a null"),
        Node::Array(_) | Node::Object(_) => edited(a[0].text(), a[1].items(), edit).map(Value::json),
        other => exec_err!("a JSON {} has no path to change", other.name()),
    }
}

/// A path that leads nowhere changes nothing.
fn edited(document: &str, path: &[Value], edit: Edit) -> Result<String> {
    let Some((step, rest)) = path.split_first() else { return Ok(document.to_owned()) };
    let addition = match edit {
        Edit::Set { new, may_add: true } | Edit::Insert { new, .. } if rest.is_empty() => Some(new.to_owned()),
        _ => None,
    };
    // What stands in the place of the value that the step names.
    let instead = |old: &str| match edit {
        _ if !rest.is_empty() => edited(old, rest, edit).map(|inner| vec![inner]),
        Edit::Remove => Ok(Vec::new()),
        Edit::Set { new, .. } => Ok(vec![new.to_owned()]),
        Edit::Insert { new, is_after } => Ok(if is_after { [old, new] } else { [new, old] }.map(str::to_owned).into()),
    };
    Ok(match json::parse(document)? {
        Node::Object(members) => {
            let old = members.iter().find(|(key, _)| key == step.text());
            let new = old.map_or(Ok(Vec::from_iter(addition)), |(_, old)| instead(old))?;
            if new.len() > 1 {
                return exec_err!("the key '{}' is there already; jsonb_set replaces its value", step.text());
            }
            let others =
                members.into_iter().filter(|(key, _)| key != step.text()).map(|(key, value)| (key, value.to_owned()));
            json::object(others.chain(new.into_iter().map(|new| (step.text().to_owned(), new))))
        }
        Node::Array(items) => {
            let at: i64 = step
                .text()
                .parse()
                .map_err(|_| exec_datafusion_err!("'{}' is not an index of a JSON array", step.text()))?;
            let (range, new) = match json::index(items.len(), at) {
                Some(index) => (index..index + 1, instead(items[index])?),
                None if at < 0 => (0..0, Vec::from_iter(addition)),
                None => (items.len()..items.len(), Vec::from_iter(addition)),
            };
            json::array(
                items[..range.start]
                    .iter()
                    .copied()
                    .chain(new.iter().map(String::as_str))
                    .chain(items[range.end..].iter().copied()),
            )
        }
        _ => document.to_owned(),
    })
}

fn without_nulls(document: &str) -> Result<String> {
    Ok(match json::parse(document)? {
        Node::Object(members) => {
            let known = members.into_iter().filter(|(_, value)| *value != "null");
            let members = known.map(|(key, value)| Ok(format!("{}:{}", json::quoted(&key), without_nulls(value)?)));
            format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(","))
        }
        Node::Array(items) => {
            format!("[{}]", items.into_iter().map(without_nulls).collect::<Result<Vec<_>>>()?.join(","))
        }
        Node::String(text) => json::quoted(&text),
        _ => document.trim().to_owned(),
    })
}

fn pretty(document: &str, depth: usize) -> Result<String> {
    let (open, close, lines): (_, _, Result<Vec<_>>) = match json::parse(document)? {
        Node::Array(items) => ('[', ']', items.into_iter().map(|item| pretty(item, depth + 1)).collect()),
        Node::Object(members) => {
            let line =
                |(key, value): (String, &str)| Ok(format!("{}: {}", json::quoted(&key), pretty(value, depth + 1)?));
            ('{', '}', members.into_iter().map(line).collect())
        }
        _ => return Ok(document.to_owned()),
    };
    let margin = "    ".repeat(depth);
    Ok(format!("{open}{}\n{margin}{close}", lines?.iter().map(|line| format!("\n{margin}    {line}")).join(",")))
}
