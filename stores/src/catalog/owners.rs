//! Who owns a definition, a saved query or a job.
//!
//! An owner is stored as `NAME#ID`, so that a later account of the same name is another owner. The accounts of release
//! 0.1.0 have no id, and are stored as `NAME`, which no later account is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::storage::Storage;
use crate::{Notice, Register};

pub const ACCOUNTS: &str = "catalog/accounts";
/// Whoever calls while there are no accounts, or opens the stores with a command.
pub const LOCAL: &str = "local";

/// What an owner is now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Removed,
    Viewer,
    Editor,
    Admin,
}

pub fn owner(name: &str, id: Option<&str>) -> String {
    id.map_or_else(|| name.to_owned(), |id| format!("{name}#{id}"))
}

pub fn name_of(owner: &str) -> &str {
    owner.split_once('#').map_or(owner, |(name, _)| name)
}

/// `account` has the id and the role of the account that has the owner's name now.
pub fn standing(stored: &str, account: Option<(Option<&str>, Standing)>) -> Standing {
    match account {
        _ if stored == LOCAL => Standing::Admin,
        Some((id, role)) if owner(name_of(stored), id) == stored => role,
        _ => Standing::Removed,
    }
}

/// The part of the accounts that a process without ports reads. Only the gateway writes them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    users: BTreeMap<String, Member>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Member {
    id: Option<String>,
    role: Standing,
}

impl Roster {
    pub fn register(storage: &Storage) -> Register<Self> {
        Register::witnessed(storage, ACCOUNTS, Notice::LostNewest)
    }

    pub fn standing(&self, owner: &str) -> Standing {
        standing(owner, self.users.get(name_of(owner)).map(|member| (member.id.as_deref(), member.role)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namesake_is_not_the_owner() {
        let with_id = Some((Some("1"), Standing::Editor));
        assert_eq!(standing("ed#1", with_id), Standing::Editor);
        assert_eq!(standing("ed#2", with_id), Standing::Removed);
        assert_eq!(standing("ed", with_id), Standing::Removed);
        assert_eq!(standing("ed", Some((None, Standing::Editor))), Standing::Editor);
        assert_eq!(standing("ed", None), Standing::Removed);
        assert_eq!(standing(LOCAL, None), Standing::Admin);
    }
}
