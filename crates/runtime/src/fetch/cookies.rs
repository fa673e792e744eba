//! The cookies of one chain of redirects. A link may hand its token to the redirect's target in one.

use reqwest::header::{HeaderMap, HeaderValue, SET_COOKIE};
use url::Url;

#[derive(Default)]
pub struct Cookies(Vec<Cookie>);

struct Cookie {
    name: String,
    value: String,
    domain: String,
    covers_subdomains: bool,
    path: String,
    is_secure: bool,
}

impl Cookies {
    /// Takes those that the answer from `url` sets.
    pub fn store(&mut self, url: &Url, headers: &HeaderMap) {
        for new in headers.get_all(SET_COOKIE).iter().filter_map(|line| Cookie::parse(line.to_str().ok()?, url)) {
            self.0.retain(|old| (&old.name, &old.domain, &old.path) != (&new.name, &new.domain, &new.path));
            self.0.push(new);
        }
    }

    pub fn header_for(&self, url: &Url) -> Option<HeaderValue> {
        let matching = self.0.iter().filter(|cookie| cookie.is_for(url));
        let pairs: Vec<_> = matching.map(|cookie| format!("{}={}", cookie.name, cookie.value)).collect();
        HeaderValue::try_from(pairs.join("; ")).ok().filter(|header| !header.is_empty())
    }
}

impl Cookie {
    /// `None` also if it names a domain that `url` is not in.
    fn parse(line: &str, url: &Url) -> Option<Self> {
        let mut fields = line.split(';');
        let (name, value) = fields.next()?.split_once('=')?;
        let mut cookie = Self {
            name: name.trim().to_owned(),
            value: value.trim().to_owned(),
            domain: url.host_str()?.to_owned(),
            covers_subdomains: false,
            path: url.path().rsplit_once('/')?.0.to_owned(),
            is_secure: false,
        };
        for (key, value) in fields.map(|field| field.split_once('=').unwrap_or((field, ""))) {
            match (key.trim().to_lowercase().as_str(), value.trim()) {
                ("secure", _) => cookie.is_secure = true,
                ("path", path) if path.starts_with('/') => path.trim_end_matches('/').clone_into(&mut cookie.path),
                ("domain", domain) if !domain.is_empty() => {
                    cookie.domain = domain.trim_start_matches('.').to_lowercase();
                    cookie.covers_subdomains = cookie.domain.contains('.');
                }
                _ => {}
            }
        }
        cookie.covers_host(url).then_some(cookie)
    }

    fn covers_host(&self, url: &Url) -> bool {
        let is_subdomain = url.domain().is_some_and(|host| host.ends_with(&format!(".{}", self.domain)));
        url.host_str() == Some(&self.domain) || (self.covers_subdomains && is_subdomain)
    }

    fn is_for(&self, url: &Url) -> bool {
        let is_below = url.path().strip_prefix(&self.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.covers_host(url) && is_below && (!self.is_secure || url.scheme() == "https")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_only_where_it_belongs() {
        for (line, target, is_sent) in [
            ("t=1", "https://a.example.com/d/file", true),
            ("t=1", "https://a.example.com/dd/file", false),
            ("t=1; Path=/; HttpOnly", "http://a.example.com/file", true),
            ("t=1; Path=/; Secure", "http://a.example.com/file", false),
            ("t=1", "https://b.a.example.com/d/file", false),
            ("t=1; Domain=.Example.com", "https://b.example.com/d/file", true),
            ("t=1; Domain=example.com", "https://badexample.com/d/file", false),
            ("t=1; Domain=example.org", "https://example.org/d/file", false),
            ("t=1; Domain=com", "https://other.com/d/file", false),
        ] {
            let (mut cookies, headers) =
                (Cookies::default(), HeaderMap::from_iter([(SET_COOKIE, line.parse().unwrap())]));
            cookies.store(&"https://a.example.com/d/link".parse().unwrap(), &headers);
            let expected = is_sent.then(|| HeaderValue::from_static("t=1"));
            assert_eq!(cookies.header_for(&target.parse().unwrap()), expected, "{line} to {target}");
        }
    }
}
