//! Asking a scheduler how it is. Ballista would queue a job for ever if it has no executor, and does not say why it
//! cannot connect.

use brackish_error::{Error, Result, bail, ensure};
use reqwest::StatusCode;

use super::{Address, SILENCE};

pub struct Health<'a> {
    scheduler: &'a Address,
    client: reqwest::Client,
}

impl<'a> Health<'a> {
    pub fn new(scheduler: &'a Address) -> Result<Self> {
        let builder = reqwest::Client::builder().no_proxy().timeout(SILENCE);
        let builder = match &scheduler.credentials {
            Some(credentials) => builder.tls_backend_preconfigured(credentials.client()),
            // It need not load the system's certificates for each round.
            None => builder.tls_certs_only([]),
        };
        Ok(Self { scheduler, client: builder.build()? })
    }

    /// Fails unless a scheduler answers.
    pub async fn has_executors(&self) -> Result<bool> {
        let scheduler = self.scheduler;
        let scheme = if scheduler.credentials.is_some() { "https" } else { "http" };
        let answer = self.client.get(format!("{scheme}://{scheduler}/readyz")).send().await;
        let cause = match answer.map(|answer| answer.status()) {
            Ok(StatusCode::OK) => return Ok(true),
            Ok(StatusCode::SERVICE_UNAVAILABLE) => return Ok(false),
            Ok(other) => other.to_string(),
            Err(error) => Error::from(error).root_cause().to_owned(),
        };
        bail!(
            Transient,
            "no scheduler answers at {scheduler} ({cause}); start `brackish scheduler`, see that batch.cluster_tls \
             goes with its --tls-ca, or remove batch.cluster"
        )
    }

    pub async fn check(&self) -> Result<()> {
        let scheduler = self.scheduler;
        ensure!(
            self.has_executors().await?,
            Transient,
            "the scheduler at {scheduler} has no executor; start one with `brackish executor`"
        );
        Ok(())
    }
}
