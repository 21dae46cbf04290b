//! From `.proto` files to a [`Schema`].

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{Schema, builtin};

pub const MAX_FILES: usize = 200;
/// The parser recurses on nested braces.
const MAX_NESTING: usize = 32;

/// By the name under which each is imported.
#[derive(Default)]
pub struct Files(pub HashMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match (self.0.get(name), builtin::source(name)) {
            (Some(file), _) => Ok(file.clone()),
            (None, Some(source)) => File::from_source(name, &source),
            (None, None) => GoogleFileResolver::new().open_file(name),
        }
    }
}

impl Files {
    pub fn compile(self, root: &str) -> Result<Schema, String> {
        let mut compiler = protox::Compiler::with_file_resolver(self);
        compiler.open_file(root).map_err(with_line)?;
        let file = compiler.descriptor_pool().get_file_by_name(root);
        Ok(Schema::of(&file.ok_or("its name is not a plain relative path")?))
    }
}

/// The library's `Debug` is the form that has the file and the line.
fn with_line(error: protox::Error) -> String {
    format!("{error:?}")
}

pub fn parse(name: &str, text: &str) -> Result<File, String> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    if depths.any(|depth| depth > MAX_NESTING) {
        return Err(format!("{name} is nested deeper than the limit of {MAX_NESTING}"));
    }
    File::from_source(name, text).map_err(|error| match with_line(error) {
        cause if cause.ends_with("found 'edition'") => {
            format!("{name} is of an edition; only proto2 and proto3 are read")
        }
        cause => cause,
    })
}

/// Producers register either the text or, in Base64, the compiled descriptor.
fn parse_registered(name: &str, schema: &str) -> Result<File, String> {
    let Ok(bytes) = BASE64_STANDARD.decode(schema) else { return parse(name, schema) };
    let file = File::decode_file_descriptor_proto(&bytes[..]).map_err(|error| error.to_string())?;
    let mut descriptor = file.file_descriptor_proto().clone();
    descriptor.name = Some(name.to_owned());
    Ok(descriptor.into())
}

impl Schema {
    /// `imports` has the name and the schema of each reference.
    pub fn registered<'a>(schema: &'a str, imports: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self, String> {
        const ROOT: &str = "registered-schema.proto";
        let file = |(name, schema): (&str, &str)| Ok((name.to_owned(), parse_registered(name, schema)?));
        Files(imports.chain([(ROOT, schema)]).map(file).collect::<Result<_, String>>()?).compile(ROOT)
    }
}
