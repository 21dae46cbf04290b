//! The accounts as the catalog keeps them. It has no password, token or cookie, but only their hashes.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use brackish_error::Code;
use brackish_runtime::now;
use brackish_schemas::Time;
use brackish_stores::catalog::owners::{self, Standing};
use serde::{Deserialize, Serialize};

use super::Role;
use super::password::Verifier;
use crate::Problem;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Accounts {
    pub users: BTreeMap<String, User>,
    /// By their hashes, like the sessions.
    pub tokens: BTreeMap<String, Token>,
    pub sessions: BTreeMap<String, Session>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct User {
    /// Tells it from an earlier account of the same name. Those of release 0.1.0 have none.
    pub id: Option<String>,
    pub role: Role,
    pub read: Option<String>,
    pub created: Time,
    pub password: Verifier,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub user: String,
    pub role: Role,
    pub streams: Option<Vec<String>>,
    pub created: Time,
    pub expires: Option<Time>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub user: String,
    pub expires: Time,
}

impl Accounts {
    pub fn user(&mut self, name: &str) -> Result<&mut User, Problem> {
        self.users.get_mut(name).ok_or_else(|| Problem::missing(format!("there is no account `{name}`")))
    }

    pub fn standing(&self, owner: &str) -> Standing {
        let account = self.users.get(owners::name_of(owner));
        owners::standing(owner, account.map(|user| (user.id.as_deref(), user.role.into())))
    }

    /// Drops what has expired, or belongs to no account.
    pub fn prune(&mut self) {
        let users = &self.users;
        let now = now();
        self.tokens.retain(|_, token| users.contains_key(&token.user) && token.expires.is_none_or(|end| now < end));
        self.sessions.retain(|_, session| users.contains_key(&session.user) && now < session.expires);
    }
}

/// A secret has too many bits to guess, so a quick hash is enough.
pub fn hash(secret: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, secret.as_bytes()))
}

pub fn secret() -> Result<String, Problem> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Problem::new(Code::Transient, "the system has no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
