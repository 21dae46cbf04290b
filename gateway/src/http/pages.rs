//! The console at `/`, and a project's own pages at `/app/`. Anyone may fetch them, since the data is behind the API.

use std::path::{Path, PathBuf};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use brackish_error::{Result, ensure};

use super::Shared;
use super::conditions::Conditions;
use crate::Problem;

const MAX_FILE_BYTES: u64 = 16 << 20;
const CONSOLE_POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; \
                              frame-ancestors 'none'; base-uri 'none'; form-action 'self'";
const NO_CONSOLE: &str = "<!doctype html><html lang=en><meta charset=utf-8><title>Brackish</title>\
    <h1>Brackish is running</h1><p>This binary was built without its console. Install Node.js 20 or later, with npm, \
    and run <code>cargo build</code> again.<p>The API works: see <a href=/openapi.json>its description</a>.";

pub enum Site {
    /// Each file's path and content.
    Embedded(Vec<(&'static str, &'static [u8])>),
    Folder(PathBuf),
}

pub struct Pages {
    pub console: Site,
    pub app: Site,
    /// Served as `/app/settings.json`.
    pub settings: serde_json::Value,
}

impl Site {
    async fn file(&self, path: &str) -> Option<Bytes> {
        match self {
            Self::Embedded(files) => files.iter().find(|(name, _)| *name == path).map(|(_, content)| (*content).into()),
            Self::Folder(folder) => {
                let folder = folder.clone();
                let path = path.to_owned();
                brackish_runtime::blocking(move || read_within(&folder, &path)).await.ok()
            }
        }
    }
}

/// No hidden file, and nothing that a link leads to outside the folder.
fn read_within(folder: &Path, path: &str) -> Result<Bytes> {
    let file = folder.join(path).canonicalize()?;
    let is_shown =
        file.strip_prefix(folder.canonicalize()?)?.iter().all(|step| !step.as_encoded_bytes().starts_with(b"."));
    let found = file.metadata()?;
    ensure!(is_shown && found.is_file() && found.len() <= MAX_FILE_BYTES, NotFound, "it is not served");
    Ok(std::fs::read(file)?.into())
}

pub(super) async fn page(State(gateway): Shared, request: Request) -> Result<Response, Problem> {
    let pages = &gateway.pages;
    let (request, _) = request.into_parts();
    let missing = || Problem::missing("there is no such route; /openapi.json lists them");
    let asked = percent_encoding::percent_decode_str(request.uri.path()).decode_utf8_lossy();
    let (site, path, policy) = match asked.strip_prefix("/app/") {
        _ if ![Method::GET, Method::HEAD].contains(&request.method) => return Err(missing()),
        _ if asked == "/app" => return Ok(Redirect::temporary("/app/").into_response()),
        Some("settings.json") => return Ok(Json(&pages.settings).into_response()),
        Some(path) => (&pages.app, path, None),
        None => (&pages.console, asked.trim_start_matches('/'), Some([(CONTENT_SECURITY_POLICY, CONSOLE_POLICY)])),
    };
    let path = if path.is_empty() || path.ends_with('/') { format!("{path}index.html") } else { path.to_owned() };
    let content = match site.file(&path).await {
        Some(content) => content,
        None if asked == "/" => return Ok(Html(NO_CONSOLE).into_response()),
        None => return Err(missing()),
    };
    let kind = match mime_guess::from_path(&path).first_or_octet_stream() {
        text if text.type_() == "text" => format!("{text}; charset=utf-8"),
        other => other.to_string(),
    };
    let etag = format!("\"{:032x}\"", xxhash_rust::xxh3::xxh3_128(&content));
    Ok((policy, Conditions::of(&request.headers).answer(etag, ([(CONTENT_TYPE, kind)], content))).into_response())
}
