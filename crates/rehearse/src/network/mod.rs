//! The sandbox's network.
//!
//! The stand-in for AWS is in a second namespace, at the other end of a veth pair, so that the template's own servers
//! can have ports 53, 80 and 443. Only its sockets are there: its process stays on this machine's network.

mod guard;
mod netlink;
pub mod resolver;
pub mod tls;
mod uplink;

use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::Path;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use url::Url;

pub use guard::refuse_metadata_addresses;

use cfn_boot_runtime::{Failure, OrFail, Result};
use netlink::{LOOPBACK, Netlink, VETH};

pub const IMDS: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
const IMDS_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
/// As in a VPC.
const RESOLVER: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 253);
/// What AWS's host names resolve to.
const STAND_IN: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 252);
/// The same on this machine's network, where the stand-in cannot have ports 80 and 443.
const NOWHERE: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 254);
/// The sandbox's end of the veth pair.
const NEAR_END: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 249);
const NEAR_END_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x249);
const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

/// What the flags ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NetworkMode {
    /// A namespace, with a way out if this machine has a program for it.
    Own,
    Offline,
    Host,
}

/// What the sandbox has got.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Connectivity {
    Uplink,
    Host,
    Offline,
    /// It should have had a way out, and this is why it has none.
    NoUplink(String),
}

impl Connectivity {
    pub fn is_online(&self) -> bool {
        matches!(self, Self::Uplink | Self::Host)
    }
}

pub struct SandboxNetwork {
    /// `None` on this machine's network.
    pub namespace: Option<File>,
    pub connectivity: Connectivity,
    /// On the sandbox's loopback, for clients that are told where the stand-in is.
    pub endpoint: TcpListener,
    /// For clients that find it by a host name or by the metadata address, each with its scheme.
    pub web: Vec<(String, TcpListener)>,
    pub resolver: UdpSocket,
}

impl SandboxNetwork {
    /// `handle` is a free path, by which other programs can name the namespace. The stand-in listens on the ports of
    /// `stubbed` too.
    pub fn create(network: NetworkMode, handle: &Path, stubbed: &[Url]) -> Result<Self> {
        if network == NetworkMode::Host {
            return Self::on_host();
        }
        // Only the thread changes its namespace. A process without root could not come back from there.
        let made = std::thread::scope(|scope| scope.spawn(|| Self::in_new_namespaces(handle, stubbed)).join());
        let made = made.unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        let mut made = made.or_fail(|| "cannot create the sandbox's network (it needs the kernel module veth)")?;
        if network == NetworkMode::Own {
            made.connectivity = uplink::start(handle).map_or_else(Connectivity::NoUplink, |()| Connectivity::Uplink);
        }
        Ok(made)
    }

    fn on_host() -> Result<Self> {
        let address = Ipv4Addr::new(127, 53, fastrand::u8(..), fastrand::u8(1..255));
        let resolver = UdpSocket::bind((address, 53)).map_err(|error| {
            Failure::new(format!("--host-network needs a resolver on {address}:53 to keep signals from AWS: {error}"))
                .advise("use sudo, or leave the flag out")
        })?;
        let endpoint = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).or_fail(|| "cannot listen on loopback")?;
        Ok(Self { namespace: None, connectivity: Connectivity::Host, endpoint, web: Vec::new(), resolver })
    }

    fn in_new_namespaces(handle: &Path, stubbed: &[Url]) -> io::Result<Self> {
        let new_namespace = || {
            unshare(CloneFlags::CLONE_NEWNET)?;
            io::Result::Ok((File::open(OWN_NAMESPACE)?, Netlink::open()?))
        };
        let ((far_namespace, far), (namespace, near)) = (new_namespace()?, new_namespace()?);
        File::create(handle)?;
        mount(Some(OWN_NAMESPACE), handle, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
        near.add_veth("aws0", &far_namespace)?;
        for (side, link) in [(&near, LOOPBACK), (&near, VETH), (&far, VETH)] {
            side.bring_up(link)?;
        }
        for (side, address) in [(&near, NEAR_END), (&far, STAND_IN), (&far, RESOLVER), (&far, IMDS)] {
            side.add_address(VETH, address.into(), 29)?;
        }
        // The kernel may have no IPv6.
        _ = near.add_address(VETH, NEAR_END_V6.into(), 64).and_then(|()| far.add_address(VETH, IMDS_V6.into(), 64));
        // The way out would carry the rest of this range, which has the addresses that give credentials to containers.
        near.add_unreachable(Ipv4Addr::new(169, 254, 0, 0), 16)?;
        let endpoint = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;

        setns(&far_namespace, CloneFlags::CLONE_NEWNET)?;
        let mut ports = vec![(80, "http"), (443, "https")];
        ports.extend(stubbed.iter().filter_map(|url| Some((url.port()?, url.scheme()))));
        ports.sort_by_key(|(port, _)| *port);
        ports.dedup_by_key(|(port, _)| *port);
        let listen = |(port, scheme): (u16, &str)| {
            let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
            Ok((scheme.to_owned(), TcpListener::bind(&any.map(|address| SocketAddr::new(address, port))[..])?))
        };
        let web = ports.into_iter().map(listen).collect::<io::Result<_>>()?;
        let resolver = UdpSocket::bind((RESOLVER, 53))?;
        Ok(Self { namespace: Some(namespace), connectivity: Connectivity::Offline, endpoint, web, resolver })
    }
}

/// Call it in the sandbox. Whether a program has tried to reach an IPv4 address to which there is no route.
pub fn has_missed_a_route() -> bool {
    let counters = fs::read_to_string("/proc/net/snmp").unwrap_or_default();
    let mut rows = counters.lines().map(str::split_whitespace);
    let mut columns = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
    columns.any(|(name, count)| name == "OutNoRoutes" && count != "0")
}
