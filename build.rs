//! Builds the console and the examples' pages, and embeds them with the examples' projects.
//!
//! npm works on a copy in Cargo's own folder, so a build leaves nothing in the checkout.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use walkdir::WalkDir;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEMOS: [&str; 3] = ["pageviews", "posts", "london-traffic"];
const NOT_SOURCES: [&str; 6] = ["tests", "node_modules", "dist", "data", "out", "__pycache__"];

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=BRACKISH_WEB");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let has_npm = Command::new("npm").arg("--version").output().is_ok_and(|output| output.status.success());
    let is_skipped = env::var("BRACKISH_WEB").is_ok_and(|value| value == "skip");
    if !has_npm && !is_skipped {
        println!(
            "cargo::warning=there is no npm, so the console is left out; install Node.js 20.19 or later and build again"
        );
        println!("cargo::rerun-if-changed={}", out.join("npm-may-have-come").display());
    }

    let mut embedded = Vec::new();
    let examples = DEMOS.map(|name| (format!("examples/{name}"), "public"));
    for (folder, product) in [("console".to_owned(), "dist")].into_iter().chain(examples) {
        let source = Path::new(&folder);
        let copy = out.join(&folder);
        let is_package = source.join("package.json").exists();
        if is_package && has_npm && !is_skipped {
            build(source, &copy, product)?;
            embedded.extend(files(&copy, product)?.into_iter().map(|file| ("OUT_DIR", source.join(file))));
        }
        for entry in entries(source)? {
            let is_project = [".sql", ".csv", ".toml"].iter().any(|end| entry.ends_with(end));
            if is_project || entry == "demo" || entry == "public" && !is_package {
                println!("cargo::rerun-if-changed={folder}/{entry}");
                embedded
                    .extend(files(source, &entry)?.into_iter().map(|file| ("CARGO_MANIFEST_DIR", source.join(file))));
            }
        }
    }
    let mut list = String::new();
    // No path is absolute, since checkouts that share a target folder share this list.
    for (root, name) in embedded {
        writeln!(list, r#"({name:?}, include_bytes!(concat!(env!("{root}"), "/", {name:?}))),"#)?;
    }
    Ok(fs::write(out.join("embedded.rs"), format!("&[{list}]"))?)
}

fn entries(folder: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// The files at or under `entry`, as seen from `folder`.
fn files(folder: &Path, entry: &str) -> Result<Vec<PathBuf>> {
    let found =
        WalkDir::new(folder.join(entry)).sort_by_file_name().into_iter().collect::<walkdir::Result<Vec<_>>>()?;
    let found = found.iter().filter(|entry| entry.file_type().is_file());
    found.map(|entry| Ok(entry.path().strip_prefix(folder)?.to_owned())).collect()
}

fn build(source: &Path, copy: &Path, product: &str) -> Result<()> {
    let lock = |folder: &Path| fs::read(folder.join("package-lock.json")).ok();
    let is_installed = copy.join("node_modules/.package-lock.json").exists() && lock(copy) == lock(source);
    fs::create_dir_all(copy)?;
    for stale in entries(copy)?.iter().filter(|entry| *entry != "node_modules").map(|entry| copy.join(entry)) {
        if stale.is_dir() { fs::remove_dir_all(stale)? } else { fs::remove_file(stale)? }
    }
    for entry in entries(source)?.iter().filter(|entry| !NOT_SOURCES.contains(&entry.as_str()) && *entry != product) {
        println!("cargo::rerun-if-changed={}", source.join(entry).display());
        for file in files(source, entry)? {
            fs::create_dir_all(copy.join(&file).with_file_name(""))?;
            fs::copy(source.join(&file), copy.join(file))?;
        }
    }
    let steps: [&[&str]; 2] = [&["ci", "--include=dev", "--no-audit", "--no-fund"], &["run", "build"]];
    for step in &steps[usize::from(is_installed)..] {
        let output = Command::new("npm").args(*step).current_dir(copy).output()?;
        if !output.status.success() {
            eprintln!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            let advice = "set BRACKISH_WEB=skip to build without the web pages";
            return Err(format!("`npm {}` failed for {}; {advice}", step[0], source.display()).into());
        }
    }
    Ok(())
}
