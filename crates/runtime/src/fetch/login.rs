//! Which credentials a request gets, and how far they follow a redirect.

use aws_credential_types::Credentials;
use percent_encoding::percent_decode_str;
use url::Url;

use super::Fetcher;
use crate::aws::Keys;
use crate::aws::s3::Object;
use crate::http::Result;
use crate::log;
use cfn_boot_template::model::{S3Signer, Scheme};

#[derive(Clone)]
pub enum Login {
    Anonymous,
    /// `USER:PASSWORD`.
    Basic(String),
    S3(Credentials),
}

/// Who chose a URL. A server's choice is trusted less than the template's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hop {
    First,
    Redirect,
    /// To http, after an earlier URL of the download was https.
    Downgrade,
}

impl Login {
    pub fn may_follow(&self, from: &Url, to: &Url) -> bool {
        match (self, Object::at(from), Object::at(to)) {
            // The new URL may have an authentication block of its own.
            (Self::Anonymous, ..) => false,
            (Self::Basic(_), ..) => is_same_server(from, to),
            // S3 redirects to another of its hosts while a bucket is new. A signed request carries the session token.
            (Self::S3(_), Some(old), Some(new)) => {
                old.bucket == new.bucket && !new.is_presigned() && (to.scheme() == "https" || from.scheme() == "http")
            }
            (Self::S3(_), ..) => false,
        }
    }
}

impl Fetcher {
    /// `named` is the block that the download's `authentication` key names.
    pub(super) async fn login(&self, url: &Url, named: Option<&Scheme>, hop: Hop) -> Result<Login> {
        let object = Object::at(url).filter(|_| hop != Hop::Downgrade);
        let schemes = || self.authentication.iter().map(|block| &block.scheme);
        let by_bucket = schemes().rfind(|scheme| match (scheme, &object) {
            (Scheme::S3 { buckets, .. }, Some(object)) => buckets.contains(&object.bucket),
            _ => false,
        });
        let by_host = || schemes().rfind(|scheme| any_covers(uris_of(scheme), url, hop));
        let is_withheld = |scheme: &&Scheme| needs_https(uris_of(scheme), url);
        let is_for_host = |scheme: &&Scheme| https_entries(uris_of(scheme)).any(|named| named.host() == url.host());
        let chosen = named.filter(|scheme| !is_withheld(scheme)).or(by_bucket).or_else(by_host);
        let meant = || named.or_else(|| schemes().find(is_for_host));
        if chosen.is_none() && hop == Hop::First && meant().iter().any(is_withheld) {
            log::warn(format!(
                "no password is sent to http://{}, because the uris of its authentication block use https://; download over https, or add \
                 the http:// address to uris",
                url.host_str().unwrap_or_default()
            ));
        }
        Ok(match chosen {
            Some(Scheme::Basic { username, password, .. }) => Login::Basic(format!("{username}:{password}")),
            Some(Scheme::S3 { signer, .. }) if object.is_some_and(|object| !object.is_presigned()) => {
                Login::S3(match signer {
                    S3Signer::Role(role) => self.aws.role_credentials(role).await?,
                    S3Signer::Keys { id, secret } => Keys { id: id.clone(), secret: secret.clone() }.credentials(),
                })
            }
            _ if url.username().is_empty() && url.password().is_none() => Login::Anonymous,
            _ => {
                let password = percent_decode_str(url.password().unwrap_or_default()).decode_utf8_lossy();
                log::hide(&password);
                Login::Basic(format!("{}:{password}", percent_decode_str(url.username()).decode_utf8_lossy()))
            }
        })
    }
}

/// The same scheme, host and port, or the usual step from http to https.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (from.host() == to.host() && is_upgrade)
}

fn uris_of(scheme: &Scheme) -> &[String] {
    if let Scheme::Basic { uris, .. } = scheme { uris } else { &[] }
}

fn https_entries(uris: &[String]) -> impl Iterator<Item = Url> {
    uris.iter().filter_map(|uri| Url::parse(uri).ok()).filter(|named| named.scheme() == "https")
}

/// Whether `url` is plain HTTP, and a block with these `uris` asks for HTTPS and makes no exception for it.
fn needs_https(uris: &[String], url: &Url) -> bool {
    url.scheme() == "http" && https_entries(uris).next().is_some() && !any_covers(uris, url, Hop::First)
}

/// Whether a block's `uris` cover `url`. If they ask for HTTPS, an entry for plain HTTP holds only below its path.
fn any_covers(uris: &[String], url: &Url, hop: Hop) -> bool {
    let is_exception = url.scheme() == "http" && https_entries(uris).next().is_some();
    let is_below = |uri: &str| {
        let named = Url::parse(&if uri.contains("://") { uri.to_owned() } else { format!("http://{uri}") });
        let rest = named.ok().and_then(|named| url.path().strip_prefix(named.path().trim_end_matches('/')));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    uris.iter().any(|uri| covers(uri, url, hop) && (!is_exception || is_below(uri)))
}

/// `uri` is a host, a host and port, or a whole URL. The template's own URL matches by host, as with AWS's tools,
/// but an https entry covers no plain HTTP.
fn covers(uri: &str, url: &Url, hop: Hop) -> bool {
    let scheme = if hop == Hop::Downgrade { "https" } else { url.scheme() };
    let with_scheme = if uri.contains("://") { uri.to_owned() } else { format!("{scheme}://{uri}") };
    Url::parse(&with_scheme).is_ok_and(|named| match hop {
        Hop::First => {
            named.host() == url.host()
                && (named.scheme() != "https" || url.scheme() == "https")
                && named.port().is_none_or(|port| Some(port) == url.port_or_known_default())
        }
        Hop::Redirect | Hop::Downgrade => is_same_server(&named, url),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn credentials_stay_with_their_server_or_bucket() {
        let basic = Login::Basic("a:b".to_owned());
        let signed = Login::S3(Credentials::new("id", "secret", None, None, "test"));
        for (login, from, to, follows) in [
            (&basic, "https://h/a", "https://h/b", true),
            (&basic, "http://h/a", "https://h/a", true),
            (&basic, "https://h/a", "http://h/a", false),
            (&basic, "https://h/a", "http://h:443/a", false),
            (&basic, "https://h/a", "https://h:8443/a", false),
            (&basic, "https://h:8443/a", "https://h/a", false),
            (&basic, "https://h/a", "https://other.h/a", false),
            (&signed, "https://b.s3.amazonaws.com/k", "https://b.s3-eu-west-1.amazonaws.com/k", true),
            (&signed, "https://b.s3.amazonaws.com/k", "http://b.s3.amazonaws.com/k", false),
            (&signed, "https://b.s3.amazonaws.com/k", "https://other.s3.amazonaws.com/k", false),
            (&signed, "https://b.s3.amazonaws.com/k", "https://b.example.com/k", false),
        ] {
            assert_eq!(login.may_follow(&url(from), &url(to)), follows, "{from} to {to}");
        }
    }

    #[test]
    fn an_exception_for_plain_http_holds_only_below_its_path() {
        let uris = ["https://h/a".to_owned(), "http://h/public/".to_owned()];
        for (target, is_covered) in [
            ("http://h/public/a", true),
            ("https://h/protected/a", true),
            ("http://h/protected/a", false),
            ("http://h/publicity", false),
            ("http://h/public/../protected/a", false),
        ] {
            assert_eq!(any_covers(&uris, &url(target), Hop::First), is_covered, "{target}");
            assert_eq!(needs_https(&uris, &url(target)), !is_covered, "{target}");
        }
        assert!(any_covers(&uris[1..], &url("http://h/protected/a"), Hop::First));
    }

    #[test]
    fn after_a_redirect_a_block_must_name_the_scheme_and_port_too() {
        for (uri, target, hop, is_covered) in [
            ("h", "http://h:8080/a", Hop::First, true),
            ("https://h/x", "http://h/a", Hop::First, false),
            ("HTTPS://h:8443", "http://h:8443/a", Hop::First, false),
            ("https://h/x", "https://h:8443/a", Hop::First, true),
            ("http://h/x", "https://h/a", Hop::First, true),
            ("h:81", "http://h/a", Hop::First, false),
            ("h", "https://h/a", Hop::Redirect, true),
            ("h", "http://h/a", Hop::Redirect, true),
            ("h", "https://h:8443/a", Hop::Redirect, false),
            ("h:8443", "https://h:8443/a", Hop::Redirect, true),
            ("https://h", "http://h/a", Hop::Redirect, false),
            ("h", "http://h/a", Hop::Downgrade, false),
            ("h:80", "http://h/a", Hop::Downgrade, false),
            ("http://h", "http://h/a", Hop::Downgrade, true),
        ] {
            assert_eq!(covers(uri, &url(target), hop), is_covered, "{uri} {target} {hop:?}");
        }
    }
}
