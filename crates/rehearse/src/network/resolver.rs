//! The sandbox's name server. AWS's host names and those of the stubs lead to the stand-in. Any other is looked up as
//! this machine would look it up, which also works where its own name server is on loopback.

use std::net::{IpAddr, ToSocketAddrs, UdpSocket};

use super::{Connectivity, IMDS, NOWHERE, STAND_IN};
use crate::hosts::{IMDS_NAME, is_aws, is_public_download};

const HEADER_LENGTH: usize = 12;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
const NO_SUCH_NAME: u8 = 3;
/// So that an answer fits in a datagram of 512 bytes.
const MOST_ADDRESSES: usize = 8;

pub struct NameServer {
    pub connectivity: Connectivity,
    pub stubbed_hosts: Vec<String>,
}

impl NameServer {
    /// Does not return. `on_offline` is called for each name that could only be found with a way out.
    pub fn serve(&self, socket: &UdpSocket, on_offline: impl Fn() + Sync) {
        let look_up = |name: &str| match self.own_address(name) {
            Some(address) => vec![address],
            None if self.connectivity.is_online() => {
                (name, 0).to_socket_addrs().into_iter().flatten().map(|found| found.ip()).collect()
            }
            None => {
                // A name without a dot is usually the machine's own.
                if name.contains('.') {
                    on_offline();
                }
                Vec::new()
            }
        };
        std::thread::scope(|scope| {
            loop {
                let mut query = [0; 512];
                let Ok((length, client)) = socket.recv_from(&mut query) else { continue };
                let reply = move || answer(&query[..length], look_up).map(|answer| socket.send_to(&answer, client));
                _ = std::thread::Builder::new().spawn_scoped(scope, reply);
            }
        })
    }

    /// The address of a name that is not left to the real DNS.
    pub fn own_address(&self, name: &str) -> Option<IpAddr> {
        let name = name.to_ascii_lowercase();
        let address = match self.connectivity {
            Connectivity::Host => (is_aws(&name) && !is_public_download(&name)).then_some(NOWHERE),
            _ if name == IMDS_NAME => Some(IMDS),
            _ => (is_aws(&name) || self.stubbed_hosts.contains(&name)).then_some(STAND_IN),
        };
        address.map(IpAddr::from)
    }
}

/// The answer to a query of RFC 1035, unless it is malformed. Only addresses are served: other types have no records.
pub fn answer(query: &[u8], look_up: impl Fn(&str) -> Vec<IpAddr>) -> Option<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER_LENGTH);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(str::from_utf8(query.get(at + 1..=at + length)?).ok()?);
        at += 1 + length;
    }
    // The final zero of the name, then the type and the class.
    let question = query.get(HEADER_LENGTH..at + 5)?;
    let kind = u16::from_be_bytes([query[at + 1], query[at + 2]]);
    let addresses = look_up(&labels.join("."));
    let of_kind = addresses.iter().filter_map(|address| match (address, kind) {
        (IpAddr::V4(address), TYPE_A) => Some(address.octets().to_vec()),
        (IpAddr::V6(address), TYPE_AAAA) => Some(address.octets().to_vec()),
        _ => None,
    });
    let records: Vec<_> = of_kind.take(MOST_ADDRESSES).collect();
    // The flags say: a response, with recursion desired and available.
    let flags = [0x81, 0x80 | if addresses.is_empty() { NO_SUCH_NAME } else { 0 }];
    let counts = [1, records.len() as u16, 0, 0].map(u16::to_be_bytes).concat();
    let mut answer = [&query[..2], &flags, &counts, question].concat();
    for octets in records {
        // A pointer to the question's name, the type, the class IN, 60 seconds to live, and the length.
        answer.extend([0xc00c, kind, 1, 0, 60, octets.len() as u16].map(u16::to_be_bytes).concat());
        answer.extend(octets);
    }
    Some(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";

    #[test]
    fn an_answer_has_the_addresses_of_the_type_that_was_asked_for() {
        let both = |name: &str| {
            assert_eq!(name, "a.test");
            vec![[192, 0, 2, 1].into(), [0; 16].into()]
        };
        let record = b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x01";
        assert_eq!(answer(QUERY, both).unwrap(), [b"id\x81\x80\0\x01\0\x01\0\0\0\0", &QUERY[12..], record].concat());
        assert_eq!(answer(QUERY, |_| Vec::new()).unwrap()[3] & 15, NO_SUCH_NAME);
        assert!((0..QUERY.len()).all(|length| answer(&QUERY[..length], both).is_none()));
    }

    #[test]
    fn no_spelling_of_a_name_of_aws_is_left_to_the_real_dns() {
        let address = |connectivity, name| {
            NameServer { connectivity, stubbed_hosts: vec!["files.test".to_owned()] }.own_address(name)
        };
        for name in ["sts.amazonaws.com", "B.S3.AmazonAWS.com.", "cloudformation.us-east-1.api.aws"] {
            assert_eq!(address(Connectivity::Uplink, name), Some(STAND_IN.into()));
            assert_eq!(address(Connectivity::Host, name), Some(NOWHERE.into()));
        }
        assert_eq!(address(Connectivity::Offline, "files.test"), Some(STAND_IN.into()));
        assert_eq!(address(Connectivity::Uplink, "notamazonaws.com"), None);
        assert_eq!(address(Connectivity::Host, "al2023-repos-us-east-1-de612dc2.s3.us-east-1.amazonaws.com"), None);
    }
}
