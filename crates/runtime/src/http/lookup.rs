//! From a host's name to its addresses.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::{Error, Result};
use crate::threads;

/// Takes the place of tokio's look-up, which panics if it cannot start a thread.
pub struct DnsResolver;

impl Resolve for DnsResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(look_up(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

pub async fn addresses_of(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    look_up(host, port).await.map_err(Error::permanent)
}

/// `localhost` is not looked up, since an image or a step may have left it out of /etc/hosts.
async fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if host.eq_ignore_ascii_case("localhost") {
        return Ok(loopback_addresses(port));
    }
    let ask = move |host: &str| (host, port).to_socket_addrs().map(Iterator::collect);
    let ((sender, answer), name) = (tokio::sync::oneshot::channel(), host.to_owned());
    match threads::spawn(move || _ = sender.send(ask(&name))) {
        Ok(()) => answer.await.map_err(io::Error::other)?,
        Err(_) => ask(host),
    }
}

/// IPv6 is left out where it is turned off, since its error would hide the one that matters.
fn loopback_addresses(port: u16) -> Vec<SocketAddr> {
    let mut addresses = vec![(Ipv4Addr::LOCALHOST, port).into()];
    if UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() {
        addresses.push((Ipv6Addr::LOCALHOST, port).into());
    }
    addresses
}
