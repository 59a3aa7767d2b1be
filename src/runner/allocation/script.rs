//! Starting the batch script. Its folder and its files are opened only after the process has become the user.

use super::setup::node_failed_to;
use crate::{
    model::{Ending, OWN_EXECUTABLE},
    runner::{
        container::{self, Plan},
        forwarder,
        job::{
            copy, environment,
            login::Login,
            workspace::{self, path_error},
        },
        spool::{Claim, ForwarderPlan, Spec},
    },
    sys::{
        account::Account,
        files,
        spawn::{self, Child},
        state_dir,
    },
    wire::link::Batch,
};
use nix::unistd::{self, AccessFlags};
use std::{
    convert::Infallible,
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::{
        fs::{OpenOptionsExt, PermissionsExt, fchown},
        process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
};

pub fn start(
    spec: &Spec,
    claim: &Claim,
    batch: &Batch,
    account: &Account,
) -> Result<Child, Ending> {
    let script = claim.script();
    write(&script, batch, account).map_err(node_failed_to("write the script to the spool"))?;
    let login = login(spec, batch);
    if let Some((job, forwarding)) = spec
        .launch
        .share
        .remote
        .as_ref()
        .zip(spec.launch.forwarding.as_ref())
    {
        let plan = ForwarderPlan {
            job: *job.clone(),
            forwarding: *forwarding.clone(),
            batch: batch.clone(),
            home: account.home.clone(),
            has_snapshot: spec.launch.snapshot.is_some(),
        };
        claim
            .prepare_forwarder(&plan, account.uid.as_raw())
            .map_err(node_failed_to("write to the spool"))?;
        let in_child = || exec_forwarder(spec, claim, batch, account, &login);
        return spawn::start(&spec.cgroup, account, &spec.cores, in_child)
            .map_err(node_failed_to("start a process"));
    }
    let in_child = || exec(spec, batch, account, &login, &script);
    spawn::start(&spec.cgroup, account, &spec.cores, in_child)
        .map_err(node_failed_to("start a process"))
}

fn login(spec: &Spec, batch: &Batch) -> Login {
    if !batch.login_environment {
        return Login::No;
    }
    let open = |path| {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        options.open(path).ok()
    };
    spec.shared_login
        .as_ref()
        .and_then(open)
        .map_or(Login::Own, Login::Shared)
}

fn write(script: &Path, batch: &Batch, account: &Account) -> io::Result<()> {
    let mut file = state_dir::private_file(script)?;
    file.write_all(&batch.script)?;
    file.set_permissions(Permissions::from_mode(0o500))?;
    fchown(file, Some(account.uid.as_raw()), None)
}

fn exec(
    spec: &Spec,
    batch: &Batch,
    account: &Account,
    login: &Login,
    script: &Path,
) -> Result<Infallible, Ending> {
    if let Err(error) = unistd::access(script, AccessFlags::R_OK) {
        let user = &account.name;
        let script = script.display();
        return Err(Ending::BadNode(format!(
            "{user} cannot read {script} ({error}); give the worker a --state-dir that everyone may enter"
        )));
    }
    let named = account.folder(batch.chdir.as_deref());
    if spec.launch.snapshot.is_none() && named.try_exists().is_ok_and(|exists| !exists) {
        return Err(Ending::NoFolder(named.display().to_string()));
    }
    let folder = workspace::enter(spec, account, batch.chdir.as_deref(), batch.umask)?;
    let snapshot = spec.launch.snapshot.as_ref();
    if let Some(origin) = snapshot.and_then(|snapshot| snapshot.origin.as_ref())
        && let Some(missing) = copy::missing_link_target(&folder, Path::new(origin))
    {
        return Err(Ending::NoFolder(missing.display().to_string()));
    }
    let [output, errors] = open_logs(spec, batch, account, &folder)?;
    let stdin = account.path(&folder, &batch.stdin);
    let input =
        File::open(&stdin).map_err(|error| path_error("read the input from", &stdin, error))?;
    let Some((program, options)) = batch.interpreter.split_first() else {
        return Err(Ending::BadJob("it has no interpreter".into()));
    };
    let mut container = Plan::new(spec, account, None);
    let mut command = container::command(program, container.is_some());
    command
        .args(options)
        .arg(script)
        .args(&batch.args)
        .stdin(input)
        .stdout(output)
        .stderr(errors);
    environment::set(
        &mut command,
        spec,
        account,
        &batch.environment,
        login,
        &folder,
    )?;
    if let Some(plan) = &mut container {
        plan.run_script(script);
        plan.pass_to(&mut command);
    }
    let failure = path_error("run the interpreter", Path::new(program), command.exec());
    if let Ending::BadJob(why) = &failure {
        // Standard error is the job's file by now, which is where people look first.
        _ = writeln!(io::stderr(), "labq: {why}");
    }
    Err(failure)
}

/// The forwarder has the script's folder, logs and variables, so that ssh finds the user's agent.
fn exec_forwarder(
    spec: &Spec,
    claim: &Claim,
    batch: &Batch,
    account: &Account,
    login: &Login,
) -> Result<Infallible, Ending> {
    let folder = workspace::enter(spec, account, batch.chdir.as_deref(), batch.umask)?;
    // A script that was written for the other cluster may name folders that only that has.
    let has_copy = spec.launch.snapshot.is_some();
    let has_folder = has_copy || account.folder(batch.chdir.as_deref()).is_dir();
    let as_named = has_folder
        .then(|| open_logs(spec, batch, account, &folder).ok())
        .flatten();
    let logs_in_home = as_named.is_none();
    let [output, errors] = match as_named {
        Some(logs) => logs,
        None => {
            let mut batch = batch.clone();
            batch.use_fallback_logs();
            open_logs(
                spec,
                &batch,
                account,
                if has_copy { &folder } else { &account.home },
            )?
        }
    };
    let mut command = Command::new(OWN_EXECUTABLE);
    command
        .arg0("labq")
        .arg(forwarder::COMMAND)
        .arg(claim.dir())
        .arg(logs_in_home.to_string());
    command.stdin(Stdio::null()).stdout(output).stderr(errors);
    environment::set(
        &mut command,
        spec,
        account,
        &batch.environment,
        login,
        &folder,
    )?;
    Err(node_failed_to("start the forwarder")(command.exec()))
}

/// Returns standard output and error.
fn open_logs(
    spec: &Spec,
    batch: &Batch,
    account: &Account,
    folder: &Path,
) -> Result<[File; 2], Ending> {
    let stdout = account.path(folder, &batch.stdout);
    let stderr = account.path(folder, &batch.stderr);
    let create = |path: &Path, append| {
        if append && let Some(divider) = &batch.divider {
            _ = files::append_lines(path, divider);
        }
        files::open_output(path, append)
            .map_err(|error| path_error("write the output to", path, error))
    };
    let output = create(&stdout, batch.append)?;
    let mut errors = if stderr == stdout {
        output
            .try_clone()
            .map_err(|error| Ending::BadNode(error.to_string()))?
    } else {
        create(&stderr, batch.append_errors.unwrap_or(batch.append))?
    };
    for note in spec
        .launch
        .snapshot
        .iter()
        .flat_map(|snapshot| &snapshot.notes)
    {
        _ = writeln!(errors, "labq: {note}");
    }
    Ok([output, errors])
}
