//! What takes hours to show, on a virtual clock.

use super::{Notifier, Senders};
use crate::{
    cluster::Cluster,
    head::Config,
    model::{
        Change, Event, EventKind, IdleGpus, IndexSet, Job, Request, State, StateCounts,
        StoredState, Task, Time,
    },
    store::Store,
};
use std::{path::Path, sync::Arc};
use tokio::sync::watch;

const CONFIG: &str =
    "mail = { smtp = 'localhost', domain = 'lab.test' }\nwebhooks.ops.url = 'http://localhost/'";

/// Ada's job leaves a GPU idle at each of these minutes. Returns who is mailed, and how often the webhook is called.
fn told_of_idling(request: Request, minutes: &[u64]) -> (Vec<String>, usize) {
    let config = Config::parse(CONFIG).unwrap();
    let store = Store::open(Path::new(":memory:")).unwrap();
    let request = Arc::new(request);
    let start = Time::default();
    let job = Job {
        failures: None,
        id: 1,
        user: "ada".into(),
        request: request.clone(),
        first_request: request.clone(),
        script: String::new(),
        environment: None,
        submitted_at: start,
        started_at: Some(start),
        ended_at: None,
        counts: StateCounts::of_one_state(State::Running, 1),
    };
    let task = Task {
        id: 1,
        job: 1,
        indices: request.array.clone(),
        request,
        state: State::Running,
        hold: None,
        dependency: None,
        queued_at: start,
        attempts: 1,
        node_failures: 0,
        avoided: Vec::new(),
        backoff: None,
        reruns: Default::default(),
        updated_alone: false,
        attempt: None,
        end: None,
    };
    store
        .write(&[
            Change::Job(job.into()),
            Change::Task {
                task: task.into(),
                own_request: false,
            },
        ])
        .unwrap();
    let mut cluster = Cluster::restore(config.settings.clone(), StoredState::default(), start);
    let mut notifier = Notifier::new(watch::channel(config).1, &Senders::default());
    for at in minutes.iter().map(|minute| start.plus_seconds(60 * minute)) {
        cluster.advance(at);
        let kind = EventKind::IdleGpus(IdleGpus {
            gpus: vec![("n1".into(), 0)],
            seconds: 1800,
        });
        let event = Event {
            at,
            job: 1,
            task: 1,
            label: "1".into(),
            by: None,
            kind,
        };
        notifier
            .note_changes(&[Change::Event(event)], &cluster, &store)
            .unwrap();
    }
    let mails = store.oldest_messages("mail", 100).unwrap();
    assert!(mails.iter().all(|mail| {
        mail.notice
            .summary
            .ends_with("it has left GPU 0 of n1 idle for 30m")
    }));
    (
        mails
            .into_iter()
            .filter_map(|mail| mail.recipient)
            .collect(),
        store.oldest_messages("ops", 100).unwrap().len(),
    )
}

#[test]
fn an_idle_gpu_reaches_the_owner_unasked() {
    let to = |address: &str| Request {
        mail_user: Some(address.into()),
        ..Request::default()
    };
    assert_eq!(
        told_of_idling(Request::default(), &[0, 1]),
        (vec!["ada@lab.test".to_string(); 2], 2)
    );
    assert_eq!(told_of_idling(to("a@home.test"), &[0]).0, ["a@home.test"]);
    assert_eq!(told_of_idling(to("no @ddress"), &[0]).0, ["ada@lab.test"]);
}

#[test]
fn an_array_reports_idle_gpus_once_an_hour() {
    let array = Request {
        array: Some(IndexSet::one(0)),
        mail_types: vec!["ARRAY_TASKS".into()],
        ..Request::default()
    };
    let (mailed, calls) = told_of_idling(array, &[0, 1, 59, 61, 62, 120, 122]);
    assert_eq!((mailed.len(), calls), (3, 3));
}

#[test]
fn a_chat_service_is_known_by_its_address() {
    use super::settings::{Format, Webhook};
    for (url, format) in [
        ("https://discord.com/api/webhooks/1/x", Format::Discord),
        (
            "https://ptb.discord.com/api/webhooks/1/x/slack",
            Format::Slack,
        ),
        ("https://hooks.slack.com/services/x", Format::Slack),
        ("https://lab.webhook.office.com/webhookb2/x", Format::Teams),
        ("https://notdiscord.com/api/webhooks/1/x", Format::Json),
    ] {
        let hook: Webhook = toml::from_str(&format!("url = '{url}'")).unwrap();
        assert_eq!(hook.format(), format, "{url}");
    }
}
