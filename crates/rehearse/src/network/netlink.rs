//! The four requests of rtnetlink(7) that build the sandbox's network. `ip` would do, but not every machine has it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

/// The indexes of the interfaces. Both ends of the veth pair have the same one, each in its own namespace.
pub const LOOPBACK: u32 = 1;
pub const VETH: u32 = 100;
const VETH_INFO_PEER: u16 = 1;
const HEADER_LENGTH: usize = 16;

/// A connection to the network namespace in which it was opened.
pub struct Netlink(File);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
        Ok(Self(socket.into()))
    }

    /// The other end goes to the namespace `far`.
    pub fn add_veth(&self, name: &str, far: &File) -> io::Result<()> {
        let end = [link(VETH, 0), attribute(libc::IFLA_IFNAME, format!("{name}\0").as_bytes())].concat();
        let peer = [end.clone(), attribute(libc::IFLA_NET_NS_FD, &far.as_raw_fd().to_ne_bytes())].concat();
        let kind = attribute(libc::IFLA_INFO_KIND, b"veth");
        let details = [kind, attribute(libc::IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer))].concat();
        self.request(libc::RTM_NEWLINK, &[end, attribute(libc::IFLA_LINKINFO, &details)].concat())
    }

    pub fn bring_up(&self, index: u32) -> io::Result<()> {
        self.request(libc::RTM_SETLINK, &link(index, libc::IFF_UP as u32))
    }

    pub fn add_address(&self, index: u32, address: IpAddr, prefix: u8) -> io::Result<()> {
        let (family, octets) = match address {
            IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
            IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
        };
        // struct ifaddrmsg. Without the flag, an IPv6 address could not be used for a second.
        let head = [[family as u8, prefix, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_LINK], index.to_ne_bytes()].concat();
        self.request(libc::RTM_NEWADDR, &[head, attribute(libc::IFA_LOCAL, &octets)].concat())
    }

    pub fn add_unreachable(&self, network: Ipv4Addr, prefix: u8) -> io::Result<()> {
        // struct rtmsg
        let destination = [libc::AF_INET as u8, prefix, 0, 0];
        let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, libc::RT_SCOPE_UNIVERSE, libc::RTN_UNREACHABLE];
        let head = [destination, kind, [0; 4]].concat();
        self.request(libc::RTM_NEWROUTE, &[head, attribute(libc::RTA_DST, &network.octets())].concat())
    }

    fn request(&self, kind: u16, body: &[u8]) -> io::Result<()> {
        let length = (HEADER_LENGTH + body.len()) as u32;
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
        // struct nlmsghdr, with no sequence number and no port
        let header = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
        (&self.0).write_all(&[&header, body].concat())?;
        // After its header, the answer has a negative errno or zero. The kernel drops what is not read of it.
        let mut answer = [0; HEADER_LENGTH + 4];
        (&self.0).read_exact(&mut answer)?;
        let [.., a, b, c, d] = answer;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(-code)),
        }
    }
}

/// A struct ifinfomsg that sets `flags`, and leaves the others as they are.
fn link(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
