//! What `SET` changes and `SHOW` tells.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use brackish_serving::Level;

use super::fault::Fault;

pub const READ: &str = "brackish.read";
const TIMEOUT: &str = "statement_timeout";
/// The release whose catalog this one is laid out like.
pub const VERSION: &str = concat!("15.0 (Brackish ", env!("CARGO_PKG_VERSION"), ")");
const MAX_BYTES: usize = 64 << 10;

/// These never change, and a client is told them at the start.
const FIXED: [(&str, &str); 9] = [
    ("server_version", VERSION),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
    ("is_superuser", "off"),
];
/// Setting these is accepted and has no effect, because tools do it without asking.
const IGNORED: [(&str, &str); 8] = [
    ("server_version_num", "150000"),
    ("search_path", "public"),
    ("transaction_isolation", "read committed"),
    ("default_transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
    ("default_transaction_read_only", "on"),
    ("default_table_access_method", "heap"),
    ("max_identifier_length", "255"),
];

type Values = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Settings {
    /// What `RESET` goes back to.
    initial: Values,
    session: Values,
    /// Until the transaction ends.
    local: Values,
}

impl Settings {
    /// From the first message. A wish for another zone or encoding is passed over, since the answer states ours.
    pub fn starting_with(mut given: HashMap<String, String>) -> Result<Self, Fault> {
        let options = given.remove("options").unwrap_or_default().replace("\\ ", "\0");
        let options = options.split_whitespace().filter_map(|word| word.trim_start_matches("-c").split_once('='));
        given.extend(options.map(|(name, value)| (name.trim_start_matches("--").into(), value.replace('\0', " "))));
        let mut settings = Self::default();
        for (name, value) in given.iter().filter(|(name, _)| *name != "database" && find(&FIXED, name).is_none()) {
            settings.set(&name.to_ascii_lowercase(), Some(value), false)?;
        }
        Ok(Self { initial: settings.session.clone(), ..settings })
    }

    pub fn reported(&self) -> impl Iterator<Item = (&'static str, String)> {
        let name = self.get("application_name").unwrap_or_default().to_owned();
        FIXED.into_iter().map(|(name, value)| (name, value.to_owned())).chain([("application_name", name)])
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let own = || self.local.get(name).or_else(|| self.session.get(name)).map(String::as_str);
        let unset = || find(&[(TIMEOUT, "0"), ("application_name", "")], name);
        find(&FIXED, name).or_else(|| find(&IGNORED, name)).or_else(own).or_else(unset)
    }

    /// With no value, it is reset.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<(), Fault> {
        if name.contains('.') && name != READ {
            return Err(Fault::new("42704", format!("`{name}` cannot be set; of Brackish's settings only {READ} can")));
        }
        let value = value.map(str::to_owned).or_else(|| self.initial.get(name).cloned());
        if let Some(value) = &value {
            check(name, value)?;
            let held = self.session.iter().chain(&self.local).map(|(name, value)| name.len() + value.len());
            if held.sum::<usize>() + name.len() + value.len() > MAX_BYTES {
                return Err(Fault::limit(format!("a connection's settings are past the limit of {MAX_BYTES} bytes")));
            }
        }
        self.local.remove(name);
        match value {
            Some(value) if is_local => self.local.insert(name.to_owned(), value),
            Some(value) => self.session.insert(name.to_owned(), value),
            None => self.session.remove(name),
        };
        Ok(())
    }

    pub fn reset(&mut self) {
        self.session = self.initial.clone();
        self.local = Values::new();
    }

    pub fn end_transaction(&mut self) {
        self.local.clear();
    }

    pub fn timeout(&self) -> Duration {
        self.get(TIMEOUT).and_then(duration).filter(|time| !time.is_zero()).unwrap_or(Duration::MAX)
    }
}

fn find(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

fn duration(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_millis).ok().or_else(|| humantime::parse_duration(text).ok())
}

fn check(name: &str, value: &str) -> Result<(), Fault> {
    let invalid = |cause| Fault::new("22023", format!("{name} cannot be {value:?}: {cause}"));
    let plain = value.to_ascii_lowercase().replace('-', "");
    match (name, plain.as_str()) {
        (READ, _) => value.parse::<Level>().map(drop).map_err(invalid),
        (TIMEOUT, _) => duration(value).map(drop).ok_or_else(|| invalid("write it as in '30s'".into())),
        ("timezone", "etc/utc" | "gmt" | "+00:00" | "0") | ("client_encoding", "unicode") => Ok(()),
        ("datestyle", style) if style.starts_with("iso") => Ok(()),
        _ => match find(&FIXED, name) {
            Some(fixed) if !fixed.eq_ignore_ascii_case(&plain) => Err(invalid(format!("it is always {fixed} here"))),
            _ => Ok(()),
        },
    }
}
