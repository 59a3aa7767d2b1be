//! Makes links to the web servers in a job. `head/forward/` serves them.

use super::{
    extract::{Path, Query, Shared},
    steps,
};
use crate::{
    api::{ForwardLink, ForwardQuery},
    head::{
        Head,
        auth::Caller,
        commands::{CreateToken, SINGLE_USE_SECONDS, link_code_secret},
        forward, launch,
        listen::Peer,
    },
    model::{
        Code, ForwardTarget, Job, NOTEBOOK_PATH_VARIABLE, Refusal, Selector, Token, TokenKind,
    },
    sys,
    wire::tokens,
};
use axum::{
    Extension, Json,
    http::{HeaderMap, StatusCode, header, uri::Authority},
};

/// Makes a link to a web server in a running job, for its owner alone.
///
/// Without a `port` it leads to the job's notebook, and the answer is 503 while that is starting.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/forward", params(("id" = String, Path), ForwardQuery),
    responses((status = 201, description = "The link, shown only this once", body = ForwardLink)))]
pub async fn new_link(
    head: Shared,
    caller: Caller,
    Extension(peer): Extension<Peer>,
    Path(id): Path<Selector>,
    Query(query): Query<ForwardQuery>,
    headers: HeaderMap,
) -> Result<(StatusCode, Json<ForwardLink>), Refusal> {
    let (job, target) = find_target(&head, &caller, &id, query).await?;
    let mut notices = Vec::new();
    let is_listening = forward::connect(&head, &job.user, target).await?.is_some();
    let path = match target.port {
        Some(port) => {
            if !is_listening {
                notices.push(format!("no process of job {id} listens on port {port} yet"));
            }
            forward::new_path()
        }
        None if is_listening => notebook_path(&head, job).await?,
        None => {
            return Err(Code::Unavailable.because(format!("JupyterLab is starting in job {id}")));
        }
    };

    let listener = match peer {
        Peer::Network { listener, .. } => listener,
        _ => head.best_listener()?,
    };
    let address = &head.listening[listener];
    let port = forward::port_of(&head, &caller.actor.user, listener).await?;
    if address.is_loopback() {
        notices.push(format!(
            "the head listens only on its own box; from elsewhere, first run `ssh -L {port}:{}:{port} HEAD`",
            address.best_host()
        ));
    }
    // The caller may know the head by another name than it has for itself.
    let called_as = headers
        .get(header::HOST)
        .filter(|_| matches!(peer, Peer::Network { .. }))
        .and_then(|value| Authority::try_from(value.as_bytes()).ok());
    let host = called_as.map_or_else(
        || address.best_host(),
        |authority| authority.host().to_string(),
    );

    let code = tokens::new_secret();
    let now = sys::now();
    let token = Token {
        name: None,
        id: 0,
        kind: TokenKind::Forward,
        subject: caller.actor.user,
        admin: false,
        created_at: now,
        expires_at: Some(now.plus_seconds(SINGLE_USE_SECONDS)),
        made_with: caller.token,
        target: Some(target),
    };
    let secret = link_code_secret(&path, &code);
    head.event_loop.send(CreateToken { token, secret }).await?;
    let url = format!(
        "{}://{host}:{port}{path}/?{}={code}",
        address.scheme(),
        forward::CODE_PARAMETER
    );
    Ok((StatusCode::CREATED, Json(ForwardLink { url, notices })))
}

async fn find_target(
    head: &Head,
    caller: &Caller,
    id: &Selector,
    ForwardQuery { port, node }: ForwardQuery,
) -> Result<(Job, ForwardTarget), Refusal> {
    let task = steps::task(head, caller, id).await?.id;
    let cluster = head.event_loop.cluster().await?;
    let (job, running, attempt) = cluster.running_task(&caller.actor, task)?;
    // Another person's page would run in the admin's browser beside the admin's own notebooks.
    if job.user != caller.actor.user {
        let owner = &job.user;
        return Err(Code::Forbidden.because(format!(
            "job {id} belongs to {owner}; only they may open its servers"
        )));
    }
    if port.is_none() && !running.request.notebook {
        return Err(Refusal::invalid(format!(
            "job {id} is not a notebook; name the port that its server listens on"
        )));
    }
    let mut nodes = attempt.allocation.iter().map(|share| &share.node);
    let position = nodes.position(|name| node.as_ref().is_none_or(|node| node == name));
    let position = position
        .filter(|&position| port.is_some() || position == 0)
        .ok_or_else(|| {
            Refusal::invalid(format!(
                "node: job {id} has no such server there; it runs on {}",
                attempt.node_list()
            ))
        })?;
    let port = port.map(u16::from);
    Ok((
        job.clone(),
        ForwardTarget {
            task,
            position,
            port,
        },
    ))
}

async fn notebook_path(head: &Head, job: Job) -> Result<String, Refusal> {
    let read = head
        .readers
        .read(move |store| Ok(launch::stored_environment(store, &job)?));
    let lost = || Code::Conflict.because("the notebook's variables have expired; start a new one");
    read.await?.remove(NOTEBOOK_PATH_VARIABLE).ok_or_else(lost)
}
