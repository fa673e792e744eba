//! The `waitFor` section.

use std::time::Duration;

use super::commands::read_program;
use super::reader::ModelReader;
use super::{Action, EcrImage, ImageVersion, Location, Probe, WaitFor, keys};
use crate::{Entry, Node, Refusal};

pub const PROBES: [&str; 6] = ["url", "tcp", "file", "command", "unit", "image"];
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);

pub fn read(reader: &mut ModelReader, entry: &Entry) -> Option<Action> {
    let node = &entry.node;
    reader.attributes(node, keys::CHECK)?;
    let timeout =
        reader.safeguard(|reader| reader.optional(node, "timeout", ModelReader::duration)).unwrap_or(DEFAULT_TIMEOUT);
    let contains = reader.safeguard(|reader| reader.optional(node, "contains", ModelReader::text));
    let given: Vec<_> = PROBES.into_iter().filter(|key| node.filled(key).is_some()).collect();
    let [kind] = given[..] else {
        let wanted = if given.is_empty() { &PROBES[..] } else { &[] };
        return reader.lacking(node, wanted, format!("a waitFor check takes exactly one of {}", PROBES.join(", ")));
    };
    if contains.is_some() && kind != "url" {
        reader.ignored(Refusal::Always, node.position, "contains is ignored; it goes with url only");
    }
    let probe = reader.optional(node, kind, |reader, value| read_probe(reader, kind, value, contains))?;
    Some(Action::WaitFor(WaitFor { probe, timeout }))
}

fn read_probe(reader: &mut ModelReader, kind: &str, node: &Node, contains: Option<String>) -> Option<Probe> {
    if kind == "command" {
        return read_program(reader, node).map(Probe::Command);
    }
    let text = reader.text(node)?;
    let probe = match kind {
        "url" => match Location::parse(&text) {
            Ok(Location::Web(url)) => Ok(Probe::Url { url, contains }),
            _ => Err("expected an http:// or https:// URL"),
        },
        "tcp" => tcp(&text).ok_or("expected HOST:PORT, or a port on this machine"),
        "file" => text.starts_with('/').then(|| Probe::File(text.into())).ok_or("expected an absolute path"),
        "unit" => (!text.starts_with('-')).then_some(Probe::Unit(text)).ok_or("expected the name of a systemd unit"),
        _ => image(&text)
            .map(Probe::Image)
            .ok_or("expected [ACCOUNT.dkr.ecr.REGION.amazonaws.com/]REPOSITORY:TAG, or @sha256:DIGEST"),
    };
    probe.map_or_else(|why| reader.invalid(node, why), Some)
}

fn tcp(text: &str) -> Option<Probe> {
    let (host, port) = text.trim().rsplit_once(':').unwrap_or(("", text.trim()));
    let host = if host.is_empty() { "localhost" } else { host.trim_matches(['[', ']']) };
    let port = port.parse().ok().filter(|port| *port > 0 && !host.contains('/'))?;
    Some(Probe::Tcp { host: host.to_owned(), port })
}

fn image(text: &str) -> Option<EcrImage> {
    let (account, region, name) = match text.split_once('/').filter(|(host, _)| host.contains(['.', ':'])) {
        None => (None, None, text),
        Some((host, name)) => match host.split('.').collect::<Vec<_>>()[..] {
            [account, "dkr", "ecr" | "ecr-fips", region, ..] | [account, "dkr-ecr" | "dkr-ecr-fips", region, ..] => {
                (Some(account.to_owned()), Some(region.to_owned()), name)
            }
            _ => return None,
        },
    };
    let (tagged, digest) = name.split_once('@').map_or((name, None), |(tagged, digest)| (tagged, Some(digest)));
    let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
    let version =
        digest.map_or_else(|| ImageVersion::Tag(tag.to_owned()), |digest| ImageVersion::Digest(digest.to_owned()));
    let is_whole = !repository.is_empty() && !tag.is_empty() && !text.contains(char::is_whitespace);
    is_whole.then(|| EcrImage { account, region, repository: repository.to_owned(), version })
}
