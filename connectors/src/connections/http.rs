//! An HTTP connection. No path and no redirect leads outside its address.

use std::time::Duration;

use brackish_error::{Code, Context, Error, Result, RetryAfter, err};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::connections::settings::ConnectionSettings;

const MAX_REDIRECTS: usize = 5;
pub const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct HttpServer {
    base: Url,
    headers: HeaderMap,
    settings: ConnectionSettings,
}

/// One address within a site.
pub struct Endpoint {
    server: HttpServer,
    url: Url,
    timeout: Duration,
    client: Option<Client>,
}

fn is_within(base: &Url, url: &Url) -> bool {
    let below = url.path().strip_prefix(base.path().trim_end_matches('/'));
    // A server may decode these before it resolves `..`.
    let hides_a_step =
        |path: &str| ["..%2f", "..%5c", "%2e%2e", "..;"].iter().any(|step| path.to_lowercase().contains(step));
    url.origin() == base.origin()
        && below.is_some_and(|path| (path.is_empty() || path.starts_with('/')) && !hides_a_step(path))
}

impl HttpServer {
    pub fn new(url: &str, settings: &ConnectionSettings) -> Result<Self> {
        let mut base = Url::parse(url).context("its `url` is not valid")?;
        for (name, value) in settings.query.iter().flatten().filter(|(_, value)| !value.is_empty()) {
            base.query_pairs_mut().append_pair(name, value);
        }
        let header = |(name, value): (&String, &String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header.with_context(|| format!("the header {name:?} has a character that a header cannot have"))
        };
        let headers = settings.headers.iter().flatten().map(header).collect::<Result<_>>()?;
        Ok(Self { base, headers, settings: settings.clone() })
    }

    /// `path` may have a query of its own.
    pub fn locate(&self, path: &str) -> Result<Url, String> {
        let (below, query) = path.split_once('?').unwrap_or((path, ""));
        let mut url = self.base.clone();
        if !below.is_empty() {
            url.set_path(&format!("{}/{}", self.base.path().trim_end_matches('/'), below.trim_start_matches('/')));
        }
        if !query.is_empty() {
            url.set_query(Some(&self.base.query().map_or(query.to_owned(), |own| format!("{query}&{own}"))));
        }
        let is_address = below.contains("://") || below.starts_with("//");
        Some(url)
            .filter(|url| !is_address && is_within(&self.base, url))
            .ok_or("must stay below the connection's url".into())
    }

    /// An address that the API gave, with the secrets of the connection's own that it lacks.
    pub fn with_credentials(&self, mut url: Url) -> Url {
        for (name, value) in self.base.query_pairs() {
            if url.query_pairs().all(|(given, _)| given != name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        // These fail only for an address with no host, which is not within any site.
        url.set_username(self.base.username()).and(url.set_password(self.base.password())).ok();
        url
    }

    pub fn confine(&self, url: Url) -> Option<Url> {
        is_within(&self.base, &url).then_some(url)
    }

    pub fn endpoint(&self, url: Url, timeout: Duration) -> Endpoint {
        Endpoint { server: self.clone(), url, timeout, client: None }
    }
}

impl Endpoint {
    pub fn request(&mut self, method: Method) -> Result<RequestBuilder> {
        self.request_to(method, self.url.clone())
    }

    /// `url` must be within the site.
    pub fn request_to(&mut self, method: Method, url: Url) -> Result<RequestBuilder> {
        let HttpServer { base, headers, settings } = &self.server;
        let client = match &self.client {
            Some(client) => client,
            None => {
                // A redirected POST may turn into a GET, and its events would be lost.
                let base = base.clone();
                let may_follow = method == Method::GET;
                let policy = Policy::custom(move |next| {
                    let follows = may_follow && next.previous().len() <= MAX_REDIRECTS && is_within(&base, next.url());
                    if follows { next.follow() } else { next.stop() }
                });
                let mut builder = brackish_runtime::plain_text::client_for(&self.url)
                    .user_agent(concat!("brackish/", env!("CARGO_PKG_VERSION")))
                    .default_headers(headers.clone())
                    .redirect(policy)
                    .timeout(self.timeout);
                if let Some(tls) = &settings.tls {
                    builder = builder.tls_backend_preconfigured(tls.client()?);
                }
                self.client.insert(builder.build()?)
            }
        };
        let request = client.request(method, url);
        Ok(match &settings.username {
            Some(username) => request.basic_auth(username, settings.password.as_ref()),
            None => request,
        })
    }

    /// Fails unless the status is a success: with the code `BodyLimit` if only a smaller request can succeed.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.explain(error))?;
        let status = response.status();
        let wait = response.headers().get(RETRY_AFTER);
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = wait.and_then(|wait| wait.to_str().ok()).and_then(|wait| {
            let until =
                || (chrono::DateTime::parse_from_rfc2822(wait).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
            wait.trim().parse().ok().map(Duration::from_secs).or_else(until)
        });
        let note = match retry_after {
            _ if status.is_redirection() => ", a redirect that is not followed; correct the connection's url".into(),
            Some(wait) => format!(", and asked for a pause of {} s", wait.as_secs()),
            None => String::new(),
        };
        let error = err!(Transient, "the server answered {status}{note}");
        Err(match retry_after {
            Some(wait) => error.with_details(RetryAfter(wait)),
            None if status == StatusCode::PAYLOAD_TOO_LARGE => error.with_code(Code::BodyLimit),
            None => error,
        })
    }

    /// Finds out whether it can be reached, and sends it nothing.
    pub async fn probe(&mut self) -> Result<String> {
        let request = self.request(Method::HEAD)?;
        let status = request.send().await.map_err(|error| self.explain(error))?.status();
        brackish_error::ensure!(!matches!(status.as_u16(), 401 | 403), Transient, "the server answered {status}");
        Ok(format!("It can be reached: it answered a HEAD request with {status}."))
    }

    /// The address may have a key in it.
    pub fn explain(&self, error: reqwest::Error) -> Error {
        if error.is_timeout() {
            return err!(Transient, "the request timed out after {:?}", self.timeout);
        }
        Error::from(error.without_url()).with_code(Code::Transient)
    }
}
