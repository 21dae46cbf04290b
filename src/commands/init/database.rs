//! `brackish init --from postgres://…`

use std::fs::OpenOptions;
use std::io::{Write, stdout};
use std::path::Path;

use brackish_connectors::{Connections, survey};
use brackish_error::{Context, Result, ensure, err};
use brackish_operations::infer::{self, Project, plain_name};
use percent_encoding::percent_decode_str;
use toml::Value;
use url::Url;

use super::{command_in, write_project};
use crate::commands::{counted, warn};
use crate::project::{SETTINGS_FILE, read_settings};
use crate::settings::Settings;

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| ["postgres", "postgresql", "mysql", "mariadb"].contains(&scheme))
}

fn section(name: &str, url: &Url, password: Option<&str>) -> String {
    let password = password.map(|text| format!("password = {}\n", Value::from(text))).unwrap_or_default();
    format!("[connections.{name}]\nurl = {}\n{password}", Value::from(url.as_str()))
}

/// Takes the password out of the url, from either place that it can be in.
fn take_password(url: &mut Url) -> Option<String> {
    let in_account = url.password().map(str::to_owned);
    url.set_password(None).ok();
    let query = url.query().unwrap_or_default().to_owned();
    let (secrets, others): (Vec<&str>, Vec<&str>) = query.split('&').partition(|pair| pair.starts_with("password="));
    url.set_query(Some(others.join("&")).filter(|query| !query.is_empty()).as_deref());
    let encoded = secrets.last().and_then(|pair| pair.strip_prefix("password=")).or(in_account.as_deref());
    encoded.map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned())
}

pub async fn run(folder: &Path, url: &str, chosen: &[String]) -> Result<()> {
    let mut url =
        Url::parse(url).map_err(|_| err!(Invalid, "expected a url such as postgres://user@host:5432/database"))?;
    let database = url.path().trim_matches('/');
    ensure!(!database.is_empty(), Invalid, "the url must name a database, as in postgres://user@host:5432/shop");
    let name = plain_name(database);
    let variable = format!("{}_PASSWORD", name.to_uppercase());
    let password = take_password(&mut url).or_else(|| std::env::var(&variable).ok());
    ensure!(
        !read_settings(folder)?.connections.contains_key(&name),
        Conflict,
        "{SETTINGS_FILE} already has the connection `{name}`, so nothing was written"
    );

    // Read as plain TOML, so that a `${` in the password stays what it is.
    let settings: Settings = toml::from_str(&section(&name, &url, password.as_deref()))?;
    let connections = Connections::new(&settings.connections, folder)?;
    let hint =
        if password.is_some() { String::new() } else { format!(" (a password goes in the url, or in {variable})") };
    let (tables, warnings) =
        survey(&connections, &name, chosen).await.with_context(|| format!("cannot use the database{hint}"))?;

    let Project { view, sql, .. } = infer::following(&name, &tables);
    let definitions = folder.join(format!("{name}.sql"));
    write_project(folder, &definitions, &sql)?;
    let path = folder.join(SETTINGS_FILE);
    let gap = if path.exists() { "\n" } else { "" };
    let connection = section(&name, &url, password.is_some().then(|| format!("${{{variable}}}")).as_deref());
    let append = || write!(OpenOptions::new().append(true).create(true).open(&path)?, "{gap}{connection}");
    append().with_context(|| format!("cannot write {}", path.display()))?;

    warn(&warnings);
    let command = command_in(folder);
    let export = password.map(|_| format!("  export {variable}=…\n")).unwrap_or_default();
    let count = counted(tables.len() as u64, "table");
    writeln!(stdout(), "Wrote {} for {count}, and {}. Look them over, then:", definitions.display(), path.display())?;
    Ok(writeln!(stdout(), "{export}  {command} up\n  {command} sql 'SELECT * FROM {view}'")?)
}
