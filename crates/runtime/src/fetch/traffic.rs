//! Tells whether other programs on the machine are downloading, so that early tries can leave the network to them.
//!
//! TCP shares a link by connections, so a command's one would get little beside the 15 of an early try. The kernel counts
//! the bytes of each socket, as `ss` shows them. Its totals would not do: a starved command is lost among our headers.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use tokio::time::sleep;

use super::queue::DownloadQueue;

const POLL: Duration = Duration::from_millis(100);
/// What other programs must receive between two polls. An agent's heartbeat has less.
const LEAST_BYTES: u64 = 8 << 10;
/// For how many polls they must have been quiet. A package manager pauses between two files.
const QUIET_POLLS: u32 = 5;

/// The bytes that each TCP socket of another process has received, by inode.
type Received = HashMap<u32, u64>;

/// Keeps the queue informed until it is dropped. If the kernel does not tell, others always count as downloading.
pub async fn watch(queue: &DownloadQueue) {
    let _only_watcher = queue.watcher.lock().await;
    let (mut before, mut quiet_polls) = (received_by_others(), QUIET_POLLS);
    loop {
        sleep(POLL).await;
        let now = received_by_others();
        let is_quiet = matches!((&before, &now), (Ok(before), Ok(now)) if growth(before, now) < LEAST_BYTES);
        quiet_polls = if is_quiet { quiet_polls.saturating_add(1) } else { 0 };
        queue.set_others_download(quiet_polls < QUIET_POLLS);
        before = now;
    }
}

fn growth(before: &Received, now: &Received) -> u64 {
    now.iter().map(|(inode, bytes)| bytes.saturating_sub(before.get(inode).copied().unwrap_or(0))).sum()
}

fn received_by_others() -> io::Result<Received> {
    let mut received = received_by_all()?;
    for descriptor in std::fs::read_dir("/proc/self/fd")? {
        let target = std::fs::read_link(descriptor?.path()).unwrap_or_default();
        let inode = target.to_str().and_then(|name| name.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok());
        inode.map(|inode: u32| received.remove(&inode));
    }
    Ok(received)
}

#[cfg(target_os = "linux")]
use super::socket_counters::received_by_all;

#[cfg(not(target_os = "linux"))]
fn received_by_all() -> io::Result<Received> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn the_kernel_counts_a_socket_and_our_own_are_left_out() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut server = listener.accept().unwrap().0;
        server.write_all(&[0; 12_345]).unwrap();
        client.read_exact(&mut [0; 12_345]).unwrap();
        let client = std::fs::File::from(OwnedFd::from(client));
        let inode = client.metadata().unwrap().ino() as u32;
        assert_eq!(received_by_all().unwrap()[&inode], 12_345);
        assert!(!received_by_others().unwrap().contains_key(&inode));
    }

    #[test]
    fn a_new_socket_counts_whole_and_a_closed_one_not_at_all() {
        assert_eq!(growth(&[(1, 100), (2, 900)].into(), &[(1, 130), (3, 5)].into()), 35);
    }
}
