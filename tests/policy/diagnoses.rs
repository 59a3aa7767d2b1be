//! What labq makes of a failed job's last output, and what it advises after a shortage.

use crate::sim::submission;
use labq::{
    explain::{Ceilings, Symptoms, advice_for_shortage, diagnose},
    model::{Cause, Exit, State, Time},
};

#[test]
fn only_the_error_that_ended_the_job_is_diagnosed() {
    let conda = "CondaError: Run 'conda init' before 'conda activate'";
    let missing =
        "Traceback (most recent call last):\nModuleNotFoundError: No module named 'torch'";
    let memory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";
    let under_torchrun = format!(
        "[rank0]: {memory}\nE0101 torch/distributed/elastic/multiprocessing/api.py:869] failed\n\
         torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n{}",
        "=====\n".repeat(30)
    );
    for (options, code, output, mend) in [
        (
            "",
            1,
            &format!("{conda}\n{missing}")[..],
            "conda shell.bash hook",
        ),
        ("", 1, conda, "conda shell.bash hook"),
        ("", 1, missing, "no environment was active"),
        (
            "",
            127,
            "job.sh: line 2: pyhton: command not found",
            "not found",
        ),
        (
            "-G 1",
            1,
            &format!("{memory}\n{}", "wandb: syncing\n".repeat(30)),
            "lower the batch size, or use a larger",
        ),
        ("-G 1", 1, &under_torchrun, "lower the batch size"),
        ("--gpu-mem 4G", 1, memory, "raise --gpu-mem"),
        (
            "",
            1,
            "RuntimeError: No CUDA GPUs are available",
            "asks for, with --gpus",
        ),
        (
            "-G 1",
            1,
            "RuntimeError: No CUDA GPUs are available",
            "although the job had one",
        ),
        (
            "--signal B:USR1@60",
            128 + libc::SIGUSR1,
            "",
            "no handler for",
        ),
        (
            "",
            1,
            "urllib.error.HTTPError: HTTP Error 404: Not Found",
            "",
        ),
        (
            "",
            1,
            "job.sh: line 2: nvcc: command not found\nValueError: bad seed",
            "",
        ),
        ("", 1, &format!("{conda}\nValueError: bad seed"), ""),
        (
            "-G 1",
            1,
            "CUDA out of memory, so the batch is halved\nthe loss is nan",
            "",
        ),
        ("-G 1", 1, &format!("{memory}\nKeyError: 'loss'"), ""),
    ] {
        let found = diagnose(&Symptoms {
            request: &submission(options, Time(0)).unwrap().request,
            state: State::Failed,
            exit: Some(Exit::Code(code)),
            had_steps: false,
            lines: &Vec::from_iter(output.lines().map(String::from)),
            environment: None,
        });
        assert_eq!(found.is_some(), !mend.is_empty(), "{output}: {found:?}");
        assert!(
            found.as_ref().is_none_or(|found| found.contains(mend)),
            "{output}: {found:?}"
        );
    }
}

#[test]
fn no_advice_asks_for_more_than_the_lab_has() {
    let most = Ceilings {
        memory_mib: 6144,
        gpu_memory_mib: 8192,
        seconds: Some(3600),
    };
    let memory = |limit_mib| Cause::OutOfMemory {
        node: String::new(),
        limit_mib,
        peak_mib: None,
    };
    let slice = |used_mib| Cause::OutOfGpuMemory {
        node: String::new(),
        limit_mib: 1024,
        used_mib,
    };
    for (cause, advice) in [
        (memory(1024), "`labq resubmit 7 --mem 2G`"),
        (memory(4096), "--mem 6G"),
        (memory(6144), "no node has more"),
        (slice(2048), "`labq resubmit 7 --gpu-mem 4G`"),
        (slice(8000), "--gpus 1"),
        (
            Cause::TimeLimit { seconds: 2400 },
            "`labq resubmit 7 --time 1:00:00`",
        ),
        (Cause::TimeLimit { seconds: 3600 }, "--requeue-on-timeout"),
    ] {
        let found = advice_for_shortage(&cause, &most, Some("7")).unwrap();
        assert!(found.contains(advice), "{found}");
    }
}
