//! `sattach`: joins a running step through `launcher/`, or prints its layout.

use super::{
    arguments::{self, Arguments},
    failure::CommandResult,
};
use crate::{
    api::StepDetail,
    launcher::{self, Context, OutputDestination, RelayOptions},
    options::{
        OptionSpec,
        spec::{no_effect, plain, refused},
    },
    terminal,
};

pub const USAGE: &str =
    "Attach to the input and output of a running step\n\nUsage: sattach [OPTIONS] JOB.STEP";

pub static OPTIONS: &[OptionSpec] = &[
    plain("label", "", "Put the task's number before each line").short('l'),
    plain("output-filter", "TASK", "Only this task's standard output"),
    plain("error-filter", "TASK", "Only this task's standard error"),
    plain(
        "layout",
        "",
        "Print which tasks are on which node, and do not attach",
    ),
    plain("quiet", "", "Print nothing of its own but errors").short('Q'),
    arguments::HELP.short('h'),
    arguments::VERSION,
    arguments::VERBOSE,
    no_effect(
        "pty",
        "",
        "sattach uses a terminal whenever the step has one",
    ),
    refused(
        "input-filter",
        "TASK",
        "input goes where the step's own --input sends it",
    ),
];

pub async fn run(arguments: &Arguments) -> CommandResult {
    let [name] = &arguments.operands[..] else {
        return Err("name one step, such as 12.0; `squeue --steps` lists them"
            .to_string()
            .into());
    };
    let filter = |option: &str| {
        let rank = arguments
            .value(option)
            .map(|text| text.parse().map_err(|_| text));
        let rank = rank.transpose().map_err(|text| {
            format!("--{option}: {text:?} is not a task number; tasks are numbered from 0")
        });
        rank.map(OutputDestination::Own)
    };
    let destinations = [filter("output-filter")?, filter("error-filter")?];
    let context = Context::new("sattach", arguments.has("quiet"))?;
    let (id, number) = name
        .split_once('.')
        .map_or((&name[..], None), |(id, number)| (id, Some(number)));
    let wrong =
        |_| format!("{name:?} is not a step; write 12.0, or `labq logs -f` for a script's output");
    let number = number.map(str::parse).transpose().map_err(wrong)?;
    let (job, step) = launcher::find_step(&context.client, &id.parse()?, number).await?;
    if arguments.has("layout") {
        print_layout(&step);
        return Ok(0);
    }
    let relay = RelayOptions {
        label: arguments.has("label"),
        destinations,
        ..RelayOptions::default()
    };
    Ok(launcher::attach(&context, &job, &step, relay).await?)
}

fn print_layout(step: &StepDetail) {
    let tasks = step.ranks.iter().map(Vec::len).sum::<usize>();
    let nodes = crate::model::node_list(&step.layout);
    terminal::println(&format!(
        "Job step layout:\n\t{tasks} tasks, {} nodes ({nodes})\n",
        step.layout.len()
    ));
    for (position, (share, ranks)) in step.layout.iter().zip(&step.ranks).enumerate() {
        let list: String = ranks.iter().map(|rank| format!(" {rank}")).collect();
        terminal::println(&format!(
            "\tNode {position} ({}), {} task(s):{list}",
            share.node,
            ranks.len()
        ));
    }
}
