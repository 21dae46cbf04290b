//! Keeping the embedded stores off network file systems, where SQLite's locks and shared memory do not hold.

use std::path::Path;

use brackish_error::{Context, Result, bail};

/// By the `f_type` that `statfs` gives.
fn network_kind(magic: u32) -> Option<&'static str> {
    Some(match magic {
        0x6969 => "NFS",
        0x517B | 0xFF53_4D42 | 0xFE53_4D42 => "SMB",
        0x00C3_6400 => "CephFS",
        0x0102_1997 => "9P",
        0x5346_414F | 0x6B41_4653 => "AFS",
        0x7375_7245 => "Coda",
        0x0BD0_0BD0 => "Lustre",
        0x4750_4653 => "GPFS",
        0x1983_0326 => "BeeGFS",
        0x0116_1970 => "GFS2",
        0x7461_636F => "OCFS2",
        // sshfs, GlusterFS and mounts of buckets all have this number, as do a few local file systems.
        0x6573_5546 => "FUSE",
        _ => return None,
    })
}

/// `data` need not exist yet.
pub fn refuse(data: &Path) -> Result<()> {
    let existing = data.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let found = rustix::fs::statfs(existing).with_context(|| format!("cannot look at {}", existing.display()))?;
    if let Some(kind) = network_kind(found.f_type as u32) {
        bail!(
            Invalid,
            "{} is on {kind}, where file locks may not hold between machines, so that two writers could destroy the \
             log. Put it on a local disk; or, if only this machine will ever open it, set \
             `storage.allow_network_file_system = true` in brackish.toml",
            data.display()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nfs_is_told_from_local_file_systems() {
        assert_eq!(network_kind(rustix::fs::NFS_SUPER_MAGIC as u32), Some("NFS"));
        // ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs.
        for local in [0xEF53, 0x5846_5342, 0x9123_683E, 0x2FC1_2FC1, 0x0102_1994, 0x794C_7630] {
            assert_eq!(network_kind(local), None);
        }
    }
}
