//! One TLS configuration for every transport.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::error::{Error, ErrorKind};

pub(crate) const ADVICE: &str = "Check that the broker is running, and that this port uses TLS. If \
                                 the error is about a certificate, check the CA and the host name \
                                 in the server's certificate, and whether the server asks for a \
                                 client certificate.";

/// The PEM files for TLS.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tls {
    /// The CAs to trust. Without this file, the system's CAs are trusted.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The name to expect in a node's certificate when it is reached through a port-forward.
    pub server_name: Option<String>,
}

impl Tls {
    pub(crate) fn server_name<'a>(&'a self, host: &'a str) -> &'a str {
        self.server_name.as_deref().unwrap_or(host)
    }

    pub(crate) fn client_config(&self) -> Result<ClientConfig, Error> {
        let trusted = match &self.ca_file {
            Some(path) => read_certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);

        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but needs only a C compiler to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| setup_failure(&error).caused_by(error))?
            .with_root_certificates(roots);

        let Some((certificate_file, key_file)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(|error| unusable_file(key_file, &error).caused_by(error))?;
        builder
            .with_client_auth_cert(read_certificates(certificate_file)?, key)
            .map_err(|error| unusable_file(key_file, &error).caused_by(error))
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unusable_file(path, &error).caused_by(error))?;
    if certificates.is_empty() {
        return Err(unusable_file(path, "it holds no certificate"));
    }
    Ok(certificates)
}

fn unusable_file(path: &Path, cause: impl Display) -> Error {
    Error::new(
        ErrorKind::Tls,
        format!("cannot use {}: {cause}", path.display()),
        "Check that the file can be read. Certificates and keys must be PEM files. A key must \
         belong to its certificate, and have no passphrase.",
    )
}

pub(crate) fn setup_failure(cause: impl Display) -> Error {
    let message = format!("cannot set up TLS: {cause}");
    Error::new(ErrorKind::Tls, message, ADVICE)
}

pub(crate) fn handshake_failure(address: &str, cause: impl Display) -> Error {
    let message = format!("TLS with {address} failed: {cause}");
    Error::new(ErrorKind::Tls, message, ADVICE)
}
