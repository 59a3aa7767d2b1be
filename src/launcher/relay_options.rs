//! What the user chose about relaying a step: where its input comes from, where its output goes, and when to end its
//! ranks early.

#[derive(Clone, Default)]
pub struct RelayOptions {
    pub label: bool,
    pub unbuffered: bool,
    pub kill_on_bad_exit: bool,
    /// Seconds that the other ranks get once the first has ended.
    pub wait: Option<u32>,
    pub source: InputSource,
    /// The end of the input ends the step, and a hang-up may come before that has been passed on.
    pub ignores_hang_up: bool,
    /// For standard output, then standard error.
    pub destinations: [OutputDestination; 2],
}

#[derive(Clone, Default)]
pub enum InputSource {
    #[default]
    Nothing,
    Stdin,
    /// With `%` patterns.
    File(String),
}

#[derive(Clone)]
pub enum OutputDestination {
    /// The command's own stream; with a rank, for that one alone.
    Own(Option<u32>),
    /// With `%` patterns.
    File(String),
}

impl Default for OutputDestination {
    fn default() -> OutputDestination {
        OutputDestination::Own(None)
    }
}
