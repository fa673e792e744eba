//! CA certificates, tunnels through proxies, and redirects away from TLS.

use std::net::TcpListener;
use std::sync::Arc;

use cfn_boot_fake_aws::{Incoming, Outgoing, server};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, SanType, date_time_ymd};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::machine::{Machine, RUN, SUCCESS};
use crate::stand_in::service::Service;

/// Only ever a name that the proxy below is asked for.
const SSO_HOST: &str = "portal.sso.us-west-2.amazonaws.com";

/// `openssl req -x509` marks a certificate as a CA.
fn as_openssl_makes_it(common_name: &str, other_names: &[&str]) -> CertificateParams {
    let names: Vec<_> = other_names.iter().map(ToString::to_string).collect();
    let mut parameters = CertificateParams::new(names).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

/// The machine's stand-in behind TLS, with a certificate for localhost in `ca.pem`.
#[derive(Clone)]
struct Server {
    tls: TlsAcceptor,
    service: Arc<Service>,
}

impl Server {
    fn new(m: &Machine) -> Self {
        Self::presenting(m, &as_openssl_makes_it("a test", &["localhost", SSO_HOST]))
    }

    fn presenting(m: &Machine, parameters: &CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = parameters.self_signed(&key).unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[allow(deprecated, reason = "ring is the one provider that is built")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key)
            .unwrap();
        m.write("ca.pem", &certificate.pem());
        Self { tls: Arc::new(config).into(), service: Service::new(&m.path("aws")).unwrap() }
    }

    /// Returns the port.
    fn listen(&self, handle: impl AsyncFn(Self, TcpStream) + Send + Sync + 'static) -> u16 {
        let (server, listener) = (self.clone(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || server::accept(&listener, async |stream| handle(server.clone(), stream).await));
        port
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        if let Ok(stream) = self.tls.accept(stream).await {
            self.service.converse(stream, || false).await;
        }
    }

    /// A proxy that wants the login `me:secret`, and has a tunnel to localhost port 1 and `SSO_HOST` only.
    async fn proxy(self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        struct Tunnel;
        let answer = |request: Incoming| {
            let status = match request.method.as_str() {
                "CONNECT" | "GET" if request.header("proxy-authorization") != Some("Basic bWU6c2VjcmV0") => 407,
                "CONNECT" if ["localhost:1", &format!("{SSO_HOST}:443")].contains(&&*request.target) => {
                    return Err(Tunnel);
                }
                "CONNECT" => 403,
                _ => 400,
            };
            Ok(Outgoing::new(status, ""))
        };
        // This response must have no length, and the connection is then no longer HTTP.
        if let Some(Tunnel) = server::converse(&mut stream, answer).await
            && stream.write_all(b"HTTP/1.1 200 Proxy\r\n\r\n").await.and(stream.flush().await).is_ok()
        {
            self.serve(stream).await;
        }
    }

    async fn proxy_behind_tls(self, stream: TcpStream) {
        if let Ok(stream) = self.tls.accept(stream).await {
            self.proxy(stream).await;
        }
    }
}

#[test]
fn tls_trusts_the_bundle_as_it_is_when_it_is_needed() {
    let m = Machine::new();
    let url = format!("https://localhost:{}/a", Server::new(&m).listen(Server::serve));
    let stranger = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    m.write("aws/www/a", "x").write("bundle.pem", &stranger.cert.pem()).metadata(&format!(
        "AWS::CloudFormation::Init:
           configSets: {{default: [refused], fixed: [fix, fetch]}}
           refused: {{waitFor: {{a: {{url: '{url}', timeout: 1s}}}}}}
           fix: {{commands: {{a: {{command: cp ca.pem bundle.pem}}}}}}
           fetch: {{files: {{'@/a': {{source: '{url}'}}}}}}"
    ));
    m.sh(&format!("AWS_CA_BUNDLE=bundle.pem {RUN}")).exits(124).says("certificate");
    m.sh(&format!("cfn-boot doctor -s web -r Server --url {url}")).exits(1).says("put its CA certificate in");
    m.sh(&format!("AWS_CA_BUNDLE=bundle.pem {RUN} -c fixed")).exits(0);
    assert_eq!(m.read("a"), "x");
}

#[test]
fn a_servers_own_certificate_is_accepted_from_the_bundle_for_its_names_and_dates() {
    let dated = |from, until| {
        let mut parameters = as_openssl_makes_it("localhost", &["localhost"]);
        (parameters.not_before, parameters.not_after) = (date_time_ymd(from, 1, 1), date_time_ymd(until, 12, 31));
        parameters
    };
    let with_only = |name| {
        let mut parameters = as_openssl_makes_it("localhost", &[]);
        parameters.subject_alt_names.push(name);
        parameters
    };
    let fetch = |m: &Machine, server: &Server| {
        let url = format!("https://localhost:{}/a", server.listen(Server::serve));
        m.write("aws/www/a", "x").config(&format!("waitFor: {{a: {{url: '{url}', timeout: 2s}}}}"));
        m.sh("CA_OVERRIDE=ca.pem cfn-boot run init.yaml")
    };
    for (parameters, refusal) in [
        (dated(1999, 9999), None),
        (as_openssl_makes_it("localhost", &[]), None),
        (as_openssl_makes_it("localhost", &["other"]), Some("not valid for name")),
        (as_openssl_makes_it("other", &[]), Some("not valid for name")),
        (with_only(SanType::Rfc822Name("a@example.com".try_into().unwrap())), None),
        (with_only(SanType::IpAddress([127, 0, 0, 2].into())), Some("not valid for name")),
        (dated(2001, 2002), Some("Expired")),
        (dated(2200, 2201), Some("NotValidYet")),
    ] {
        let m = Machine::new();
        let ran = fetch(&m, &Server::presenting(&m, &parameters));
        ran.exits(if refusal.is_some() { 124 } else { 0 }).says(refusal.unwrap_or_default());
    }
    // The bundle has another certificate with the same names.
    let m = Machine::new();
    let (impostor, _trusted) = (Server::new(&m), Server::new(&m));
    fetch(&m, &impostor).exits(124).says("UnknownIssuer");
}

const SIGNAL: &str = "CA_OVERRIDE=ca.pem cfn-signal --stack web --resource Server --url https://localhost:1";

#[test]
fn a_proxy_written_with_https_may_be_plain_or_speak_tls() {
    let m = Machine::new();
    let server = Server::new(&m);
    for port in [server.listen(Server::proxy), server.listen(Server::proxy_behind_tls)] {
        m.sh(&format!("{SIGNAL} --https-proxy https://me:secret@localhost:{port}")).exits(0);
        m.sh(&format!("https_proxy=https://me:secret@localhost:{port} {SIGNAL}")).exits(0);
    }
    assert_eq!(m.signals(), [SUCCESS; 4]);
}

#[test]
fn a_proxys_refusal_is_named_and_its_password_is_not() {
    let m = Machine::new();
    let proxy = format!("localhost:{}", Server::new(&m).listen(Server::proxy));
    let refusal = format!("the proxy {proxy} refused the request: HTTP 407 Proxy Authentication Required");
    m.sh(&format!("{SIGNAL} --https-proxy {proxy}")).exits(1).says(&refusal).says("USER:PASSWORD").never_says("tries");
    m.sh(&format!("cfn-init -s web -r Server --http-proxy me:mistyped@{proxy}"))
        .exits(1)
        .says(&refusal)
        .never_says("mistyped");
    m.sh(&format!("cfn-boot doctor -s web -r Server --url https://localhost:2 --https-proxy me:secret@{proxy}"))
        .exits(1)
        .says(&format!("the proxy {proxy} did not open a tunnel to localhost"));
}

#[test]
fn a_password_does_not_follow_a_redirect_to_http_or_to_another_port() {
    let (m, other) = (Machine::new(), Machine::new());
    let secure = format!("localhost:{}", Server::new(&m).listen(Server::serve));
    other.write("aws/www/a", "x");
    let target = format!("to/localhost:{}/a", other.port);
    m.metadata(&format!(
        "AWS::CloudFormation::Authentication:
  host: {{type: basic, username: deploy, password: hunter2, uris: [localhost]}}
AWS::CloudFormation::Init:
  config:
    files:
      '@/1': {{source: 'https://{secure}/{target}'}}
      '@/2': {{source: 'https://{secure}/{target}', authentication: host}}
      '@/3': {{source: '@web/{target}'}}"
    ));
    m.sh(&format!("CA_OVERRIDE=ca.pem {RUN}")).exits(0);
    assert_eq!(m.requests("/to/"), [&*format!("GET /{target} deploy:hunter2"); 3]);
    assert_eq!(other.requests(""), ["GET /a anonymous"; 3]);
}

#[test]
fn a_signature_does_not_follow_a_redirect_to_http() {
    let m = Machine::new();
    let port = Server::new(&m).listen(Server::serve);
    m.write("aws/www/private/a", "x").metadata(&format!(
        "AWS::CloudFormation::Authentication: {{a: {{type: S3, accessKeyId: keys, secretKey: secret, buckets: private}}}}
AWS::CloudFormation::Init:
  config: {{files: {{'@/a': {{source: 'https://localhost:{port}/to/127.0.0.1:{}/private/a'}}}}}}",
        m.port
    ));
    m.sh(&format!("CA_OVERRIDE=ca.pem {RUN}")).exits(1).says("403");
    assert!(m.requests("keys").is_empty() && !m.requests("GET /private/a anonymous").is_empty());
}

#[test]
fn why_uses_an_sso_session_and_says_when_it_has_expired() {
    let m = Machine::new();
    let port = Server::new(&m).listen(Server::proxy);
    crate::why::failed_server(&m, "", "The image id does not exist");
    m.write(
        ".aws/config",
        "[default]\nregion = us-west-2\nsso_session = dev\nsso_account_id = 123456789012\nsso_role_name = Reader\n\
         [sso-session dev]\nsso_region = us-west-2\nsso_start_url = https://localhost/start\n",
    );
    let keys = r#""accessKeyId": "sso", "secretAccessKey": "sso-secret", "sessionToken": "sso-token""#;
    m.write(
        "aws/www/federation/credentials",
        &format!(r#"{{"roleCredentials": {{{keys}, "expiration": 4102444800000}}}}"#),
    );
    let why = |expiry: &str| {
        // The AWS CLI names the file after the SHA-1 of the session's name.
        let token = format!(r#"{{"accessToken": "token", "expiresAt": "{expiry}-01-01T00:00:00Z"}}"#);
        m.write(".aws/sso/cache/34c6fceca75e456f25e7e99531e2425c6c1de443.json", &token);
        m.sh(&format!("AWS_CA_BUNDLE=ca.pem https_proxy=http://me:secret@localhost:{port} cfn-boot why web"))
    };
    why("2100").exits(0).says("The image id does not exist");
    assert_eq!(m.requests("Describe"), ["POST DescribeStackEvents sso"]);
    why("2000").exits(1).says("aws sso login");
}
