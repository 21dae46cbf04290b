//! API tokens.

use brackish_runtime::now;
use brackish_schemas::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::accounts::{Accounts, Token, hash, secret};
use super::{Access, Caller, Credential, Role};
use crate::Problem;

/// Of one account.
const MAX_TOKENS: usize = 100;
const MAX_YEARS: u64 = 100;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What it is for.
    pub name: String,
    /// The account that it acts for. Only an admin may name another's.
    pub user: Option<String>,
    /// At most the account's, which is the default.
    pub role: Option<Role>,
    /// With these it can do nothing but write to them.
    pub streams: Option<Vec<String>>,
    /// Such as `30d`.
    pub expires_in: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: String,
    pub name: String,
    pub user: String,
    pub role: Role,
    pub streams: Option<Vec<String>>,
    pub created: String,
    pub expires: Option<String>,
    /// Only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl From<Token> for TokenInfo {
    fn from(Token { id, name, user, role, streams, created, expires }: Token) -> Self {
        let created = created.to_string();
        let expires = expires.map(|time| time.to_string());
        Self { id, name, user, role, streams, created, expires, token: None }
    }
}

/// A token below admin sees only itself, so that one which has leaked cannot revoke the others.
fn is_seen_by(hash: &str, token: &Token, caller: &Caller) -> bool {
    match &caller.credential {
        _ if caller.role == Role::Admin => true,
        Credential::Token(own) => own == hash,
        _ => token.user == caller.name,
    }
}

fn expiry(length: &str) -> Result<Time, Problem> {
    let length = humantime::parse_duration(length).ok().filter(|length| length.as_secs() <= MAX_YEARS * 366 * 86_400);
    let refusal =
        || Problem::invalid(format!("`expires_in` is a length of time such as 30d, of at most {MAX_YEARS} years"));
    Ok(Time(now().0 + length.ok_or_else(refusal)?.as_micros() as i64))
}

impl Access {
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenInfo>, Problem> {
        let accounts = self.accounts.get().await?;
        let seen = accounts.tokens.iter().filter(|(hash, token)| is_seen_by(hash, token, caller));
        let mut tokens: Vec<_> = seen.map(|(_, token)| token.clone()).collect();
        tokens.sort_by_key(|token| token.created);
        Ok(tokens.into_iter().map(TokenInfo::from).collect())
    }

    pub async fn add_token(&self, caller: &Caller, new: NewToken) -> Result<TokenInfo, Problem> {
        caller.check_makes_credentials()?;
        let user = match new.user {
            None if caller.open => return Err(Problem::invalid("a token needs the `user` that it acts for")),
            Some(other) if other != caller.name => caller.check_role(Role::Admin).map(|()| other)?,
            _ => caller.name.clone(),
        };
        if !(1..=128).contains(&new.name.len()) || new.name.contains(char::is_control) {
            return Err(Problem::invalid("a token's name is a line of 1 to 128 bytes"));
        } else if new.streams.as_ref().is_some_and(Vec::is_empty) {
            return Err(Problem::invalid("`streams` must name a stream, or be left out"));
        }
        for name in new.streams.iter().flatten() {
            self.node.programs.current().await?.stream(name).map_err(|error| Problem::invalid(error.to_string()))?;
        }
        let expires = new.expires_in.as_deref().map(expiry).transpose()?;
        let token = format!("brk_{}", secret()?);
        let id = brackish_stores::storage::nonce()[..12].to_owned();
        let add = |accounts: &mut Accounts| {
            let most = accounts.user(&user)?.role;
            let role = new.role.unwrap_or(if new.streams.is_some() { Role::Editor } else { most });
            if role > most {
                return Err(Problem::forbidden(format!("that needs the role {role}, and `{user}` has {most}")));
            } else if new.streams.is_some() && role != Role::Editor {
                return Err(Problem::invalid("a token for streams has the role editor"));
            } else if accounts.tokens.values().filter(|token| token.user == user).count() >= MAX_TOKENS {
                return Err(Problem::conflict(format!("`{user}` has the limit of {MAX_TOKENS} tokens")));
            }
            let id = id.clone();
            let name = new.name.clone();
            let user = user.clone();
            let streams = new.streams.clone();
            let made = Token { id, name, user, role, streams, created: now(), expires };
            accounts.tokens.insert(hash(&token), made.clone());
            Ok(made)
        };
        let made = self.change_as(caller, add).await?;
        tracing::info!(by = caller.name, account = user, id, "made a token");
        Ok(TokenInfo { token: Some(token), ..made.into() })
    }

    pub async fn revoke_token(&self, caller: &Caller, id: &str) -> Result<(), Problem> {
        let revoke = |accounts: &mut Accounts| {
            let revoked =
                accounts.tokens.extract_if(.., |hash, token| token.id == id && is_seen_by(hash, token, caller)).count();
            (revoked > 0).then_some(()).ok_or_else(|| Problem::missing(format!("there is no token `{id}`")))
        };
        self.change_as(caller, revoke).await.inspect(|()| tracing::info!(by = caller.name, id, "revoked a token"))
    }
}
