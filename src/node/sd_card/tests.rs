use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

const CARD: &str = "mmc0/block/mmcblk0/mmcblk0p2";
const SSD: &str = "pci/block/nvme0n1/nvme0n1p1";

/// A `/sys` with a card, an SSD, and an encrypted volume on LVM on the card.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Machine(tempfile::tempdir().unwrap());
        machine.write("mmc0/block/mmcblk0/device/type", "SD");
        for (name, partition) in [("mmcblk0p2", CARD), ("nvme0n1p1", SSD)] {
            machine.write(&format!("{partition}/partition"), "1");
            machine.link(&format!("class/block/{name}"), partition);
        }
        machine.link("virtual/dm-0/slaves/mmcblk0p2", CARD);
        machine.link("virtual/dm-1/slaves/dm-0", "virtual/dm-0");
        machine.write("virtual/dm-1/dm/name", "crypt");
        machine.link("class/block/dm-1", "virtual/dm-1");
        fs::create_dir(machine.path("my data")).unwrap();
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, line: &str) {
        fs::write(self.path(name), format!("{line}\n")).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        fs::remove_file(self.path(name)).ok();
        symlink(self.path(target), self.path(name)).unwrap();
    }

    /// With the data directory's device number belonging to `device`.
    fn card_on(&self, device: &str) -> Option<String> {
        let number = self.0.path().metadata().unwrap().dev();
        let (major, minor) = (rustix::fs::major(number), rustix::fs::minor(number));
        self.link(&format!("dev/block/{major}:{minor}"), device);
        self.card_among("")
    }

    /// In `mounts`, `@` stands for the machine's folder.
    fn card_among(&self, mounts: &str) -> Option<String> {
        let root = self.0.path().canonicalize().unwrap();
        let system = System {
            sys: &root,
            mounts: &mounts.replace('@', root.to_str().unwrap()),
        };
        system.card_for(&root.join("my data/not/made/yet"))
    }
}

#[test]
fn a_card_is_found_under_partitions_and_device_mapper() {
    let machine = Machine::new();
    for device in [CARD, "mmc0/block/mmcblk0", "virtual/dm-1"] {
        assert_eq!(machine.card_on(device).unwrap(), "mmcblk0", "{device}");
    }
    machine.write("mmc0/block/mmcblk0/device/type", "MMC");
    assert!(machine.card_on(CARD).is_some());
    assert_eq!(machine.card_on(SSD), None);
}

#[test]
fn a_usb_disk_is_a_card_only_if_it_is_named_as_a_reader() {
    let machine = Machine::new();
    machine.write("usb/1-1/idVendor", "05e3");
    for (product, model, removable, is_card) in [
        ("Mass Storage", "SD/MMC", "1", true),
        ("USB3.0 Card Reader", "STORAGE DEVICE", "1", true),
        ("USB3.0-CRW", "", "1", true),
        ("Extreme", "Portable SSD", "1", false),
        ("Cruzer Blade", "Cruzer Blade", "1", false),
        ("SATA bridge", "SanDisk SD8SB8U2", "0", false),
    ] {
        machine.write("usb/1-1/product", product);
        machine.write("usb/1-1/host0/block/sda/device/model", model);
        machine.write("usb/1-1/host0/block/sda/removable", removable);
        let found = machine.card_on("usb/1-1/host0/block/sda");
        assert_eq!(found.is_some(), is_card, "{product}, {model}");
    }
}

#[test]
fn without_a_device_number_the_topmost_mount_tells() {
    let machine = Machine::new();
    let root = "1 0 0:30 / / rw shared:1 - btrfs /dev/mmcblk0p2 rw\nnoise\n";
    for (mount, is_card) in [
        ("btrfs /dev/mapper/crypt rw", true),
        ("btrfs /dev/nvme0n1p1 rw", false),
        ("tmpfs tmpfs rw", false),
        ("nfs4 server:/data rw", false),
        ("overlay overlay rw,lowerdir=/a,upperdir=@/usb", true),
        ("overlay overlay rw,upperdir=/outside/the/container", false),
        ("overlay overlay rw,upperdir=@/my\\040data", false),
    ] {
        fs::create_dir_all(machine.path("usb")).unwrap();
        let mounts = format!("{root}2 1 0:31 / @/my\\040data rw - {mount}");
        assert_eq!(machine.card_among(&mounts).is_some(), is_card, "{mount}");
    }
    assert!(machine.card_among(root).is_some());
    assert_eq!(machine.card_among(""), None);
}

#[test]
fn a_loop_device_is_where_its_file_is() {
    let machine = Machine::new();
    machine.write("image", "");
    let image = machine.path("image");
    machine.write(
        "class/block/loop0/loop/backing_file",
        image.to_str().unwrap(),
    );
    let mounts = "1 0 0:30 / / rw - btrfs /dev/mmcblk0p2 rw
                  \n2 1 0:31 / @/my\\040data rw - btrfs /dev/loop0 rw";
    assert!(machine.card_among(mounts).is_some());
    // Now the file seems to be on the loop device itself.
    assert_eq!(machine.card_on("class/block/loop0"), None);
}
