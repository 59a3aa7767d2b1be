//! People who submit over HTTP, each on a connection that stays open.

use anyhow::{Result, ensure};
use http_body_util::{BodyExt, Full};
use hyper::{Request, StatusCode, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use labq::{api::IDEMPOTENCY_KEY, wire::tokens};
use serde_json::json;

pub const ADDRESS: &str = "127.0.0.1:17470";
/// GPUs on each node, and nodes.
pub const SHAPES: [(u32, u32); 8] = [
    (1, 1),
    (1, 1),
    (2, 1),
    (4, 1),
    (8, 1),
    (8, 2),
    (0, 1),
    (1, 1),
];

pub struct User {
    authorization: String,
    connection: http1::SendRequest<Full<Bytes>>,
    next_shape: usize,
}

impl User {
    pub async fn connect(token: &str, first_shape: usize) -> Result<User> {
        let stream = tokio::net::TcpStream::connect(ADDRESS).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(User {
            authorization: format!("Bearer {token}"),
            connection,
            next_shape: first_shape,
        })
    }

    /// Each shape in turn, each time with a script of its own, and with a key as labq's own commands send it.
    pub async fn submit(&mut self) -> Result<()> {
        let resources = self.next_shape % SHAPES.len();
        let key = tokens::new_secret();
        let (gpus, nodes) = SHAPES[resources];
        let job = json!({"script": format!("echo {key}"), "gpus_per_node": gpus, "nodes": nodes, "cpus_per_task": 1 + resources, "time": 10 + resources * 30});
        let request = Request::post("/api/v1/jobs")
            .header(header::HOST, ADDRESS)
            .header(header::AUTHORIZATION, &self.authorization)
            .header(IDEMPOTENCY_KEY, key);
        self.connection.ready().await?;
        let response = self
            .connection
            .send_request(request.body(job.to_string().into())?)
            .await?;
        let status = response.status();
        let body = response.collect().await?.to_bytes();
        ensure!(
            status == StatusCode::CREATED,
            "a job was refused: {}",
            String::from_utf8_lossy(&body)
        );
        self.next_shape += 1;
        Ok(())
    }
}
