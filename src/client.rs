//! Calling a server's HTTP API, for `--url`.

use std::path::PathBuf;
use std::time::Duration;

use brackish_error::{Code, Context, Error, OrCode, Result, bail, ensure};
use brackish_runtime::plain_text;
use brackish_runtime::tls::{Tls, choose_cryptography};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::project::Project;

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// Where a command is carried out.
pub enum Target {
    Local(Box<Project>),
    Server(Client),
}

impl From<Project> for Target {
    fn from(project: Project) -> Self {
        Self::Local(Box::new(project))
    }
}

impl Target {
    /// For an option that the API does not have.
    pub fn project(&self, option: &str) -> Result<&Project> {
        match self {
            Self::Local(project) => Ok(project),
            Self::Server(_) => bail!(Invalid, "{option} needs the stores themselves, so it does not go with --url"),
        }
    }
}

#[derive(Clone)]
pub struct Client {
    base: Url,
    http: reqwest::Client,
    token: Option<String>,
}

impl Client {
    pub fn new(base: Url, ca_file: Option<PathBuf>, accepts_plain_text: bool) -> Result<Self> {
        ensure!(["http", "https"].contains(&base.scheme()), Invalid, "--url starts with http:// or https://");
        ensure!(
            accepts_plain_text || !plain_text::crosses_a_network(&base),
            Invalid,
            "with http:// and a host other than loopback, the token and the data would cross the network unencrypted; \
             use https:// in --url, or give --plain-text"
        );
        choose_cryptography();
        // A redirect could take the token, or a write, to somewhere that the user did not name.
        let mut http =
            plain_text::client_for(&base).connect_timeout(CONNECT_TIME).redirect(reqwest::redirect::Policy::none());
        if ca_file.is_some() {
            http = http.tls_backend_preconfigured(Tls { ca_file, ..Tls::default() }.client()?);
        }
        let token = std::env::var("BRACKISH_TOKEN").ok().map(|token| token.trim().to_owned());
        Ok(Self { base, http: http.build()?, token: token.filter(|token| !token.is_empty()) })
    }

    /// `path` follows `/v1`, and each of its steps stays one step whatever it holds.
    pub fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut steps) = url.path_segments_mut() {
            steps.pop_if_empty().push("v1").extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.token.iter().fold(self.http.request(method, url), RequestBuilder::bearer_auth)
    }

    /// A refusal becomes an error with the server's own words.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        #[derive(Deserialize)]
        struct Problem {
            detail: String,
        }
        let server = self.base.origin().ascii_serialization();
        let response = request
            .send()
            .await
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("no answer from {server}"))
            .or_code(Code::Transient)?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED if self.token.is_none() => {
                bail!(Unauthenticated, "{server} has accounts; put a token in BRACKISH_TOKEN")
            }
            status => {
                Err(match response.json().await {
                    Ok(Problem { detail }) => Error::new(code_of(status), detail),
                    // A proxy says in many ways that it cannot reach the server.
                    Err(_) => {
                        let code = if status.is_server_error() { Code::Transient } else { code_of(status) };
                        Error::new(code, format!("{server} answered {status}, and may not be a Brackish server"))
                    }
                })
            }
        }
    }

    pub async fn read<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request)
            .await?
            .json()
            .await
            .context("the answer is not that of a Brackish server")
            .or_code(Code::Transient)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.read(self.request(Method::GET, path, &[])).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &(impl Serialize + Sync)) -> Result<T> {
        self.read(self.request(Method::POST, path, &[]).json(body)).await
    }

    pub async fn delete(&self, path: &[&str]) -> Result<()> {
        self.send(self.request(Method::DELETE, path, &[])).await.map(drop)
    }
}

/// As far as a status tells it.
fn code_of(status: StatusCode) -> Code {
    match status {
        StatusCode::NOT_FOUND => Code::NotFound,
        StatusCode::CONFLICT => Code::Conflict,
        StatusCode::TOO_MANY_REQUESTS => Code::Backlog,
        StatusCode::INTERNAL_SERVER_ERROR => Code::Internal,
        _ if status.is_server_error() => Code::Transient,
        _ => Code::Invalid,
    }
}
