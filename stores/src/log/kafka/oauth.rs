//! OAUTHBEARER: fetching a token, and keeping every client supplied with one.
//!
//! librdkafka asks for a token only when a client is polled, which most of ours never are. So a thread hands each new
//! token to all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use brackish_error::{Context as _, Result, bail, ensure};
use brackish_runtime::plain_text;
use parking_lot::Mutex;
use serde::Deserialize;
use url::Url;

use super::KafkaSettings;
use super::client::{Context, TIMEOUT};
use super::native::Authenticated;

const PREFIX: &str = "sasl.oauthbearer.";
const AUTHORITY: &str = "https.ca.location";
const MAX_ANSWER_BYTES: usize = 1 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// How soon the thread notices that its clients are gone, or that the machine has slept.
const TICK: Duration = Duration::from_millis(250);

pub struct Token {
    pub value: String,
    pub expiry: SystemTime,
    /// Names and values, in turn.
    pub extensions: Vec<String>,
}

/// Where tokens come from. It has a secret, so it is not `Debug`.
enum Issuer {
    /// OAuth 2's client credentials grant.
    Oidc {
        client: reqwest::Client,
        url: Url,
        id: String,
        secret: String,
        scope: Option<String>,
    },
    Msk {
        region: String,
    },
}

#[derive(Deserialize)]
struct Answer {
    access_token: Option<String>,
    expires_in: Option<serde_json::Value>,
    error: Option<String>,
}

impl Issuer {
    /// Takes the properties that it uses.
    fn new(method: &str, servers: &str, properties: &mut BTreeMap<String, String>) -> Result<Self> {
        let authority = properties.remove(AUTHORITY);
        let mut take = |name: &str| properties.remove(&format!("{PREFIX}{name}"));
        if method.eq_ignore_ascii_case("aws_msk_iam") {
            let of_broker = || servers.split(".amazonaws.com").next()?.rsplit('.').next().map(str::to_owned);
            let region = take("region").or_else(|| of_broker().filter(|_| servers.contains(".amazonaws.com")));
            return Ok(Self::Msk { region: region.with_context(|| format!("`{PREFIX}region` is missing"))? });
        }
        ensure!(
            method.eq_ignore_ascii_case("oidc"),
            Invalid,
            "the choices for `{PREFIX}method` are \"oidc\" and \"aws_msk_iam\""
        );
        let scope = take("scope");
        let mut required = |name: &str| {
            let given = take(name).or_else(|| take(&format!("client.credentials.{name}")));
            given.with_context(|| format!("`{PREFIX}{name}` is missing"))
        };
        let id = required("client.id")?;
        let secret = required("client.secret")?;
        let url = Url::parse(&required("token.endpoint.url")?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && !plain_text::crosses_a_network(url));
        let url =
            url.with_context(|| format!("`{PREFIX}token.endpoint.url` must be https://, or http:// on loopback"))?;
        let mut builder = plain_text::client_for(&url).timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if let Some(path) = authority {
            let pem = std::fs::read(&path).with_context(|| format!("`{AUTHORITY}`: cannot read {path}"))?;
            builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self::Oidc { client: builder.build()?, url, id, secret, scope })
    }

    async fn fetch(&self) -> Result<(String, SystemTime)> {
        match self {
            Self::Msk { region } => crate::aws::msk_token(region).await,
            Self::Oidc { client, url, id, secret, scope } => {
                let fields =
                    [("grant_type", "client_credentials")].into_iter().chain(scope.as_deref().map(|s| ("scope", s)));
                let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
                let request = client.post(url.clone()).basic_auth(id, Some(secret)).body(form);
                let asked = ask(request.header("content-type", "application/x-www-form-urlencoded")).await;
                asked.with_context(|| format!("the token endpoint at {}", url.origin().ascii_serialization()))
            }
        }
    }
}

async fn ask(request: reqwest::RequestBuilder) -> Result<(String, SystemTime)> {
    let asked = SystemTime::now();
    let (status, body) = brackish_runtime::web::send(request, MAX_ANSWER_BYTES).await?;
    match serde_json::from_slice(&body).ok() {
        Some(Answer { access_token: Some(token), expires_in, .. }) if status.is_success() => {
            // Some issuers put the number in quotes.
            let seconds = expires_in.and_then(|seconds| seconds.to_string().trim_matches('"').parse::<u32>().ok());
            let expiry =
                seconds.map(|seconds| asked + Duration::from_secs(seconds.into())).or_else(|| expiry_of(&token));
            Ok((token, expiry.context("its answer does not say when the token expires")?))
        }
        Some(Answer { error: Some(error), .. }) => {
            bail!(Transient, "{status}: {:?}", error.chars().take(200).collect::<String>())
        }
        _ => bail!(Transient, "{status}: its answer has no `access_token`"),
    }
}

/// The `exp` claim of a JWT.
fn expiry_of(token: &str) -> Option<SystemTime> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    UNIX_EPOCH
        .checked_add(Duration::from_secs(serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_u64()?))
}

#[derive(Default)]
struct Supplied {
    token: Option<Token>,
    clients: Vec<Weak<dyn Authenticated>>,
}

/// Its thread ends when it is dropped.
#[derive(Default)]
pub struct Tokens(Mutex<Supplied>);

impl Tokens {
    /// Takes from `settings` the properties that are ours to act on. `None` unless they ask for such a login.
    pub fn start(settings: &mut KafkaSettings, context: &Context) -> Result<Option<Arc<Self>>> {
        let properties = &mut settings.properties;
        let mechanism = properties.get("sasl.mechanism").or(properties.get("sasl.mechanisms"));
        let is_oauth = mechanism.is_some_and(|name| name == "OAUTHBEARER");
        let Some(method) = properties.remove(&format!("{PREFIX}method")) else {
            ensure!(!is_oauth, Invalid, "OAUTHBEARER needs `{PREFIX}method`, which is \"oidc\" or \"aws_msk_iam\"");
            return Ok(None);
        };
        ensure!(is_oauth, Invalid, "`{PREFIX}method` needs \"sasl.mechanism\" = \"OAUTHBEARER\"");
        let extensions = properties.remove(&format!("{PREFIX}extensions")).unwrap_or_default();
        let pairs = extensions.split(',').filter(|pair| !pair.trim().is_empty()).map(|pair| pair.split_once('='));
        let pairs =
            pairs.collect::<Option<Vec<_>>>().with_context(|| format!("`{PREFIX}extensions` must be a=b,c=d"))?;
        let extensions = pairs.into_iter().flat_map(<[&str; 2]>::from).map(|text| text.trim().to_owned()).collect();
        let issuer = Issuer::new(&method, &settings.bootstrap_servers, properties)?;
        if let Some(other) = properties.keys().find(|name| name.starts_with(PREFIX)) {
            bail!(Invalid, "`{other}` is not supported with the method \"{method}\"");
        }

        let tokens = Arc::<Self>::default();
        let context = context.clone();
        let weak = Arc::downgrade(&tokens);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("kafka-tokens".into());
        thread.spawn(move || runtime.block_on(keep_fresh(weak, issuer, extensions, context)))?;
        Ok(Some(tokens))
    }

    /// The client waits to connect until it has a token.
    pub fn supply(&self, client: Weak<dyn Authenticated>) -> Result<()> {
        let mut supplied = self.0.lock();
        supplied.clients.retain(|other| other.strong_count() > 0);
        supplied.clients.push(Weak::clone(&client));
        let token = supplied.token.as_ref().filter(|token| token.expiry > SystemTime::now() + TICK);
        token.zip(client.upgrade()).map_or(Ok(()), |(token, client)| client.set_token(token))
    }

    fn hand_out(&self, token: Token) -> Result<()> {
        let mut supplied = self.0.lock();
        let clients: Vec<_> = supplied.clients.iter().filter_map(Weak::upgrade).collect();
        let token = supplied.token.insert(token);
        let outcome = clients.iter().try_for_each(|client| client.set_token(token));
        // One of these may be the last holder of its client, and closing that takes a while.
        drop(supplied);
        outcome
    }
}

/// A token is renewed at half its life, which leaves the other half for an issuer that is down.
async fn keep_fresh(tokens: Weak<Tokens>, issuer: Issuer, extensions: Vec<String>, context: Context) {
    let mut due = SystemTime::now();
    let mut rest = FIRST_RETRY;
    while tokens.strong_count() > 0 {
        if SystemTime::now() < due {
            tokio::time::sleep(TICK).await;
            continue;
        }
        let renewed = issuer.fetch().await.and_then(|(value, expiry)| {
            let token = Token { value, expiry, extensions: extensions.clone() };
            tokens.upgrade().map_or(Ok(()), |tokens| tokens.hand_out(token)).map(|()| expiry)
        });
        let wait = match &renewed {
            Ok(expiry) => expiry.duration_since(SystemTime::now()).unwrap_or_default() / 2,
            Err(_) => rest,
        };
        rest = if renewed.is_ok() { FIRST_RETRY } else { LONGEST_RETRY.min(2 * rest) };
        context.note_login(renewed.err().map(|error| format!("no token for OAUTHBEARER: {error:#}")));
        due = SystemTime::now() + wait.max(FIRST_RETRY);
    }
}
