//! A job as a test describes it.

#[derive(Clone, Debug)]
pub struct Job {
    pub(super) name: String,
    pub(super) steps: Vec<Step>,
    pub(super) runner: Option<String>,
    /// The scale set whose runners alone may take the job.
    pub(super) scale_set: Option<String>,
    /// The image of the job's container. Only the real runner runs a job in a container.
    pub(super) container: Option<String>,
    /// The images of the job's service containers. Only the real runner starts service containers.
    pub(super) services: Vec<String>,
    /// Whether the job names an `environment`, so that GitHub makes a deployment for it.
    pub(super) has_environment: bool,
    pub(super) secrets: Vec<String>,
    pub(super) outputs: Vec<(String, String)>,
}

impl Job {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            steps: Vec::new(),
            runner: None,
            scale_set: None,
            container: None,
            services: Vec::new(),
            has_environment: false,
            secrets: Vec::new(),
            outputs: Vec::new(),
        }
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

    /// Adds a secret variable, named `SECRET_1` and so on. The runner masks each line of the value in all its logs.
    pub fn secret(mut self, value: impl Into<String>) -> Self {
        self.secrets.push(value.into());
        self
    }

    /// Declares an output of the job, with a fixed value.
    pub fn output(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.outputs.push((name.into(), value.into()));
        self
    }

    /// Offers the job to the runner of that name alone.
    pub fn on_runner(mut self, name: impl Into<String>) -> Self {
        self.runner = Some(name.into());
        self
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub(super) name: String,
    pub(super) kind: StepKind,
    pub(super) condition: String,
    pub(super) continue_on_error: bool,
    pub(super) background: bool,
}

#[derive(Clone, Debug)]
pub(super) enum StepKind {
    Script(String),
    /// The action's path in the workspace.
    LocalAction(String),
    WaitAll,
}

impl Step {
    fn of_kind(name: impl Into<String>, kind: StepKind) -> Self {
        Self { name: name.into(), kind, condition: "success()".into(), continue_on_error: false, background: false }
    }

    /// A `run:` step, whose script is run by `bash -e`.
    pub fn new(name: impl Into<String>, script: impl Into<String>) -> Self {
        Self::of_kind(name, StepKind::Script(script.into()))
    }

    /// A `uses: ./path` step, which runs an action in the workspace. The stand-in reads an `action.yml` only if it has
    /// the form `runs: {...}`.
    pub fn uses(name: impl Into<String>, path: &str) -> Self {
        Self::of_kind(name, StepKind::LocalAction(path.into()))
    }

    /// A step that waits for every earlier background step. The runner ignores this step's condition, and always runs
    /// it.
    pub fn wait_all(name: impl Into<String>) -> Self {
        Self::of_kind(name, StepKind::WaitAll)
    }

    /// Makes this a background step: the next step starts without waiting for it.
    pub fn background(mut self) -> Self {
        self.background = true;
        self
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
