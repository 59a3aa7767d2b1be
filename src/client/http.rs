//! Sends HTTP requests to a head, and retries while the head is unreachable. A request that the head may have acted on
//! is sent again only if it is a GET or has an idempotency key.

use super::{Endpoint, Error, Login, Stream};
use crate::{
    api::{FROM_ATTEMPT, IDEMPOTENCY_KEY, Problem},
    model::{Code, Refusal},
    sys::places,
    wire::tokens,
};
use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response,
    body::{Body, Bytes, Incoming},
    header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, HeaderValue, UPGRADE},
};
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};
use std::{
    env,
    time::{Duration, Instant},
};

/// Long enough for a head to restart.
const BRIEF_RETRY_PERIOD: Duration = Duration::from_secs(5);
/// For a reply's first byte. Calls that wait on purpose stay below it.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// How long to keep trying while the head is away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// One try.
    None,
    /// Long enough for the head to restart.
    Brief,
    Endless,
}

#[derive(Clone)]
pub struct Client {
    /// The first that answers is used.
    endpoints: Vec<Endpoint>,
    authorization: Option<HeaderValue>,
    patience: Patience,
}

/// A request's body, whole or as a stream.
pub trait Payload:
    Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static
{
}

impl<B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static> Payload for B {}

/// A failed try, and whether the head may have acted on it.
struct Failure {
    error: Error,
    maybe_done: bool,
}

impl Client {
    pub fn new(urls: &[String], token: Option<&str>, pin: Option<&str>) -> Result<Client, Refusal> {
        let endpoints = urls
            .iter()
            .map(|url| Endpoint::parse(url, pin))
            .collect::<Result<_, _>>();
        let authorization = token
            .map(|token| HeaderValue::try_from(format!("Bearer {token}")))
            .transpose();
        Ok(Client {
            endpoints: endpoints.map_err(Refusal::invalid)?,
            authorization: authorization
                .map_err(|_| Refusal::invalid("the token has stray characters; paste it again"))?,
            patience: Patience::Brief,
        })
    }

    pub fn from_login(login: &Login) -> Result<Client, Refusal> {
        let pin = tokens::split(&login.token).1;
        Client::new(std::slice::from_ref(&login.url), Some(&login.token), pin)
    }

    /// Goes by `LABQ_URL` and `LABQ_TOKEN`, and otherwise by what `labq login` saved, or the default sockets.
    pub fn from_environment() -> Result<Client, Refusal> {
        let variable = |name| {
            env::var(name)
                .ok()
                .map(|value| value.trim().to_string())
                .filter(|value| !value.is_empty())
        };
        let token = variable("LABQ_TOKEN");
        if variable("LABQ_URL").is_none()
            && let Some(saved) = Login::saved()?
        {
            return Client::from_login(&Login {
                token: token.unwrap_or(saved.token),
                ..saved
            });
        }
        // One's own head comes first. Through a worker's socket, root would administer only that node.
        let urls = [
            places::default_state_dir().join(places::SOCKET_NAME),
            places::SYSTEM_SOCKET.into(),
        ]
        .map(|path| format!("unix:{}", path.display()))
        .to_vec();
        let urls = variable("LABQ_URL").map_or(urls, |url| vec![url]);
        Client::new(
            &urls,
            token.as_deref(),
            token.as_deref().and_then(|token| tokens::split(token).1),
        )
    }

    pub fn with_patience(&self, patience: Patience) -> Client {
        Client {
            patience,
            ..self.clone()
        }
    }

    /// Puts the address that answers first, so that later calls do not wait for the others.
    pub async fn settle_on_an_address(&mut self) -> Result<(), Error> {
        let (at, _) = self.dial().await?;
        self.endpoints.swap(0, at);
        Ok(())
    }

    async fn dial(&self) -> Result<(usize, Stream), Error> {
        let mut causes = Vec::new();
        for (at, endpoint) in self.endpoints.iter().enumerate() {
            match endpoint.dial().await {
                Ok(stream) => return Ok((at, stream)),
                Err(error) => causes.push(format!("{endpoint} ({error})")),
            }
        }
        Err(Error::Unreachable(format!(
            "cannot reach labq at {}",
            causes.join(" or ")
        )))
    }

    pub fn request(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
    ) -> Result<Request<Bytes>, Error> {
        let query = serde_urlencoded::to_string(query)
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        let mut request = Request::builder()
            .method(method)
            .uri(format!("/api/v1/{path}?{query}"));
        if let Some(attempt) = super::own_job::attempt() {
            request = request.header(FROM_ATTEMPT, attempt.to_string());
        }
        let request = request.body(Bytes::new());
        Ok(request
            .map_err(|error| Refusal::invalid(format!("cannot ask for {path:.200}: {error}")))?)
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, Error> {
        decode(&self.fetch(&self.request(method, path, query)?).await?)
    }

    /// With `idempotent`, the call carries a key that lets it be repeated safely.
    pub async fn send_json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
        idempotent: bool,
    ) -> Result<T, Error> {
        self.send_with_key(
            self.request(method, path, &())?,
            body,
            idempotent.then(tokens::new_secret).as_deref(),
        )
        .await
    }

    pub async fn send_with_key<T: DeserializeOwned>(
        &self,
        mut request: Request<Bytes>,
        body: &impl Serialize,
        key: Option<&str>,
    ) -> Result<T, Error> {
        *request.body_mut() = serde_json::to_vec(body)
            .map_err(|error| Refusal::invalid(error.to_string()))?
            .into();
        request
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = key.and_then(|key| HeaderValue::try_from(key).ok()) {
            request.headers_mut().insert(IDEMPOTENCY_KEY, key);
        }
        decode(&self.fetch(&request).await?)
    }

    pub async fn fetch(&self, request: &Request<Bytes>) -> Result<Bytes, Error> {
        self.retrying(request, async |response| {
            Ok(response.into_body().collect().await?.to_bytes())
        })
        .await
    }

    /// A reply whose body is still to come.
    pub async fn open(&self, request: &Request<Bytes>) -> Result<Response<Incoming>, Error> {
        self.retrying(request, async |response| Ok(response)).await
    }

    /// Makes an HTTP upgrade, and returns the raw connection.
    pub async fn upgrade(
        &self,
        mut request: Request<Bytes>,
        protocol: &'static str,
    ) -> Result<Stream, Error> {
        request
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("upgrade"));
        request
            .headers_mut()
            .insert(UPGRADE, HeaderValue::from_static(protocol));
        let upgraded = hyper::upgrade::on(self.open(&request).await?).await;
        Ok(Box::new(TokioIo::new(
            upgraded.map_err(|error| connection_lost(&error).error)?,
        )))
    }

    async fn retrying<T>(
        &self,
        request: &Request<Bytes>,
        finish: impl AsyncFn(Response<Incoming>) -> hyper::Result<T>,
    ) -> Result<T, Error> {
        let repeatable =
            request.method() == Method::GET || request.headers().contains_key(IDEMPOTENCY_KEY);
        let began = Instant::now();
        let mut pause = Duration::from_millis(20);
        loop {
            let Failure { error, maybe_done } = match self
                .try_once(request.clone().map(Full::new), REPLY_TIMEOUT)
                .await
            {
                Ok(response) => match finish(response).await {
                    Ok(value) => return Ok(value),
                    Err(error) => connection_lost(&error),
                },
                Err(failure) => failure,
            };
            let may_retry = self.patience == Patience::Endless
                || (self.patience == Patience::Brief && began.elapsed() < BRIEF_RETRY_PERIOD);
            if error.code() != Code::HeadUnreachable || !may_retry || (maybe_done && !repeatable) {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }

    /// One try with no timeout, for an upload or a call that makes the head measure a disk.
    pub async fn call_without_timeout<T: DeserializeOwned>(
        &self,
        request: Request<impl Payload>,
    ) -> Result<T, Error> {
        let response = self
            .try_once(request, Duration::MAX)
            .await
            .map_err(|failure| failure.error)?;
        decode(
            &response
                .into_body()
                .collect()
                .await
                .map_err(|error| connection_lost(&error).error)?
                .to_bytes(),
        )
    }

    async fn try_once(
        &self,
        mut request: Request<impl Payload>,
        timeout: Duration,
    ) -> Result<Response<Incoming>, Failure> {
        let (at, stream) = self.dial().await.map_err(|error| Failure {
            error,
            maybe_done: false,
        })?;
        let headers = request.headers_mut();
        if let Ok(host) = HeaderValue::try_from(self.endpoints[at].authority()) {
            headers.insert(HOST, host);
        }
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|e| connection_lost(&e))?;
        tokio::spawn(connection.with_upgrades());
        let response = tokio::time::timeout(timeout, sender.send_request(request)).await;
        let response = response
            .map_err(|error| connection_lost(&error))?
            .map_err(|error| match &self.endpoints[at] {
                plain @ Endpoint::Tcp { tls: None, .. } if error.is_parse() => {
                    let error = Error::Unreachable(format!(
                        "{plain} does not answer in plain HTTP; try https://"
                    ));
                    Failure {
                        error,
                        maybe_done: true,
                    }
                }
                _ => connection_lost(&error),
            })?;
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        let body = response
            .into_body()
            .collect()
            .await
            .map_err(|error| connection_lost(&error))?
            .to_bytes();
        let error = match serde_json::from_slice::<Problem>(&body) {
            Ok(Problem { code, detail, .. }) => Refusal { code, detail }.into(),
            Err(_) => Code::Other
                .because(format!(
                    "{} answered {status}; is it a labq head?",
                    self.endpoints[at]
                ))
                .into(),
        };
        Err(Failure {
            error,
            maybe_done: false,
        })
    }
}

fn connection_lost(error: &dyn std::error::Error) -> Failure {
    Failure {
        error: Error::Unreachable(format!(
            "the connection to the head broke before it answered ({error})"
        )),
        maybe_done: true,
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let unreadable = |error| {
        Code::Other.because(format!(
            "cannot read the head's answer ({error}); upgrade labq here"
        ))
    };
    Ok(serde_json::from_slice(body).map_err(unreadable)?)
}
