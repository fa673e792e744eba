//! With `--host-network`, refuses connections to the metadata addresses, whichever program makes them. A seccomp filter
//! passes each `connect` to a process of ours, which needs no change to the machine's firewall.

use std::fs::{self, File};
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use nix::libc;

use super::NOWHERE;
use crate::hosts::METADATA_HOSTS;
use cfn_boot_agent::host::fork;
use cfn_boot_runtime::{OrFail, Result};

/// The first kernel that can let a call go on after it was examined.
const OLDEST_KERNEL: [u32; 2] = [5, 5];

/// Applies to this process, and to all that it starts from now on. `on_refusal` is told what was not reached.
pub fn refuse_metadata_addresses(on_refusal: impl Fn(String)) -> Result<()> {
    let installed = ConnectGuard::install().or_fail(|| "--host-network cannot block the metadata address");
    let guard = installed.map_err(|failure| failure.advise("leave the flag out"))?;
    let metadata = METADATA_HOSTS.iter().filter_map(|host| host.trim_matches(['[', ']']).parse().ok());
    let denied: Vec<IpAddr> = metadata.chain([NOWHERE.into()]).collect();
    let serve = || loop {
        if let Some(address) = guard.serve(&denied) {
            on_refusal(if address == NOWHERE { "AWS".to_owned() } else { address.to_string() });
        }
    };
    fork::child(serve).map(drop)
}

struct ConnectGuard(OwnedFd);

impl ConnectGuard {
    /// Applies to this thread, and to all that it starts. Their connections wait until `serve` runs.
    fn install() -> io::Result<Self> {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        if release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()).lt(OLDEST_KERNEL) {
            return Err(io::Error::other("it needs Linux 5.5"));
        }
        let instruction = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut filter = [
            // The number of the call is the first word.
            instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_connect as u32, 1),
            instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
            instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the program and its instructions outlive the call, which copies them.
        match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: the call has returned a new descriptor, which nothing else owns.
            listener => Ok(Self(unsafe { OwnedFd::from_raw_fd(listener as i32) })),
        }
    }

    /// Answers one call. Returns its address if it was refused.
    fn serve(&self, denied: &[IpAddr]) -> Option<IpAddr> {
        // SAFETY: an all-zero request is valid, and is what the kernel wants to fill in.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request has the type that this ioctl writes.
        if unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) } != 0 {
            return None;
        }
        let refused = destination(&request).filter(|address| denied.contains(address));
        let (error, flags) = match refused {
            Some(_) => (-libc::ECONNREFUSED, 0),
            None => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let mut response = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
        // SAFETY: the response has the type that this ioctl reads.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
        refused
    }
}

/// Reads the `sockaddr` from the caller's memory.
fn destination(request: &libc::seccomp_notif) -> Option<IpAddr> {
    let mut bytes = [0; 24];
    let length = usize::try_from(request.data.args[2]).ok()?.min(bytes.len());
    let memory = File::open(format!("/proc/{}/mem", request.pid)).ok()?;
    memory.read_exact_at(&mut bytes[..length], request.data.args[1]).ok()?;
    match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => <[u8; 4]>::try_from(&bytes[4..8]).ok().map(IpAddr::from),
        libc::AF_INET6 => <[u8; 16]>::try_from(&bytes[8..24]).ok().map(|address| IpAddr::from(address).to_canonical()),
        _ => None,
    }
}

#[test]
fn only_the_denied_address_is_refused() {
    use std::net::{TcpListener, TcpStream};
    let [open, closed] = ["127.0.0.1:0", "127.0.0.2:0"].map(|address| TcpListener::bind(address).unwrap());
    let addresses = [&open, &closed].map(|listener| listener.local_addr().unwrap());
    let (sender, receiver) = std::sync::mpsc::channel();
    let client = std::thread::spawn(move || {
        nix::sys::prctl::set_no_new_privs().unwrap();
        sender.send(ConnectGuard::install().unwrap()).unwrap();
        addresses.map(|address| TcpStream::connect(address).is_ok())
    });
    let (guard, denied) = (receiver.recv().unwrap(), addresses[1].ip());
    assert_eq!([guard.serve(&[denied]), guard.serve(&[denied])], [None, Some(denied)]);
    assert_eq!(client.join().unwrap(), [true, false]);
}
