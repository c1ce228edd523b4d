//! A job as a test describes it.

#[derive(Clone, Debug)]
pub struct Job {
    pub(super) name: String,
    pub(super) steps: Vec<Step>,
    pub(super) runner: Option<String>,
    /// An image. Only the real runner can run the job in it.
    pub(super) container: Option<String>,
}

impl Job {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), steps: Vec::new(), runner: None, container: None }
    }

    /// Adds a plain step, named `step1`, `step2` and so on by its position.
    pub fn run(self, script: impl Into<String>) -> Self {
        let name = format!("step{}", self.steps.len() + 1);
        self.step(Step::new(name, script))
    }

    pub fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Offers the job to the runner of that name alone.
    pub fn on_runner(mut self, name: impl Into<String>) -> Self {
        self.runner = Some(name.into());
        self
    }
}

/// A `run:` step, for `bash -e`.
#[derive(Clone, Debug)]
pub struct Step {
    pub(super) name: String,
    pub(super) script: String,
    pub(super) condition: String,
    pub(super) continue_on_error: bool,
    /// A local action to run in place of the script.
    pub(super) action: Option<String>,
}

impl Step {
    pub fn new(name: impl Into<String>, script: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            script: script.into(),
            condition: "success()".into(),
            continue_on_error: false,
            action: None,
        }
    }

    /// `uses: ./path`, below the workspace. Only the real runner can run it.
    pub fn uses(name: impl Into<String>, path: &str) -> Self {
        Self { action: Some(path.into()), ..Self::new(name, "") }
    }

    /// The step's `if`. The stand-in knows `success()`, `failure()`, `cancelled()` and `always()`.
    pub fn when(mut self, condition: impl Into<String>) -> Self {
        self.condition = condition.into();
        self
    }

    pub fn continue_on_error(mut self) -> Self {
        self.continue_on_error = true;
        self
    }
}
