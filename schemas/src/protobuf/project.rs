//! The `.proto` file that a stream names, and the files that it imports.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use protox::file::FileResolver;
use xxhash_rust::xxh3::xxh3_128;

use super::Schema;
use super::compile::{Files, MAX_FILES, parse};
use crate::{Definitions, Mistakes, did_you_mean};

#[derive(Clone, Debug)]
pub struct ProtoFile {
    pub path: String,
    pub message: Option<String>,
    /// `None` until [`Definitions::load_schemas`].
    pub declared: Option<Arc<Declared>>,
}

/// The type of a stream's messages.
#[derive(Debug)]
pub struct Declared {
    pub schema: Schema,
    pub message: usize,
    /// Of the files' texts.
    pub digest: String,
}

/// Gives the text of a file, by its path from the project's folder.
type Open<'a> = &'a dyn Fn(&str) -> Result<String, String>;

impl Definitions {
    /// Compiles the files that the streams name. Returns the text of each that was needed, by its path.
    pub fn load_schemas(&mut self, open: Open, mistakes: &mut Mistakes) -> BTreeMap<String, String> {
        let mut all = BTreeMap::new();
        for stream in self.streams.values_mut() {
            let Some(file) = &mut stream.proto else { continue };
            let mut texts = BTreeMap::new();
            match file.load(open, &mut texts) {
                Ok(declared) => file.declared = Some(Arc::new(declared)),
                Err(cause) => {
                    let span = stream.origin.find(&file.path).unwrap_or(stream.origin.name);
                    mistakes.0.push(stream.origin.mistake(span, cause));
                }
            }
            all.append(&mut texts);
        }
        all
    }
}

impl ProtoFile {
    fn load(&self, open: Open, texts: &mut BTreeMap<String, String>) -> Result<Declared, String> {
        let root = Path::new(&self.path).file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let text = open(&self.path).map_err(|cause| format!("cannot open {}: {cause}", self.path))?;
        let mut files = Files::default();
        let mut waiting = vec![(root.to_owned(), self.path.clone(), text)];
        while let Some((name, path, text)) = waiting.pop() {
            let file = parse(&name, &text)?;
            texts.insert(path, text);
            for import in &file.file_descriptor_proto().dependency {
                if !files.0.contains_key(import) && waiting.iter().all(|(name, ..)| name != import) && *import != name {
                    waiting.extend(self.find(import, open)?.map(|(path, text)| (import.clone(), path, text)));
                }
            }
            files.0.insert(name, file);
            if files.0.len() + waiting.len() > MAX_FILES {
                return Err(format!("it imports more than the limit of {MAX_FILES} files"));
            }
        }
        let schema = files.compile(root)?;
        let digest = format!("{:032x}", xxh3_128(format!("{texts:?}").as_bytes()));
        Ok(Declared { message: self.message_in(&schema)?, schema, digest })
    }

    /// An import's path and text, from the schema's folder or the nearest above it. `None` for one that is built in.
    fn find(&self, import: &str, open: Open) -> Result<Option<(String, String)>, String> {
        if !Path::new(import).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("the import `{import}` must be a relative path with no `.` or `..` in it"));
        }
        let mut paths =
            Path::new(&self.path).ancestors().skip(1).map(|folder| folder.join(import).display().to_string());
        match paths.find_map(|path| open(&path).ok().map(|text| (path, text))) {
            None if Files::default().open_file(import).is_err() => {
                Err(format!("cannot open the import `{import}`, in the folder of {} or one above it", self.path))
            }
            found => Ok(found),
        }
    }

    fn message_in(&self, schema: &Schema) -> Result<usize, String> {
        let names = || schema.top_level.iter().map(|message| schema.messages[*message].name.as_str());
        let Some(wanted) = &self.message else {
            let choices = names().collect::<Vec<_>>().join(", ");
            return match schema.top_level[..] {
                [only] => Ok(only),
                [] => Err(format!("{} has no message", self.path)),
                _ => {
                    Err(format!("{} does not have exactly one message; name one with `message`: {choices}", self.path))
                }
            };
        };
        let in_package = format!("{}.{wanted}", schema.package);
        let found = schema.messages.iter().position(|message| message.name == *wanted || message.name == in_package);
        let short_names = names().filter_map(|name| name.rsplit('.').next());
        found.ok_or_else(|| format!("{} has no message `{wanted}`{}", self.path, did_you_mean(wanted, short_names)))
    }
}
