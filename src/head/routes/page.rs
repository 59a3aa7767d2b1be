//! The page's files, which hold nothing private.

use crate::model::{Code, Refusal};
use axum::{
    Router,
    http::{Uri, header},
    response::{IntoResponse, Response},
    routing::get,
};
use tower_http::compression::CompressionLayer;

/// Each is served `index.html`, whose script draws the view.
const VIEWS: [&str; 7] = [
    "/",
    "/jobs/{id}",
    "/submit",
    "/notebook",
    "/history",
    "/usage",
    "/account",
];

#[derive(rust_embed::Embed)]
#[folder = "static/"]
struct Files;

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let paths = VIEWS.into_iter().chain(["/static/{*path}"]);
    paths
        .fold(Router::new(), |router, path| router.route(path, get(file)))
        .layer(CompressionLayer::new())
}

async fn file(uri: Uri) -> Result<Response, Refusal> {
    let file = Files::get(uri.path().strip_prefix("/static/").unwrap_or("index.html"));
    let file = file.ok_or_else(|| Code::NotFound.because("the page has no such file"))?;
    Ok((
        [(header::CONTENT_TYPE, file.metadata.mimetype().to_string())],
        file.data,
    )
        .into_response())
}
