//! A head's address, and the connection to it over a Unix socket, TCP or TLS. With a pin, only the one certificate that
//! the pin names is trusted.

use crate::wire::tokens::{self, PINNED_NAME, pin_of};
use hyper::Uri;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use std::{fmt, io, path::PathBuf, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

#[derive(Clone)]
pub enum Endpoint {
    Unix(PathBuf),
    Tcp {
        host: String,
        port: u16,
        tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    },
}

impl Endpoint {
    /// Without a pin, a certificate must be one that the system trusts.
    pub fn parse(url: &str, pin: Option<&str>) -> Result<Endpoint, String> {
        if let Some(path) = url.strip_prefix("unix:") {
            return Ok(Endpoint::Unix(path.into()));
        }
        let wrong = || {
            format!(
                "{url:?} is not a head's address; write unix:PATH, http://HOST:PORT or https://HOST:PORT"
            )
        };
        let uri: Uri = url.parse().map_err(|_| wrong())?;
        let host = uri
            .host()
            .ok_or_else(wrong)?
            .trim_matches(['[', ']'])
            .to_string();
        let (default_port, tls) = match uri.scheme_str() {
            Some("http") => (80, None),
            Some("https") => {
                let name =
                    ServerName::try_from(pin.map_or(host.clone(), |_| PINNED_NAME.to_string()));
                (
                    443,
                    Some((
                        tls_config(pin).map_err(|error| error.to_string())?,
                        name.map_err(|_| wrong())?,
                    )),
                )
            }
            _ => return Err(wrong()),
        };
        Ok(Endpoint::Tcp {
            host,
            port: uri.port_u16().unwrap_or(default_port),
            tls,
        })
    }

    pub async fn dial(&self) -> io::Result<Stream> {
        let connect = async {
            let (host, port, tls) = match self {
                Endpoint::Unix(path) => {
                    return Ok(Box::new(UnixStream::connect(path).await?) as Stream);
                }
                Endpoint::Tcp { host, port, tls } => (host.as_str(), *port, tls),
            };
            let stream = TcpStream::connect((host, port)).await?;
            stream.set_nodelay(true)?;
            let Some((config, name)) = tls.clone() else {
                return Ok(Box::new(stream) as Stream);
            };
            let secured = tokio_rustls::TlsConnector::from(config)
                .connect(name, stream)
                .await;
            Ok(Box::new(secured.map_err(suggest_plain_http)?) as Stream)
        };
        tokio::time::timeout(DIAL_TIMEOUT, connect).await?
    }

    /// For the `Host` header.
    pub fn authority(&self) -> String {
        match self {
            Endpoint::Unix(_) => "labq".to_string(),
            Endpoint::Tcp { host, port, .. } if host.contains(':') => format!("[{host}]:{port}"),
            Endpoint::Tcp { host, port, .. } => format!("{host}:{port}"),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint::Unix(path) => write!(f, "unix:{}", path.display()),
            Endpoint::Tcp { tls, .. } => {
                write!(
                    f,
                    "http{}://{}",
                    if tls.is_some() { "s" } else { "" },
                    self.authority()
                )
            }
        }
    }
}

fn suggest_plain_http(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => {
            io::Error::other("it does not answer in TLS; try http://")
        }
        _ => error,
    }
}

fn tls_config(pin: Option<&str>) -> Result<Arc<ClientConfig>, rustls::Error> {
    let provider = tokens::cryptography();
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match pin {
        Some(pin) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned {
                pin: pin.into(),
                algorithms,
            })),
        None => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            builder.with_root_certificates(roots)
        }
    };
    Ok(Arc::new(builder.with_no_client_auth()))
}

/// Trusts exactly one certificate, and still checks that the server holds its key.
#[derive(Debug)]
struct Pinned {
    pin: String,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if pin_of(certificate) != self.pin {
            return Err(rustls::Error::General(
                "its certificate is not the one in the token, so it is another head".into(),
            ));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
