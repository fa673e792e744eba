//! Asks an EBS volume on NVMe for its name in the block device mapping. sysfs does not have it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

const AMAZON: [u8; 2] = 0x1d0f_u16.to_le_bytes();
/// The start of the vendor's part of the answer to Identify Controller.
const NAME: std::ops::Range<usize> = 3072..3104;

/// Linux's `struct nvme_passthru_cmd`.
#[repr(C)]
#[derive(Default)]
struct AdminCommand {
    opcode: u8,
    unused: [u8; 23],
    address: u64,
    metadata_length: u32,
    length: u32,
    dword_10: u32,
    rest: [u32; 7],
}

/// Only root gets an answer.
pub fn mapped_name(device: &Path) -> Option<String> {
    const IDENTIFY: u8 = 6;
    const CONTROLLER: u32 = 1;
    const REQUEST: nix::libc::Ioctl = nix::libc::_IOWR::<AdminCommand>(b'N' as u32, 0x41);
    let (file, mut answer) = (File::open(device).ok()?, [0_u8; 4096]);
    let (address, length) = (answer.as_mut_ptr() as u64, answer.len() as u32);
    let mut command = AdminCommand { opcode: IDENTIFY, address, length, dword_10: CONTROLLER, ..Default::default() };
    // SAFETY: the command has the kernel's layout, and points to a buffer of the length that it gives. Both outlive the call.
    let status = unsafe { nix::libc::ioctl(file.as_raw_fd(), REQUEST, &raw mut command) };
    name_in(&answer).filter(|_| status == 0)
}

/// The name is padded with spaces or zeros. It has /dev/ in front only if the volume was attached with that.
pub fn name_in(answer: &[u8; 4096]) -> Option<String> {
    let name = str::from_utf8(answer[NAME].split(|byte| *byte == 0).next()?).ok()?.trim();
    (answer.starts_with(&AMAZON) && !name.is_empty()).then(|| name.trim_start_matches("/dev/").to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(vendor: [u8; 2], field: &[u8]) -> Option<String> {
        let mut answer = [0; 4096];
        answer[..2].copy_from_slice(&vendor);
        answer[3072..3072 + field.len()].copy_from_slice(field);
        name_in(&answer)
    }

    #[test]
    fn the_name_is_read_with_either_padding_and_only_from_amazons_devices() {
        assert_eq!(name([0x0f, 0x1d], format!("{:32}more", "/dev/sdf").as_bytes()).unwrap(), "sdf");
        assert_eq!(name([0x0f, 0x1d], b"xvdba\0rest").unwrap(), "xvdba");
        assert_eq!(name([0x0f, 0x1d], &[b' '; 32]), None);
        assert_eq!(name([0x0f, 0x1d], b"\xff\xfe"), None);
        assert_eq!(name([0x36, 0x1b], b"sdf"), None);
    }

    #[test]
    fn the_command_has_the_kernels_layout() {
        use std::mem::offset_of;
        let offsets = [offset_of!(AdminCommand, address), offset_of!(AdminCommand, length)];
        assert_eq!((size_of::<AdminCommand>(), offsets, offset_of!(AdminCommand, dword_10)), (72, [24, 36], 40));
    }
}
