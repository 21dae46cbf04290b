//! Who is calling, and what they may do.

mod accounts;
mod password;
mod sessions;
mod throttle;
mod tokens;
mod users;

use std::sync::Arc;

use brackish_error::Code;
use brackish_node::Node;
use brackish_runtime::now;
use brackish_serving::Level;
use brackish_stores::catalog::owners::{self, ACCOUNTS, LOCAL, Standing};
use brackish_stores::{Notice, Register};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

pub use tokens::{NewToken, TokenInfo};
pub use users::{NewUser, UserChange, UserInfo};

pub(crate) use sessions::SESSION_TIME;

use crate::Problem;
use accounts::Accounts;
use throttle::Throttle;

/// The Postgres user whose password is a token.
pub(crate) const TOKEN_USER: &str = "token";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Editor,
    Admin,
}

impl From<Role> for Standing {
    fn from(role: Role) -> Self {
        match role {
            Role::Viewer => Self::Viewer,
            Role::Editor => Self::Editor,
            Role::Admin => Self::Admin,
        }
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl std::str::FromStr for Role {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = [Self::Viewer, Self::Editor, Self::Admin].into_iter().find(|role| role.to_string() == name);
        found.ok_or("the roles are viewer, editor and admin")
    }
}

/// What a caller has shown. It is checked again for each request or statement, which is how revoking takes effect.
#[derive(Clone, Default)]
pub(crate) enum Credential {
    #[default]
    None,
    /// The hash of a token.
    Token(String),
    /// The hash of a session's cookie.
    Session(String),
    /// An account's password, as it was when it was proved.
    Password(String, password::Verifier),
}

impl Credential {
    pub fn token(secret: &str) -> Self {
        Self::Token(accounts::hash(secret))
    }

    pub fn session(secret: &str) -> Self {
        Self::Session(accounts::hash(secret))
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The account's own read level.
    pub(crate) read: Option<String>,
    /// A token that has these can only write to them.
    pub(crate) streams: Option<Vec<String>>,
    /// The server has no accounts.
    pub(crate) open: bool,
    #[serde(skip)]
    pub(crate) credential: Credential,
    /// How the catalog names the account in what it owns.
    #[serde(skip)]
    pub(crate) owner: String,
    /// As they were when the credential was checked.
    #[serde(skip)]
    accounts: Arc<Accounts>,
}

impl Caller {
    pub fn local() -> Self {
        Self {
            name: LOCAL.into(),
            role: Role::Admin,
            read: None,
            streams: None,
            open: true,
            credential: Credential::None,
            owner: LOCAL.into(),
            accounts: Arc::default(),
        }
    }

    pub(crate) fn standing_of(&self, owner: &str) -> Standing {
        self.accounts.standing(owner)
    }

    /// An owner as the API shows it. That of a removed account is no account's name, so no client takes it for a namesake.
    pub(crate) fn show(&self, owner: &str) -> String {
        let name = owners::name_of(owner);
        if self.standing_of(owner) == Standing::Removed { format!("{name} (removed)") } else { name.to_owned() }
    }

    pub(crate) fn level(&self, asked: Option<&str>) -> Result<Level, Problem> {
        Ok(asked.or(self.read.as_deref()).map_or(Ok(Level::Live), Level::named)?)
    }

    pub(crate) fn check_role(&self, role: Role) -> Result<(), Problem> {
        match &self.streams {
            Some(streams) => Err(Problem::forbidden(format!("this token can only write to {}", streams.join(", ")))),
            None if self.role < role => {
                Err(Problem::forbidden(format!("this needs the role {role}, and you have {}", self.role)))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn check_writes(&self, stream: &str) -> Result<(), Problem> {
        let is_named = self.streams.iter().flatten().any(|named| named.eq_ignore_ascii_case(stream));
        if is_named && self.role >= Role::Editor { Ok(()) } else { self.check_role(Role::Editor) }
    }

    /// What has no owner is the admins'.
    pub(crate) fn check_owns(&self, what: &str, owner: Option<&String>) -> Result<(), Problem> {
        match owner {
            _ if self.role == Role::Admin => Ok(()),
            Some(owner) if *owner == self.owner => Ok(()),
            Some(owner) => {
                let owner = self.show(owner);
                Err(Problem::forbidden(format!("`{what}` belongs to {owner}; only they or an admin may change it")))
            }
            None => {
                Err(Problem::forbidden(format!("`{what}` is from the project's files; only an admin may change it")))
            }
        }
    }

    /// A token that has leaked must not be a way to other credentials.
    fn check_makes_credentials(&self) -> Result<(), Problem> {
        if matches!(self.credential, Credential::Token(_)) && self.role != Role::Admin {
            return Err(Problem::forbidden(
                "only an admin's token can make a token or change an account; log in instead",
            ));
        }
        Ok(())
    }
}

pub struct Access {
    node: Arc<Node>,
    accounts: Register<Accounts>,
    is_loopback: bool,
    throttle: Throttle,
    /// Hashing a password is slow on purpose, so it gets one core at most.
    hashing: Semaphore,
}

fn unknown(detail: &str) -> Problem {
    Problem::new(Code::Unauthenticated, detail)
}

impl Access {
    pub(crate) fn new(node: &Arc<Node>, is_loopback: bool, login_failures: u32) -> Self {
        let accounts = Register::witnessed(&node.stores.storage, ACCOUNTS, Notice::LostNewest);
        let throttle = Throttle::new(login_failures);
        Self { node: Arc::clone(node), accounts, is_loopback, throttle, hashing: Semaphore::new(1) }
    }

    /// For a command that has the stores themselves.
    pub fn local(node: &Arc<Node>) -> Self {
        Self::new(node, true, u32::MAX)
    }

    pub async fn has_accounts(&self) -> Result<bool, Problem> {
        Ok(!self.accounts.recent().await?.users.is_empty())
    }

    pub(crate) async fn is_open(&self) -> Result<bool, Problem> {
        Ok(self.is_loopback && !self.has_accounts().await?)
    }

    /// Keeps the copy of accounts on S3 fresh, until it is dropped.
    pub(crate) async fn follow(&self) {
        while !self.node.stores.storage.is_local() {
            self.accounts.recent().await.ok();
            tokio::time::sleep(self.node.stores.generation_poll() / 4).await;
        }
    }

    pub(crate) async fn check(&self, credential: &Credential) -> Result<Caller, Problem> {
        let accounts = self.accounts.recent().await?;
        if self.is_loopback && accounts.users.is_empty() {
            return Ok(Caller::local());
        }
        let (name, token) = match credential {
            Credential::None => return Err(unknown("log in, or send a token as `Authorization: Bearer TOKEN`")),
            Credential::Token(hash) => {
                let token = accounts.tokens.get(hash).filter(|token| token.expires.is_none_or(|end| now() < end));
                let token =
                    token.ok_or_else(|| unknown("the token is not known, or has been revoked or has expired"))?;
                (Some(&token.user), Some(token))
            }
            Credential::Session(hash) => (
                accounts.sessions.get(hash).filter(|session| now() < session.expires).map(|session| &session.user),
                None,
            ),
            Credential::Password(name, proved) => {
                (accounts.users.get(name).filter(|user| user.password == *proved).map(|_| name), None)
            }
        };
        let found = name.and_then(|name| accounts.users.get_key_value(name));
        let (name, user) = found.ok_or_else(|| unknown("the session has ended; log in again"))?;
        Ok(Caller {
            name: name.clone(),
            role: token.map_or(user.role, |token| token.role.min(user.role)),
            read: user.read.clone(),
            streams: token.and_then(|token| token.streams.clone()),
            open: false,
            credential: credential.clone(),
            owner: owners::owner(name, user.id.as_deref()),
            accounts: Arc::clone(&accounts),
        })
    }

    /// Returns once every process goes by the change.
    async fn change<R>(&self, change: impl Fn(&mut Accounts) -> Result<R, Problem>) -> Result<R, Problem> {
        let outcome = self.accounts.change(|accounts| change(accounts).inspect(|_| accounts.prune())).await?;
        if !self.node.stores.storage.is_local() {
            self.node.stores.let_others_notice().await;
        }
        Ok(outcome)
    }

    /// A request's body may arrive long after its caller was checked, when the name may be another account's.
    async fn change_as<R>(
        &self,
        caller: &Caller,
        change: impl Fn(&mut Accounts) -> Result<R, Problem>,
    ) -> Result<R, Problem> {
        let checked = |accounts: &mut Accounts| match accounts.standing(&caller.owner) {
            Standing::Removed => Err(unknown("the account has been removed")),
            _ => change(accounts),
        };
        self.change(checked).await
    }

    async fn slowly<R: Send + 'static>(&self, hash: impl FnOnce() -> R + Send + 'static) -> Result<R, Problem> {
        Ok(brackish_runtime::blocking(move || Ok(hash())).await?)
    }
}
