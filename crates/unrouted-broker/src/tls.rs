//! One TLS configuration for every transport.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::Error;

pub(crate) const ADVICE: &str = "Give your own CA with --tls-ca-cert-file, and --tls-cert-file with --tls-key-file if the server asks for a certificate.";

/// PEM files. Without a CA of its own, the system's are trusted.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The name to expect in a node's certificate when it is reached through a port-forward.
    pub server_name: Option<String>,
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        format!("cannot use {}: {cause}", path.display()),
        "Certificates and keys must be PEM files, the key without a passphrase.",
    )
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(path, error))?;
    if found.is_empty() {
        Err(unreadable(path, "it holds no certificate"))
    } else {
        Ok(found)
    }
}

impl Tls {
    pub(crate) fn server_name<'a>(&'a self, host: &'a str) -> &'a str {
        self.server_name.as_deref().unwrap_or(host)
    }

    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and builds with nothing but a C compiler"
    )]
    pub(crate) fn client_config(&self) -> Result<ClientConfig, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(|error| Error::new(error.to_string(), ADVICE))?
                .with_root_certificates(roots);
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, private)
            .map_err(|error| unreadable(key, error))
    }
}
