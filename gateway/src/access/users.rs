//! Adding, changing and removing accounts.

use std::net::IpAddr;

use brackish_connectors::state;
use brackish_error::{Code, Result};
use brackish_operations::apply::Base;
use brackish_operations::pause;
use brackish_runtime::now;
use brackish_serving::Level;
use brackish_stores::catalog::owners::owner;
use brackish_stores::storage::nonce;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::accounts::{Accounts, User, secret};
use super::password::Verifier;
use super::{Access, Caller, LOCAL, Role, TOKEN_USER};
use crate::Problem;
use crate::editing::Stated;

const MAX_USERS: usize = 1_000;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    pub password: String,
    pub role: Role,
    /// The read level of its queries that name none.
    pub read: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    pub password: Option<String>,
    /// Needed with `password`, except from an admin.
    pub current_password: Option<String>,
    pub role: Option<Role>,
    /// An empty text removes it.
    pub read: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UserInfo {
    pub name: String,
    pub role: Role,
    pub read: Option<String>,
    pub created: String,
}

impl UserInfo {
    fn of(name: &str, user: &User) -> Self {
        Self { name: name.to_owned(), role: user.role, read: user.read.clone(), created: user.created.to_string() }
    }
}

fn level(text: Option<String>) -> Result<Option<String>, Problem> {
    let text = text.filter(|text| !text.is_empty());
    match text.as_deref().map(Level::named).transpose()? {
        Some(Level::AtLeast(_)) => Err(Problem::invalid("read: a position cannot be an account's level")),
        _ => Ok(text),
    }
}

fn check_admin(accounts: &Accounts) -> Result<(), Problem> {
    let has_admin = accounts.users.values().any(|user| user.role == Role::Admin);
    has_admin.then_some(()).ok_or_else(|| Problem::conflict("that would leave no admin; add an admin's account first"))
}

impl Access {
    async fn hashed(&self, password: String) -> Result<Verifier, Problem> {
        if !(8..=1_024).contains(&password.len()) {
            return Err(Problem::invalid("a password has 8 to 1,024 bytes"));
        }
        let _turn = self.hashing_turn().await?;
        let seed = secret()?;
        self.slowly(move || Verifier::new(&password, &seed)).await
    }

    pub async fn users(&self) -> Result<Vec<UserInfo>, Problem> {
        Ok(self.accounts.get().await?.users.iter().map(|(name, user)| UserInfo::of(name, user)).collect())
    }

    pub async fn add_user(
        &self,
        caller: &Caller,
        NewUser { name, password, role, read }: NewUser,
    ) -> Result<UserInfo, Problem> {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'@'));
        if !is_plain || !(1..=64).contains(&name.len()) || name.bytes().all(|byte| byte == b'.') {
            return Err(Problem::invalid(
                "an account's name has 1 to 64 of these characters: a-z, 0-9, `_`, `-`, `.` and `@`",
            ));
        } else if [LOCAL, TOKEN_USER].contains(&name.as_str()) {
            return Err(Problem::invalid(format!("the name `{name}` is reserved")));
        }
        let read = level(read)?;
        let user = User { id: Some(nonce()), role, read, created: now(), password: self.hashed(password).await? };
        let add = |accounts: &mut Accounts| {
            if accounts.users.insert(name.clone(), user.clone()).is_some() {
                return Err(Problem::conflict(format!("there is an account `{name}` already")));
            } else if accounts.users.len() > MAX_USERS {
                return Err(Problem::conflict(format!("the limit of {MAX_USERS} accounts is reached")));
            }
            check_admin(accounts)
        };
        self.change_as(caller, add).await?;
        tracing::info!(by = caller.name, account = name, %role, "added an account");
        Ok(UserInfo::of(&name, &user))
    }

    pub async fn change_user(
        &self,
        caller: &Caller,
        name: &str,
        change: UserChange,
        peer: IpAddr,
    ) -> Result<UserInfo, Problem> {
        if name != caller.name || change.role.is_some() {
            caller.check_role(Role::Admin)?;
        }
        caller.check_makes_credentials()?;
        let read = change.read.map(|text| level(Some(text))).transpose()?;
        let mut password = None;
        if let Some(new) = change.password {
            match change.current_password {
                // A wrong one is not a 401, which would tell a client that its session has ended.
                Some(current) => {
                    self.prove(name, current, peer).await.map(drop).map_err(|problem| match problem.0.code() {
                        Code::Unauthenticated => Problem::forbidden("`current_password` is wrong"),
                        _ => problem,
                    })?
                }
                None if caller.role == Role::Admin => {}
                None => return Err(Problem::forbidden("a new password needs `current_password` too")),
            }
            password = Some(self.hashed(new).await?);
        }
        let apply = |accounts: &mut Accounts| {
            let user = accounts.user(name)?;
            user.role = change.role.unwrap_or(user.role);
            user.read = read.clone().unwrap_or(user.read.take());
            user.password = password.clone().unwrap_or(user.password.clone());
            let changed = UserInfo::of(name, user);
            accounts.sessions.retain(|_, session| password.is_none() || session.user != name);
            check_admin(accounts).map(|()| changed)
        };
        self.change_as(caller, apply)
            .await
            .inspect(|_| tracing::info!(by = caller.name, account = name, "changed an account"))
    }

    /// Returns once the account's sources and sinks have stopped.
    pub async fn remove_user(&self, caller: &Caller, name: &str) -> Result<(), Problem> {
        let remove = |accounts: &mut Accounts| {
            let removed = owner(name, accounts.user(name)?.id.as_deref());
            accounts.users.remove(name);
            check_admin(accounts).map(|()| removed)
        };
        let removed = self.change_as(caller, remove).await?;
        tracing::info!(by = caller.name, account = name, "removed an account");
        // Should this fail, the process that runs them pauses them itself.
        if let Err(error) = self.pause_connectors(&removed).await {
            tracing::warn!("the sources and sinks of {name} may not have stopped yet: {error:#}");
        }
        Ok(())
    }

    async fn pause_connectors(&self, owner: &String) -> Result<()> {
        let base = Base::load(&self.node).await?;
        let is_wanted = |stated: &Stated| {
            stated.owner == Some(owner) && brackish_schemas::Definitions::CONNECTORS.contains(&stated.kind)
        };
        let names: Vec<_> = Stated::all(&base).filter(is_wanted).map(|stated| stated.name).collect();
        // All are told to stop before any is waited for.
        for name in &names {
            state::bar(&self.node.stores.storage, name).await?;
            tracing::info!("paused `{name}`, whose owner was removed");
        }
        if !names.is_empty() {
            self.node.stores.let_others_notice().await;
        }
        for name in &names {
            pause::set_paused(&self.node, name, true).await?;
        }
        Ok(())
    }
}
