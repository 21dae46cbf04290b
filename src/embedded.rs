//! The files that `build.rs` put into the binary.

/// Each has its path in the checkout.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// With their paths from `folder`.
pub fn under(folder: &str) -> Vec<(&'static str, &'static [u8])> {
    FILES.iter().filter_map(|(path, content)| Some((path.strip_prefix(folder)?.strip_prefix('/')?, *content))).collect()
}
