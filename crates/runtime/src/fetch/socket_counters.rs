//! Asks Linux how much each TCP socket has received. sock_diag(7) describes the messages.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};

use nix::libc::{AF_INET, AF_INET6, IPPROTO_TCP, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const TCP_ESTABLISHED: u32 = 1;
/// The lengths of a request and of a netlink header.
const REQUEST: usize = 72;
const HEADER: usize = 16;
/// Where an answer has the inode and its attributes, and where the attribute `tcp_info` has `tcpi_bytes_received`.
const INODE: usize = HEADER + 68;
const ATTRIBUTES: usize = HEADER + 72;
const BYTES_RECEIVED: usize = 4 + 128;

/// By the socket's inode.
pub fn received_by_all() -> io::Result<HashMap<u32, u64>> {
    let protocol = SockProtocol::NetlinkSockDiag;
    let mut kernel = File::from(socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, protocol)?);
    let (mut received, mut buffer) = (HashMap::new(), vec![0; 32 << 10]);
    for family in [AF_INET, AF_INET6] {
        kernel.write_all(&request(family as u8))?;
        'answer: loop {
            let length = kernel.read(&mut buffer)?;
            for message in records(&buffer[..length], |message| Some(u32::from_ne_bytes(field(message, 0)?) as usize)) {
                match field(message, 4).map(u16::from_ne_bytes) {
                    Some(SOCK_DIAG_BY_FAMILY) => received.extend(counter_in(message)),
                    Some(kind) if i32::from(kind) == NLMSG_DONE && field(message, HEADER) == Some([0; 4]) => {
                        break 'answer;
                    }
                    _ => return Err(io::ErrorKind::Unsupported.into()),
                }
            }
        }
    }
    Ok(received)
}

fn request(family: u8) -> Vec<u8> {
    let parts: [&[u8]; 6] = [
        &(REQUEST as u32).to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((NLM_F_REQUEST | NLM_F_DUMP) as u16).to_ne_bytes(),
        &[0; 8],
        &[family, IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0],
        &(1_u32 << TCP_ESTABLISHED).to_ne_bytes(),
    ];
    let mut request = parts.concat();
    request.resize(REQUEST, 0);
    request
}

fn counter_in(message: &[u8]) -> Option<(u32, u64)> {
    let mut attributes = records(message.get(ATTRIBUTES..)?, |each| Some(u16::from_ne_bytes(field(each, 0)?).into()));
    let info = attributes.find(|attribute| field(attribute, 2) == Some(INET_DIAG_INFO.to_ne_bytes()))?;
    Some((u32::from_ne_bytes(field(message, INODE)?), u64::from_ne_bytes(field(info, BYTES_RECEIVED)?)))
}

/// Splits messages or attributes. Each starts with its own length, and is padded to four bytes.
fn records(mut rest: &[u8], length_of: fn(&[u8]) -> Option<usize>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = rest.get(..length_of(rest)?).filter(|record| !record.is_empty())?;
        rest = rest.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn field<const LENGTH: usize>(record: &[u8], offset: usize) -> Option<[u8; LENGTH]> {
    record.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Socket 7 has received 900 bytes. An attribute that needs padding comes before its `tcp_info`.
    fn message() -> Vec<u8> {
        let attribute = |kind: u16, length: u16| {
            let mut bytes = [length.to_ne_bytes(), kind.to_ne_bytes()].concat();
            bytes.resize(usize::from(length).next_multiple_of(4), 0);
            bytes
        };
        let mut info = attribute(INET_DIAG_INFO, 236);
        info[BYTES_RECEIVED..][..8].copy_from_slice(&900_u64.to_ne_bytes());
        [vec![0; INODE], 7_u32.to_ne_bytes().to_vec(), attribute(8, 5), info].concat()
    }

    #[test]
    fn only_a_whole_message_has_a_counter() {
        let message = message();
        assert_eq!(counter_in(&message), Some((7, 900)));
        (0..message.len()).for_each(|length| assert_eq!(counter_in(&message[..length]), None, "{length}"));
    }

    #[test]
    fn a_wrong_length_ends_the_search() {
        for length in [0, u16::MAX] {
            let mut message = message();
            message[ATTRIBUTES..][..2].copy_from_slice(&length.to_ne_bytes());
            assert_eq!(counter_in(&message), None);
        }
    }
}
