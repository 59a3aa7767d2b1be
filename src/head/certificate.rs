//! The head's own certificate, which tokens pin, and the admin's, which browsers trust.

use super::config::TlsFiles;
use crate::{
    sys::{places, state_dir},
    wire::tokens,
};
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use sha2::{Digest, Sha256};
use std::{path::Path, sync::Arc};
use tokio_rustls::TlsAcceptor;

#[derive(Debug)]
struct Certificates {
    own: Arc<CertifiedKey>,
    public: Option<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let public = self
            .public
            .as_ref()
            .filter(|_| hello.server_name() != Some(tokens::PINNED_NAME));
        Some(public.unwrap_or(&self.own).clone())
    }
}

/// The pins of the head's own certificate and of its key, and the TLS side of a listener. That certificate is made on
/// the first start.
pub fn load(dir: &Path, public: Option<&TlsFiles>) -> Result<(String, String, TlsAcceptor)> {
    let path = dir.join("identity.pem");
    if !path.exists() {
        let names = [places::hostname(), "localhost".into(), "127.0.0.1".into()]
            .into_iter()
            .filter(|name| name.is_ascii());
        let made = rcgen::generate_simple_self_signed(names.collect::<Vec<_>>())?;
        let pem = made.cert.pem() + &made.signing_key.serialize_pem();
        state_dir::replace_durably(&path, pem.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let own = read(&path, &path)?;
    let pin = tokens::pin_of(own.end_entity_cert()?);
    let key_pin = BASE64_STANDARD.encode(Sha256::digest(
        own.key.public_key().context("its key has no public half")?,
    ));
    let public = public
        .map(|files| read(&files.certificate, &files.key))
        .transpose()?;
    let builder = ServerConfig::builder_with_provider(tokens::cryptography())
        .with_safe_default_protocol_versions()?;
    let config = builder
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Certificates { own, public }));
    Ok((pin, key_pin, Arc::new(config).into()))
}

pub fn read(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| {
        format!(
            "cannot read a PEM certificate from {}",
            certificate.display()
        )
    })?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
    let pair = CertifiedKey::from_der(chain, secret, &tokens::cryptography());
    Ok(pair
        .with_context(|| {
            format!(
                "{} is not a certificate for the key in {}",
                certificate.display(),
                key.display()
            )
        })?
        .into())
}
