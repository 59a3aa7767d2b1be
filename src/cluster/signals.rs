//! Signals for running jobs and steps. Each is stored, since a connection can break without anyone noticing at once.

use super::{Cluster, OrderKind};
use crate::model::{
    AttemptId, Code, Control, NodeAllocation, Refusal, Selector, SentSignal, SignalTarget,
    StepOrder, TaskId,
};

/// Far more than are sent in the half minute that it takes to notice a broken connection.
const SIGNALS_KEPT: usize = 64;

impl Cluster {
    /// Refuses a command whose moment may pass before a node is back. `what` is its effect, such as "the signal".
    pub(super) fn check_reachable(
        &self,
        label: &Selector,
        shares: &[NodeAllocation],
        what: &str,
    ) -> Result<(), Refusal> {
        let Some(node) = self.silent_node_among(shares) else {
            return Ok(());
        };
        Err(Code::Unavailable.because(format!(
            "job {label} runs on {node}, which is unreachable, so {what} might come too late; nothing was done. Try \
             again once `labq nodes` shows that it is back"
        )))
    }

    pub(super) fn silent_node_among<'a>(&self, shares: &'a [NodeAllocation]) -> Option<&'a String> {
        let is_silent = |node: &&String| {
            self.nodes
                .get(*node)
                .is_some_and(|state| state.silent_since.is_some())
        };
        shares
            .iter()
            .filter(|share| !share.released)
            .map(|share| &share.node)
            .find(is_silent)
    }

    /// Every node of the attempt gets it, even without the step, so that all count alike.
    pub(super) fn send_signal(
        &mut self,
        id: TaskId,
        signal: i32,
        target: SignalTarget,
        step: Option<u32>,
    ) {
        self.edit_attempt(id, |attempt| {
            let number = attempt.signals.last().map_or(0, |last| last.number) + 1;
            attempt.signals.push(SentSignal {
                number,
                signal,
                target,
                step,
            });
            if attempt.signals.len() > SIGNALS_KEPT {
                attempt.signals.remove(0);
            }
        });
        let control = match step {
            Some(number) => Control::Step(number, StepOrder::Signal(signal)),
            None => Control::Signal { signal, target },
        };
        self.tell_nodes(id, &control);
    }

    pub(super) fn repeat_signals(&mut self, node: &str, id: AttemptId) {
        // One that is still to be sent would overtake those that were missed.
        self.orders.retain(|order| {
            let is_signal =
                matches!(&order.kind, OrderKind::Control(control) if control.is_signal());
            !(is_signal && order.node == node && order.attempt == id)
        });
        let attempt = self.tasks[&id.task].attempt.as_ref();
        for signal in attempt
            .map(|attempt| attempt.signals.clone())
            .unwrap_or_default()
        {
            self.order(node, id, OrderKind::Control(Control::MissedSignal(signal)));
        }
    }
}
