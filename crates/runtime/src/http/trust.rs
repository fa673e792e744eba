//! Which certificates are trusted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, NamedGroup, RootCertStore, SignatureScheme};

use super::certificate::{check_name_and_dates, is_self_issued};
use crate::{log, threads};

pub const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// AWS's tools read this file, and the variables after the first.
const OVERRIDE_BUNDLE: &str = "/etc/cfn/ca-override.pem";
pub const BUNDLE_VARIABLES: [&str; 5] =
    ["AWS_CA_BUNDLE", "CA_OVERRIDE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// One for all clients, so that after `preload` none of them reads from a disk that may hang by then.
static LOADED: Mutex<Option<Arc<Verifier>>> = Mutex::new(None);

pub fn config() -> Result<ClientConfig, rustls::Error> {
    let provider = provider();
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(SystemRoots(provider))).with_no_client_auth())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc is a far larger C build")]
pub fn provider() -> Arc<CryptoProvider> {
    let mut provider = ring::default_provider();
    // The first group is the one that a handshake offers, and P-384 would cost each side some milliseconds.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider.into()
}

/// Reads the bundles ahead of the first connection.
pub fn preload() {
    _ = verifier();
}

/// What the bundles hold.
struct Trusted {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    /// A server may present one of these as its own.
    certificates: Vec<CertificateDer<'static>>,
    /// The last chain that passed, with the name and the second. Connections that open together bring the same one.
    passed: Mutex<Option<(Vec<CertificateDer<'static>>, ServerName<'static>, UnixTime)>>,
}

fn verifier() -> Result<Arc<Verifier>, rustls::Error> {
    let mut loaded = threads::lock(&LOADED);
    if let Some(verifier) = &*loaded {
        return Ok(verifier.clone());
    }
    let Trusted { roots, certificates } = trusted(Path::new("/"), |variable| std::env::var_os(variable));
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    let chains = chains.map_err(|error| rustls::Error::General(error.to_string()))?;
    Ok(loaded.insert(Arc::new(Verifier { chains, certificates, passed: Mutex::default() })).clone())
}

/// `root` is the root of the file system.
fn trusted(root: &Path, environment: impl Fn(&str) -> Option<OsString>) -> Trusted {
    let under_root = |path: &str| root.join(path.trim_start_matches('/'));
    let mut trusted = Trusted { roots: RootCertStore::empty(), certificates: Vec::new() };
    if !SYSTEM_BUNDLES.iter().any(|bundle| trusted.add(&under_root(bundle))) {
        trusted.roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    let file = under_root(OVERRIDE_BUNDLE);
    if file.exists() && !trusted.add(&file) {
        log::warn(format!("{OVERRIDE_BUNDLE} has no readable PEM certificate"));
    }
    for variable in BUNDLE_VARIABLES {
        if let Some(bundle) = environment(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
            && !trusted.add(&bundle)
        {
            log::warn(format!("{variable} names {}, which has no readable PEM certificate", bundle.display()));
        }
    }
    trusted
}

impl Trusted {
    /// Whether the file has any certificate.
    fn add(&mut self, bundle: &Path) -> bool {
        let pem = std::fs::read(bundle).unwrap_or_default();
        let before = self.certificates.len();
        self.certificates.extend(CertificateDer::pem_slice_iter(&pem).flatten());
        let added = self.certificates[before..].iter().map(|certificate| CertificateDer::from(certificate.as_ref()));
        self.roots.add_parsable_certificates(added).0 > 0
    }
}

/// rustls's own verifier, loaded when it is first needed, and again after a refusal: an earlier step
/// may have installed the CA certificate.
#[derive(Debug)]
struct SystemRoots(Arc<CryptoProvider>);

impl ServerCertVerifier for SystemRoots {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let chain = [certificate].into_iter().chain(intermediates).map(|each| each.clone().into_owned()).collect();
        let question = Some((chain, name.to_owned(), now));
        let verify = || {
            let verifier = verifier()?;
            if *threads::lock(&verifier.passed) == question {
                return Ok(ServerCertVerified::assertion());
            }
            let verified = match verifier.chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                Err(_) if verifier.certificates.iter().any(|trusted| trusted.as_ref() == certificate.as_ref()) => {
                    check_name_and_dates(certificate, name, now).map(|()| ServerCertVerified::assertion())
                }
                // rustls would complain that it is marked as a CA, which is not what has to be fixed.
                Err(_) if is_self_issued(certificate) => Err(CertificateError::UnknownIssuer.into()),
                result => result,
            };
            verified.inspect(|_| threads::lock(&verifier.passed).clone_from(&question))
        };
        verify().or_else(|_| {
            *threads::lock(&LOADED) = None;
            verify()
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_offers_the_cheapest_group_and_accepts_the_others() {
        let groups: Vec<_> = provider().kx_groups.iter().map(|group| group.name()).collect();
        assert_eq!(groups[0], NamedGroup::X25519);
        assert!(groups.contains(&NamedGroup::secp256r1) && groups.contains(&NamedGroup::secp384r1));
    }

    #[test]
    fn the_overrides_of_aws_tools_add_to_fedoras_bundle() {
        let root = tempfile::tempdir().unwrap();
        let environment = |name: &str| (name == "CA_OVERRIDE").then(|| root.path().join("named.pem").into());
        let count = || trusted(root.path(), environment).roots.len();
        assert_eq!(count(), webpki_roots::TLS_SERVER_ROOTS.len());
        let files = ["etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/cfn/ca-override.pem", "named.pem"];
        for (before, path) in files.map(|file| root.path().join(file)).iter().enumerate() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert.pem()).unwrap();
            assert_eq!(count(), before + 1, "{path:?}");
        }
    }
}
