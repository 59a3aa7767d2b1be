//! Every route, and the headers that every answer gets. A public route and its entry in the OpenAPI document are
//! registered together.

use super::{
    carry, cluster, control, download, forward, jobs, link, logs, lookup, metrics, nodes,
    notifications, page, plain_text, queue, scheduling, session, snapshots, steps, storage, submit,
    task_table, tokens, usage,
};
use crate::{api::Problem, head::Head, model::Code};
use axum::{
    Json, Router,
    http::{HeaderValue, Method, Uri, header},
    response::Response,
    routing::{get, post},
};
use std::sync::Arc;
use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(OpenApi)]
#[openapi(info(title = "labq"), components(schemas(Problem)), security(("token" = [])))]
struct Document;

pub fn router(head: Arc<Head>) -> Router {
    let (public, document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(submit::submit, jobs::list_jobs))
        .routes(routes!(submit::resubmit))
        .routes(routes!(task_table::task_table))
        .routes(routes!(jobs::list_tasks))
        .routes(routes!(lookup::lookup))
        .routes(routes!(queue::queue))
        .routes(routes!(jobs::show, control::cancel, control::update))
        .routes(routes!(jobs::events))
        .routes(routes!(jobs::script))
        .routes(routes!(jobs::environment))
        .routes(routes!(logs::log))
        .routes(routes!(snapshots::results))
        .routes(routes!(snapshots::upload_snapshot))
        .routes(routes!(snapshots::show_snapshot))
        .routes(routes!(storage::storage_use))
        .routes(routes!(storage::refresh_storage))
        .routes(routes!(storage::purge))
        .routes(routes!(control::hold))
        .routes(routes!(control::release))
        .routes(routes!(control::requeue))
        .routes(routes!(control::signal))
        .routes(routes!(usage::usage))
        .routes(routes!(usage::report))
        .routes(routes!(usage::days))
        .routes(routes!(scheduling::why))
        .routes(routes!(scheduling::standings))
        .routes(routes!(scheduling::outline))
        .routes(routes!(scheduling::shares))
        .routes(routes!(scheduling::reservations))
        .routes(routes!(scheduling::reserve, scheduling::unreserve))
        .routes(routes!(scheduling::set_rule, scheduling::end_rule))
        .routes(routes!(scheduling::reload))
        .routes(routes!(steps::allocation))
        .routes(routes!(steps::attend))
        .routes(routes!(steps::finish))
        .routes(routes!(steps::start))
        .routes(routes!(steps::show_step, steps::cancel_step))
        .routes(routes!(steps::signal_step))
        .routes(routes!(steps::step_stream))
        .routes(routes!(forward::new_link))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::list_gpus))
        .routes(routes!(nodes::show_node, nodes::remove_node))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::down))
        .routes(routes!(nodes::resume))
        .routes(routes!(
            notifications::channels,
            notifications::discard_messages
        ))
        .routes(routes!(notifications::try_channels))
        .routes(routes!(notifications::retry_messages))
        .routes(routes!(metrics::metrics))
        .routes(routes!(tokens::new_token, tokens::list_tokens))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(
            session::show_session,
            session::log_in,
            session::log_out
        ))
        .routes(routes!(cluster::cluster))
        .routes(routes!(cluster::changes))
        .split_for_parts();
    let document = Arc::new(complete(document));
    public
        .route("/api/v1/openapi.json", get(async move || Json(document)))
        .route("/api/v1/link", get(link::connect))
        .route("/api/v1/link/join", post(link::join))
        .route("/api/v1/link/relay", get(link::relay))
        .route("/api/v1/link/stream", get(link::stream))
        .route("/download/{name}", get(download::executable))
        .route("/login", get(session::follow_link))
        .merge(page::router())
        .route("/api/v1/link/snapshot", get(snapshots::fetch))
        .route("/api/v1/link/carry-plan", get(carry::plan))
        .route("/api/v1/link/results", get(carry::results))
        .route("/api/v1/link/expired", post(snapshots::expired))
        .fallback(async |uri: Uri| {
            Code::NotFound.because(format!(
                "there is nothing at {:.200}; /api/v1/openapi.json lists the routes",
                uri.path()
            ))
        })
        .method_not_allowed_fallback(async |method: Method| {
            Code::MethodNotAllowed.because(format!(
                "this route takes no {method}; /api/v1/openapi.json lists the routes"
            ))
        })
        .layer(axum::middleware::from_fn(plain_text::problems))
        .layer(axum::middleware::map_response(guard))
        .with_state(head)
}

/// Adds what every operation has in common: how to log in, and the form of its errors.
fn complete(mut document: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", bearer);
    let problem = ResponseBuilder::new()
        .description("An error; its `detail` says what to change")
        .content(
            "application/problem+json",
            Content::new(Some(Ref::from_schema_name("Problem"))),
        )
        .build();
    for item in document.paths.paths.values_mut() {
        for operation in [
            &mut item.get,
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".to_string(), problem.clone().into());
        }
    }
    document
}

/// Logs and names are users' text: a browser must never take them for a page or a script.
async fn guard(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.insert(
        header::CONTENT_SECURITY_POLICY,
        HeaderValue::from_static(CONTENT_POLICY),
    );
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
