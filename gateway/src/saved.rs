//! Saved queries, which the console lists and pins to its dashboard.

use std::collections::BTreeMap;

use brackish_runtime::now;
use brackish_serving::Level;
use brackish_stores::Register;
use brackish_stores::storage::Storage;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Problem;
use crate::access::Caller;
use crate::http::conditions::{Conditions, etag};

const MAX_SAVED: usize = 1_000;
const MAX_NAME_BYTES: usize = 128;
pub(crate) const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Saving {
    pub sql: String,
    pub read: Option<String>,
    #[serde(default)]
    pub pinned: bool,
    /// How to draw it. The server only keeps this.
    pub chart: Option<Value>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Saved {
    name: String,
    sql: String,
    read: Option<String>,
    pinned: bool,
    chart: Option<Value>,
    owner: String,
    updated: String,
    pub(crate) etag: String,
}

impl Saved {
    fn shown_to(self, caller: &Caller) -> Self {
        Self { owner: caller.show(&self.owner), ..self }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct All {
    queries: BTreeMap<String, Saved>,
}

pub struct SavedQueries(Register<All>);

pub(crate) fn missing(name: &str) -> Problem {
    Problem::missing(format!("there is no saved query `{name}`"))
}

fn check_change(old: Option<&Saved>, caller: &Caller, conditions: &Conditions) -> Result<(), Problem> {
    old.map_or(Ok(()), |old| caller.check_owns(&old.name, Some(&old.owner)))?;
    conditions.check(old.map(|old| old.etag.as_str()))
}

impl SavedQueries {
    pub fn new(storage: &Storage) -> Self {
        Self(Register::new(storage, "catalog/queries"))
    }

    pub(crate) async fn all(&self, caller: &Caller) -> Result<BTreeMap<String, Saved>, Problem> {
        let all = self.0.get().await?;
        Ok(all.queries.iter().map(|(name, saved)| (name.clone(), saved.clone().shown_to(caller))).collect())
    }

    /// Also says whether it is new.
    pub async fn put(
        &self,
        caller: &Caller,
        name: &str,
        saving: Saving,
        conditions: &Conditions,
    ) -> Result<(Saved, bool), Problem> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Problem::invalid(format!("a saved query's name has 1 to {MAX_NAME_BYTES} bytes")));
        }
        saving.read.as_deref().map(Level::named).transpose()?;
        let put = |all: &mut All| {
            let old = all.queries.get(name);
            check_change(old, caller, conditions)?;
            if old.is_none() && all.queries.len() >= MAX_SAVED {
                return Err(Problem::conflict(format!("the limit of {MAX_SAVED} saved queries is reached")));
            }
            let Saving { sql, read, pinned, chart } = saving.clone();
            let updated = now().to_string();
            let owner = old.map_or(&caller.owner, |old| &old.owner).clone();
            let etag = etag(&format!("{updated} {sql}"));
            let saved = Saved { name: name.to_owned(), sql, read, pinned, chart, owner, updated, etag };
            Ok((saved.clone().shown_to(caller), all.queries.insert(name.to_owned(), saved).is_none()))
        };
        self.0.change(put).await
    }

    pub(crate) async fn remove(&self, caller: &Caller, name: &str, conditions: &Conditions) -> Result<(), Problem> {
        let remove = |all: &mut All| {
            check_change(Some(&all.queries.remove(name).ok_or_else(|| missing(name))?), caller, conditions)
        };
        self.0.change(remove).await
    }
}
