//! A project's `*.sql` files.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use brackish_error::{Context, Result, ensure};
use brackish_schemas::sql::{parse, rewrite_options};
use brackish_schemas::{Mistakes, SourceFile};
use walkdir::{DirEntry, WalkDir};

use crate::commands::test::TESTS_FOLDER;
use crate::project::{DATA_FOLDER, SETTINGS_FILE, read_text, shown};
use crate::settings::Definitions;
use crate::variables::expand;

/// How far below the project a definition that has moved is looked for.
const SEARCH_DEPTH: usize = 8;
const UNSEARCHED: [&str; 3] = [DATA_FOLDER, TESTS_FOLDER, "node_modules"];

/// With the variables in their options replaced. A server never does that, since its own may be secrets.
pub fn sql_files(folder: &Path) -> Result<Vec<SourceFile>> {
    let expanded = |_: &str, value: &str| {
        value.contains("${").then(|| expand(value)).transpose().map_err(|error| error.to_string())
    };
    let mut mistakes = Mistakes::default();
    let mut files = Vec::new();
    for path in require_sql(folder)? {
        files.extend(mistakes.note(rewrite_options(&read(folder, &path)?, expanded)));
    }
    mistakes.into_result()?;
    Ok(files)
}

fn read(folder: &Path, path: &Path) -> Result<SourceFile> {
    Ok(SourceFile { path: path.strip_prefix(folder)?.to_string_lossy().into_owned(), text: read_text(path)? })
}

/// Hidden files, such as editors leave, do not count.
fn is_shown(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
}

fn is_sql(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql")) && !path.is_dir()
}

fn sql_within(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder)
        .max_depth(depth)
        .follow_links(depth > 1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_shown);
    let paths = entries.map(|entry| entry.map(DirEntry::into_path)).collect::<Result<Vec<_>, _>>();
    let paths = paths.with_context(|| format!("cannot open the folder {}", folder.display()))?;
    Ok(paths.into_iter().filter(|path| is_sql(path)).collect())
}

/// Those directly in the project's folder, and then those in the folders that its settings name.
pub fn sql_paths(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = sql_within(folder, 1)?;
    let settings = folder.join(SETTINGS_FILE);
    let named = if settings.exists() {
        Definitions::parse(&read_text(&settings)?).context(SETTINGS_FILE)?
    } else {
        Definitions::default()
    };
    for named in named.folders {
        let below: PathBuf = named.components().filter(|part| *part != Component::CurDir).collect();
        let is_below =
            below.file_name().is_some() && below.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            is_below && folder.join(&below).is_dir(),
            Invalid,
            "{SETTINGS_FILE}: definitions.folders names `{}`, which is not a folder below the project's",
            named.display()
        );
        paths.extend(sql_within(&folder.join(below), usize::MAX)?);
    }
    let mut seen = BTreeSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    Ok(paths)
}

pub fn require_sql(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = sql_paths(folder)?;
    ensure!(
        !paths.is_empty(),
        Invalid,
        "{} has no *.sql files; name a project with -C DIR, name its subfolders in definitions.folders, or start one \
         with `brackish init`",
        shown(folder)
    );
    Ok(paths)
}

/// Of the definitions in some files, with mistakes or not.
fn names_in(files: &[SourceFile]) -> BTreeSet<String> {
    let (definitions, _) = parse(files);
    definitions.origins().map(|(name, ..)| name.to_owned()).chain(definitions.broken.clone()).collect()
}

/// Fails if an `applied` definition that the `files` lack is in a file that is not read.
pub fn refuse_moved<'a>(folder: &Path, files: &[SourceFile], applied: impl Iterator<Item = &'a str>) -> Result<()> {
    let dropped = &applied.map(str::to_owned).collect::<BTreeSet<_>>() - &names_in(files);
    if dropped.is_empty() {
        return Ok(());
    }
    let read_already = sql_paths(folder)?;
    // A folder with settings is a project of its own.
    let is_searched = |entry: &DirEntry| {
        let is_other =
            UNSEARCHED.iter().any(|name| entry.file_name() == *name) || entry.path().join(SETTINGS_FILE).exists();
        entry.depth() == 0 || is_shown(entry) && !is_other
    };
    let entries =
        WalkDir::new(folder).max_depth(SEARCH_DEPTH).sort_by_file_name().into_iter().filter_entry(is_searched);
    let unread = entries.flatten().map(DirEntry::into_path).filter(|path| is_sql(path) && !read_already.contains(path));
    let mut moved = Vec::new();
    for file in unread.filter_map(|path| read(folder, &path).ok()) {
        let names = names_in(std::slice::from_ref(&file));
        moved.extend(names.intersection(&dropped).map(|name| format!("`{name}` is now in {}", file.path)));
    }
    ensure!(
        moved.is_empty(),
        Conflict,
        "this would drop what has only moved to a folder that is not read, so nothing was changed:\n- {}\nName the folder \
         in {SETTINGS_FILE}, as in `[definitions]` and `folders = [\"views\"]`. To drop a definition, delete it.",
        moved.join("\n- ")
    );
    Ok(())
}
