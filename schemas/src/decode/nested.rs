//! Looking inside a field's JSON text.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};

use crate::Step;

/// The JSON text at `steps` below `json`, or the empty text. A string that holds JSON is entered too.
pub(super) fn descend<'a>(json: &'a str, steps: &[Step]) -> Cow<'a, str> {
    let Some((step, rest)) = steps.split_first() else { return json.into() };
    if json.starts_with('"') {
        let inner = Jiter::new(json.as_bytes()).next_str().map(|inner| descend(inner.trim(), steps).into_owned());
        return inner.unwrap_or_default().into();
    }
    let child = match step {
        Step::Index(index) => items(json).ok().and_then(|items| items.get(*index).copied()),
        Step::Key(key) => member(json, key).ok().flatten(),
    };
    child.map_or("".into(), |child| descend(child, rest))
}

/// The last copy of a key wins, as it does at the top of a record.
fn member<'a>(json: &'a str, wanted: &str) -> Result<Option<&'a str>, JiterError> {
    let mut jiter = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let mut exact = None;
    let mut other_case = None;
    let mut next = jiter.next_object()?;
    while let Some(key) = next {
        let is_exact = key == wanted;
        let is_similar = key.eq_ignore_ascii_case(wanted);
        let peek = jiter.peek()?;
        let value = skip(&mut jiter, peek, json)?;
        if is_exact {
            exact = Some(value);
        } else if is_similar {
            other_case = Some(value);
        }
        next = jiter.next_key()?;
    }
    Ok(exact.or(other_case))
}

/// The key and the JSON text of each member, if this is an object.
pub fn members(json: &str) -> Option<Vec<(String, &str)>> {
    let mut jiter = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let mut members = Vec::new();
    let mut next = jiter.next_object().ok()?.map(str::to_owned);
    while let Some(key) = next {
        let peek = jiter.peek().ok()?;
        members.push((key, skip(&mut jiter, peek, json).ok()?));
        next = jiter.next_key().ok()?.map(str::to_owned);
    }
    jiter.finish().ok().map(|()| members)
}

/// The JSON text of each item of an array.
pub fn items(json: &str) -> Result<Vec<&str>, JiterError> {
    let mut jiter = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let mut items = Vec::new();
    let mut next = jiter.next_array()?;
    while let Some(peek) = next {
        items.push(skip(&mut jiter, peek, json)?);
        next = jiter.array_step()?;
    }
    jiter.finish()?;
    Ok(items)
}

fn skip<'a>(jiter: &mut Jiter, peek: Peek, json: &'a str) -> Result<&'a str, JiterError> {
    let start = jiter.current_index();
    jiter.known_skip(peek)?;
    Ok(&json[start..jiter.current_index()])
}
