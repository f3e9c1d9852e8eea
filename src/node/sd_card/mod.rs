//! Finds out from Linux's `/sys` whether a directory is stored on an SD card or eMMC.
//!
//! It opens nothing in `/dev`, which the systemd units hide.

#[cfg(test)]
mod tests;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Bounds the walk through stacked devices and mounts, whose paths can lead in a circle.
const MAX_LAYERS: u8 = 8;

/// Words in the names that card readers give themselves, as in `SD/MMC` or `USB3.0 CRW`.
const READER_WORDS: [&str; 9] = [
    "sd",
    "sdhc",
    "sdxc",
    "microsd",
    "mmc",
    "card",
    "multicard",
    "cardreader",
    "crw",
];

/// The name of the card's block device. `dir` need not exist yet.
pub fn find(dir: &Path) -> Option<String> {
    let system = System {
        sys: Path::new("/sys"),
        mounts: &text("/proc/self/mountinfo"),
    };
    system.card_for(dir)
}

struct System<'a> {
    sys: &'a Path,
    /// As in `/proc/self/mountinfo`.
    mounts: &'a str,
}

struct Mount<'a> {
    point: PathBuf,
    kind: &'a str,
    source: &'a str,
    options: &'a str,
}

impl System<'_> {
    fn card_for(&self, dir: &Path) -> Option<String> {
        let dir = std::path::absolute(dir).ok()?;
        self.under_path(dir.ancestors().find(|dir| dir.exists())?, MAX_LAYERS)
    }

    fn under_path(&self, path: &Path, layers: u8) -> Option<String> {
        let (path, layers) = (path.canonicalize().ok()?, layers.checked_sub(1)?);
        let number = path.metadata().ok()?.dev();
        let (major, minor) = (rustix::fs::major(number), rustix::fs::minor(number));
        let device = self.sys.join(format!("dev/block/{major}:{minor}"));
        if device.exists() {
            return self.under_device(&device, layers);
        }
        // Overlays and btrfs have numbers that belong to no device. Of equals, the last is on top.
        let mount = (self.mounts.lines().filter_map(Mount::parse))
            .filter(|mount| path.starts_with(&mount.point))
            .max_by_key(|mount| mount.point.as_os_str().len())?;
        if mount.kind == "overlay" {
            let upper = (mount.options.split(',')).find_map(|text| text.strip_prefix("upperdir="));
            return self.under_path(&unescape(upper?), layers);
        }
        self.under_device(&self.device_named(mount.source)?, layers)
    }

    fn device_named(&self, source: &str) -> Option<PathBuf> {
        let devices = self.sys.join("class/block");
        match source.strip_prefix("/dev/mapper/") {
            Some(name) => entries(&devices).find(|device| text(device.join("dm/name")) == name),
            None => Some(devices.join(source.strip_prefix("/dev/")?)),
        }
    }

    fn under_device(&self, device: &Path, layers: u8) -> Option<String> {
        let (mut disk, layers) = (device.canonicalize().ok()?, layers.checked_sub(1)?);
        if disk.join("partition").exists() {
            disk.pop();
        }
        if ["SD", "MMC"].contains(&&*text(disk.join("device/type"))) || is_card_reader(&disk) {
            return Some(disk.file_name()?.to_string_lossy().into_owned());
        }
        let backing_file = text(disk.join("loop/backing_file"));
        entries(&disk.join("slaves"))
            .find_map(|lower| self.under_device(&lower, layers))
            .or_else(|| self.under_path(Path::new(&backing_file), layers))
    }
}

/// USB presents a card as a SCSI disk, so only the names of that disk and its USB device can tell.
fn is_card_reader(disk: &Path) -> bool {
    let usb_device = disk.ancestors().find(|dir| dir.join("idVendor").exists());
    let product = usb_device.map(|device| device.join("product"));
    let mut names = product.into_iter().chain([disk.join("device/model")]);
    text(disk.join("removable")) == "1"
        && names.any(|file| {
            (text(file).to_lowercase())
                .split(|letter: char| !letter.is_ascii_alphabetic())
                .any(|word| READER_WORDS.contains(&word))
        })
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (place, file_system) = line.split_once(" - ")?;
        let mut fields = file_system.split(' ');
        Some(Mount {
            point: unescape(place.split(' ').nth(4)?),
            kind: fields.next()?,
            source: fields.next()?,
            options: fields.next()?,
        })
    }
}

fn unescape(path: &str) -> PathBuf {
    path.replace("\\040", " ").into()
}

/// Empty if the file cannot be read.
fn text(file: impl AsRef<Path>) -> String {
    let bytes = fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
