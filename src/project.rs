//! A project's folder: its settings and its stores.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brackish_connectors::Connections;
use brackish_error::{Context, Result, bail, ensure};
use brackish_node::Node;
use brackish_schemas::sql::MAX_SQL_BYTES;

use crate::definitions::require_sql;
use crate::settings::Settings;

pub const SETTINGS_FILE: &str = "brackish.toml";
pub const DATA_FOLDER: &str = "data";

pub struct Project {
    pub folder: PathBuf,
    pub settings: Settings,
    pub node: Arc<Node>,
    pub connections: Connections,
}

impl Project {
    /// Opens a project that has been applied. A folder that is not one is left untouched.
    pub async fn open(folder: &Path) -> Result<Self> {
        let settings = read_settings(folder)?;
        if !has_catalog(folder, &settings) {
            require_sql(folder)?;
            bail!(Invalid, "the definitions in {} have not been applied yet; run `brackish apply`", shown(folder));
        }
        Self::with(folder, settings).await
    }

    pub async fn open_or_start(folder: &Path) -> Result<Self> {
        let settings = read_settings(folder)?;
        if !has_catalog(folder, &settings) {
            require_sql(folder)?;
        }
        Self::with(folder, settings).await
    }

    /// For a project that is about to be given its catalog.
    pub async fn open_empty(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), NotFound, "there is no folder {}", folder.display());
        Self::with(folder, read_settings(folder)?).await
    }

    async fn with(folder: &Path, settings: Settings) -> Result<Self> {
        let connections = Connections::new(&settings.connections, folder).context(SETTINGS_FILE)?;
        let node = Node::open(settings.node(folder)).await?;
        Ok(Self { folder: folder.to_owned(), node, settings, connections })
    }
}

pub fn read_settings(folder: &Path) -> Result<Settings> {
    let path = folder.join(SETTINGS_FILE);
    if path.exists() { Settings::parse(&read_text(&path)?).context(SETTINGS_FILE) } else { Ok(Settings::default()) }
}

fn has_catalog(folder: &Path, settings: &Settings) -> bool {
    settings.storage.url.is_some() || folder.join(DATA_FOLDER).join("catalog").is_dir()
}

pub fn shown(folder: &Path) -> String {
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned()).display().to_string()
}

pub fn read_text(path: &Path) -> Result<String> {
    let cannot = || format!("cannot read {}", path.display());
    let size = fs::metadata(path).with_context(cannot)?.len();
    ensure!(
        size <= MAX_SQL_BYTES as u64,
        Invalid,
        "{} is larger than the limit of {MAX_SQL_BYTES} bytes",
        path.display()
    );
    let bytes = fs::read(path).with_context(cannot)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, Invalid, "{} is not UTF-8; save it as UTF-8", path.display());
    // With the line ends of old Macs, the first comment would run to the end of the file.
    Ok(if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") })
}
