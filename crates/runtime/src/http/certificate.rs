//! Checks a server's certificate that is itself in a trusted bundle. rustls refuses one that is marked as a CA, or has
//! its name only as the common name. `openssl req -x509` does both by default, and curl and Python accept that.

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};

const VERSION_TAG: u8 = 0xa0;
const UTC_TIME_TAG: u8 = 0x17;
/// The object identifier 2.5.4.3.
const COMMON_NAME: [u8; 3] = [0x55, 4, 3];
/// The object identifier 2.5.29.17.
const SUBJECT_ALT_NAME: [u8; 3] = [0x55, 0x1d, 0x11];
const EXTENSIONS_TAG: u8 = 0xa3;
/// A DNS name and an IP address, in a subjectAltName.
const HOST_TAGS: [u8; 2] = [0x82, 0x87];

/// The fields that rustls does not give access to.
struct CertificateFields<'a> {
    issuer: &'a [u8],
    /// In seconds since 1970.
    not_before: i64,
    not_after: i64,
    subject: &'a [u8],
    extensions: &'a [u8],
}

/// The handshake proves that the server has the certificate's key.
pub fn check_name_and_dates(certificate: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let fields = CertificateFields::read(certificate).ok_or(CertificateError::BadEncoding)?;
    match now.as_secs().cast_signed() {
        now if now < fields.not_before => return Err(CertificateError::NotValidYet.into()),
        now if now > fields.not_after => return Err(CertificateError::Expired.into()),
        _ => {}
    }
    // The common name counts only where no subjectAltName names a host.
    let is_common_name = || !fields.names_a_host() && fields.common_name().is_some_and(|pattern| covers(pattern, name));
    match verify_server_name(&ParsedCertificate::try_from(certificate)?, name) {
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) if is_common_name() => Ok(()),
        result => result,
    }
}

pub fn is_self_issued(certificate: &CertificateDer) -> bool {
    CertificateFields::read(certificate).is_some_and(|fields| fields.issuer == fields.subject)
}

/// A `*` stands for the first label, before at least two more.
fn covers(pattern: &str, name: &ServerName) -> bool {
    let text = name.to_str();
    match (pattern.strip_prefix("*."), name) {
        (Some(parent), ServerName::DnsName(_)) => {
            parent.contains('.') && text.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent))
        }
        _ => pattern.eq_ignore_ascii_case(&text),
    }
}

impl<'a> CertificateFields<'a> {
    /// The layout is that of RFC 5280, section 4.1.
    fn read(der: &'a [u8]) -> Option<Self> {
        let (_, signed) = elements(elements(der).next()?.1).next()?;
        // The serial number and the signature's algorithm come first.
        let mut fields = elements(signed).skip_while(|(tag, _)| *tag == VERSION_TAG).skip(2);
        let (issuer, validity, subject) = (fields.next()?.1, fields.next()?.1, fields.next()?.1);
        let mut times = elements(validity).map(seconds);
        let extensions = fields.find(|(tag, _)| *tag == EXTENSIONS_TAG);
        let extensions = extensions.map_or(Some(&[][..]), |(_, list)| Some(elements(list).next()?.1))?;
        Some(Self { issuer, not_before: times.next()??, not_after: times.next()??, subject, extensions })
    }

    /// Whether its subjectAltName has a DNS name or an IP address.
    fn names_a_host(&self) -> bool {
        let lists = elements(self.extensions).filter_map(|(_, extension)| {
            let mut parts = elements(extension);
            parts.next().filter(|(_, kind)| *kind == SUBJECT_ALT_NAME)?;
            elements(parts.last()?.1).next()
        });
        lists.flat_map(|(_, names)| elements(names)).any(|(tag, _)| HOST_TAGS.contains(&tag))
    }

    /// The last one, which is the most specific.
    fn common_name(&self) -> Option<&'a str> {
        let attributes = elements(self.subject).flat_map(|(_, set)| elements(set));
        let names = attributes.filter_map(|(_, attribute)| {
            let mut pair = elements(attribute);
            pair.next().filter(|(_, kind)| *kind == COMMON_NAME).and_then(|_| pair.next())
        });
        str::from_utf8(names.last()?.1).ok()
    }
}

/// The tag and content of each DER element in a row, up to the first that is damaged.
fn elements(mut der: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, first], rest) = der.split_first_chunk()?;
        let (length, rest) = match first {
            ..=0x7f => (usize::from(first), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first - 0x80))?;
                (digits.iter().fold(0, |length, digit| length * 256 + usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        der = rest;
        Some((tag, content))
    })
}

fn seconds((tag, time): (u8, &[u8])) -> Option<i64> {
    let time = str::from_utf8(time).ok()?;
    let century = match tag {
        UTC_TIME_TAG if time < "50" => "20",
        UTC_TIME_TAG => "19",
        _ => "",
    };
    // Not a `Timestamp`, which ends a day before 9999-12-31, the usual date for "never".
    let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{time}")).ok()?;
    Some(time.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0)).as_secs())
}
