//! Tests of mistakes in the notification settings, and of who may see the channels.

use super::{servers::*, support::configure};
use crate::lab::{Lab, Ran, assert_has};

#[test]
fn a_mistake_is_named_without_repeating_a_secret() {
    let lab = Lab::with_head("");
    let mail = "[mail]\nsmtp = 'smtp.lab.test'\ndomain = 'lab.test'\n";
    for (config, message) in [
        (
            format!("{mail}pasword = 's3cr3t'"),
            "line 4: unknown field `pasword`",
        ),
        (format!("{mail}password = s3cr3t"), "line 4"),
        (format!("{mail}password = 's3cr3t'"), "give both or neither"),
        (
            format!("{mail}username = 'a'\npassword = 's3cr3t'\ntls = 'none'"),
            "would travel unencrypted",
        ),
        (format!("{mail}tls = 's3cr3t'"), "`starttls`"),
        (format!("{mail}sendmail = '/bin/true'"), "needs one of"),
        (format!("{mail}addresses.ada = 'ada'"), "mail.addresses.ada"),
        (
            format!("{mail}addresses.ada.king = 'a@lab.test'"),
            "line 4: expected a string; a name with a dot needs quotes",
        ),
        (
            mail.replace("smtp.lab", "smtps://a:s3cr3t@lab"),
            "only a host's name",
        ),
        ("[mail]\nsmtp = 'localhost'".into(), "mail.from is missing"),
        (
            "[webhooks]\nops = 'https://lab.test/s3cr3t'".into(),
            "line 2: expected a table",
        ),
        (
            "[webhooks.ops]\nurl = 'lab.test/s3cr3t'".into(),
            "begins with https://",
        ),
        (
            "[webhooks.ops]\nurl = 'https://lab.test/s3cr3t".into(),
            "line 2",
        ),
        (
            "[webhooks.ops]\nurl = 'https://lab.test/s3cr3t'\nevents = ['done']".into(),
            "`node_sick`",
        ),
        (
            "[webhooks.mail]\nurl = 'https://lab.test/s3cr3t'".into(),
            "choose another",
        ),
    ] {
        lab.write("../labq.toml", &config);
        let refused = lab.labq("reload");
        assert!(!refused.stderr.contains(SECRET), "{refused:?}");
        refused.fails(2, message);
    }
}

#[test]
fn only_admins_see_and_try_the_channels() {
    let lab = Lab::with_head("");
    lab.labq("notify test").fails(3, "no mail and no webhook");
    configure(&lab, &webhook_table(&lab, "ops"));
    for verb in ["test", "retry", "discard"] {
        lab.labq(&format!("notify {verb} pos"))
            .fails(3, "no channel");
    }
    let token = lab.labq("token create --user ada").ok();
    for command in ["status", "test", "retry", "discard ops"] {
        let mut as_ada = lab.labq_command(&format!("notify {command}"));
        Ran::of(as_ada.env("LABQ_TOKEN", &token)).fails(4, "only an admin");
    }
    assert_eq!(lab.labq("notify status").stderr, "");
    lab.shell("chmod 644 ../labq.toml && labq reload").ok();
    assert_has(lab.labq("notify status").stderr, "every user can read");
}
