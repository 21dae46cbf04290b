//! Logging in with a password.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use brackish_error::Code;
use brackish_runtime::now;
use brackish_schemas::Time;

use super::accounts::{Accounts, Session, hash, secret};
use super::password::{Scram, Verifier};
use super::{Access, Credential, unknown};
use crate::Problem;

pub const SESSION_TIME: Duration = Duration::from_hours(12);
/// Of one account. A login past it ends the oldest.
const MAX_SESSIONS: usize = 20;
const HASHING_WAIT: Duration = Duration::from_secs(10);

static DISGUISE: LazyLock<String> = LazyLock::new(|| secret().unwrap_or_default());

impl Access {
    async fn verifier(&self, name: &str) -> Result<Verifier, Problem> {
        let known = self.accounts.recent().await?.users.get(name).map(|user| user.password.clone());
        Ok(known.unwrap_or_else(|| Verifier::unmatchable(&format!("{} {name}", *DISGUISE))))
    }

    pub(super) async fn hashing_turn(&self) -> Result<impl Send, Problem> {
        let turn = tokio::time::timeout(HASHING_WAIT, self.hashing.acquire()).await;
        turn.map_err(|_| Problem::new(Code::Transient, "too many logins are under way"))
    }

    pub(super) async fn prove(&self, name: &str, password: String, peer: IpAddr) -> Result<Verifier, Problem> {
        let _turn = self.hashing_turn().await?;
        self.throttle.judge(name, peer, None)?;
        let verifier = self.verifier(name).await?;
        let (is_right, verifier) = self.slowly(move || (verifier.matches(&password), verifier)).await?;
        self.throttle.judge(name, peer, Some(is_right)).map(|()| verifier)
    }

    /// Returns the session's cookie.
    pub(crate) async fn log_in(&self, name: &str, password: String, peer: IpAddr) -> Result<String, Problem> {
        let proved = self.prove(name, password, peer).await?;
        let cookie = secret()?;
        let start = |accounts: &mut Accounts| {
            if accounts.users.get(name).is_none_or(|user| user.password != proved) {
                return Err(unknown("the password has just been changed"));
            }
            let own = || accounts.sessions.iter().filter(|(_, session)| session.user == name);
            let oldest = own().min_by_key(|(_, session)| session.expires).filter(|_| own().count() >= MAX_SESSIONS);
            if let Some(oldest) = oldest.map(|(hash, _)| hash.clone()) {
                accounts.sessions.remove(&oldest);
            }
            let expires = Time(now().0 + SESSION_TIME.as_micros() as i64);
            accounts.sessions.insert(hash(&cookie), Session { user: name.to_owned(), expires });
            Ok(())
        };
        self.change(start).await.map(|()| cookie)
    }

    pub(crate) async fn log_out(&self, credential: &Credential) -> Result<(), Problem> {
        match credential {
            Credential::Session(hash) if self.accounts.recent().await?.sessions.contains_key(hash) => {
                self.change(|accounts| Ok(accounts.sessions.remove(hash))).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn start_scram(&self, name: &str, first: &str) -> Result<Scram, Problem> {
        let started = Scram::start(name, self.verifier(name).await?, first, &secret()?);
        started.ok_or_else(|| unknown("expected SCRAM-SHA-256 without channel binding"))
    }

    /// Also returns the server's last message.
    pub(crate) fn finish_scram(&self, scram: Scram, last: &str, peer: IpAddr) -> Result<(Credential, String), Problem> {
        let proof = scram.finish(last);
        self.throttle.judge(&scram.name, peer, Some(proof.is_some()))?;
        Ok((Credential::Password(scram.name, scram.verifier), proof.unwrap_or_default()))
    }
}
