//! Takes `inject` through its inputs. An object that stands alone is dealt with at once and dropped, so that memory does
//! not grow with a tree of the whole input. Only objects that refer to others are kept until the end.

use std::collections::HashSet;

use super::changes::{self, Injection};
use super::exemption;
use super::hook_template::OwnTemplates;
use super::input::{Input, Object, Objects};
use super::pod::RunnerPod;
use super::review::{self, Variables};
use super::values::{self, ScaleSet};
use super::verdict::{Review, Verdict};
use crate::fleet::manifest::{Node, Patch, Remark};

pub struct Task<'a> {
    /// None to check the runners as they are.
    pub injection: Option<Injection>,
    /// Further names for the runner's container, besides `runner`.
    pub containers: &'a [String],
    pub variables: Variables,
}

#[derive(Default)]
pub struct Findings {
    /// One for each runner, as it is after the changes.
    pub reviews: Vec<Review>,
    /// One for each of the user's own settings that was changed, or that has another effect than the user may expect.
    pub notes: Vec<String>,
    /// The changes to each input.
    pub patches: Vec<Vec<Patch>>,
    /// The names of the runners' containers.
    pub runner_names: HashSet<String>,
}

struct Run<'a> {
    task: &'a Task<'a>,
    findings: Findings,
    own_templates: OwnTemplates,
}

impl Task<'_> {
    /// Changes nothing if it fails. The error names the file, the document and the line.
    pub fn run(&self, inputs: &[Input]) -> Result<Findings, String> {
        let patches = inputs.iter().map(|_| Vec::new()).collect();
        let mut run = Run {
            task: self,
            findings: Findings { patches, ..Findings::default() },
            own_templates: OwnTemplates::default(),
        };
        let all_objects = || inputs.iter().enumerate().flat_map(|(number, input)| input.objects(number));
        let (mut kept, mut has_config_maps) = (Objects::default(), false);
        for object in all_objects() {
            let object = object?;
            has_config_maps |= object.kind() == "ConfigMap";
            run.visit(object, &mut kept)?;
        }
        // A ConfigMap may come before the object that names it, so those that are named take another reading. Values
        // from one ConfigMap can in turn name a hook template in another.
        let config_maps = |are_wanted: bool| {
            let objects = (are_wanted && has_config_maps).then(all_objects).into_iter().flatten();
            objects.flatten().filter(|object| object.kind() == "ConfigMap")
        };
        let with_values = values::config_maps(&kept);
        let named = config_maps(!with_values.is_empty()).filter(|object| with_values.contains(object.metadata("name")));
        named.for_each(|object| kept.keep(object));
        run.scale_sets(&mut kept)?;
        let others = config_maps(!run.own_templates.is_empty());
        for mut object in kept.kept.into_iter().chain(others) {
            if object.kind() == "ConfigMap" {
                run.own_templates.settle(&mut object, self.injection.is_some(), &mut run.findings.reviews)?;
            }
            run.record(&object)?;
        }
        run.own_templates.doubt_the_rest(&mut run.findings.reviews);
        Ok(run.findings)
    }
}

impl Run<'_> {
    fn visit<'a>(&mut self, mut object: Object<'a>, kept: &mut Objects<'a>) -> Result<(), String> {
        match values::role(&object, self.findings.patches.len() > 1).map_err(|remark| object.locate(remark))? {
            values::Role::Linked => kept.keep(object),
            values::Role::Whole => {
                let mut alone = Objects::default();
                alone.keep(object);
                self.scale_sets(&mut alone)?;
                self.record(&alone.kept[0])?;
            }
            values::Role::None => {
                let found = RunnerPod::find(object.kind(), object.node(), self.task.containers);
                let Some(mut pod) = found.map_err(|remark| object.locate(remark))? else { return Ok(()) };
                let changed = self.runner(&mut pod, object.to_string(), object.metadata("namespace"));
                if changed.map_err(|remark| object.locate(remark))? {
                    pod.store(object.edit());
                    self.record(&object)?;
                }
            }
        }
        Ok(())
    }

    /// Changes and checks the scale sets whose values are in `objects`.
    fn scale_sets(&mut self, objects: &mut Objects) -> Result<(), String> {
        let mut sets = values::scale_sets(objects)?;
        for set in &mut sets {
            self.scale_set(set).map_err(|remark| objects.kept[set.object].locate(remark))?;
        }
        values::store(&sets, objects)
    }

    fn scale_set(&mut self, set: &mut ScaleSet) -> Result<(), Remark> {
        match set.pod()? {
            None => self.findings.reviews.push(Review::new(set.subject.clone(), Verdict::Unseen)),
            Some(mut pod) if !set.can_be_changed => self.check(&mut pod, set.subject.clone(), &set.namespace),
            Some(mut pod) => {
                if self.runner(&mut pod, set.subject.clone(), &set.namespace)? {
                    let note = set.take_changes(pod);
                    self.findings.notes.extend(note.map(|note| format!("{}: {note}", set.subject)));
                }
            }
        }
        if let Some(review) =
            self.findings.reviews.last_mut().filter(|review| !matches!(review.verdict, Verdict::LeftOut(_)))
        {
            review.doubts.append(&mut set.doubts);
        }
        Ok(())
    }

    /// Changes a runner, if that is the task, and checks it. Returns whether it was changed.
    fn runner(&mut self, pod: &mut RunnerPod, subject: String, namespace: &str) -> Result<bool, Remark> {
        let injection = self.task.injection.as_ref().filter(|_| self.verdict(pod) == Verdict::Checked);
        let before: Option<Node> = injection.map(|_| pod.template.clone());
        injection.map_or(Ok(()), |injection| changes::add_supervisor(pod, injection))?;
        self.check(pod, subject, namespace);
        Ok(before.is_some_and(|before| before != pod.template))
    }

    fn check(&mut self, pod: &mut RunnerPod, subject: String, namespace: &str) {
        self.findings.notes.extend(pod.notes.drain(..).map(|note| format!("{subject}: {note}")));
        self.findings.runner_names.insert(pod.runner().name().into());
        let mut review = Review::new(subject, self.verdict(pod));
        if review.verdict == Verdict::Checked && review::check(pod, &self.task.variables, &mut review) {
            self.own_templates.add(pod, namespace, self.findings.reviews.len());
        }
        self.findings.reviews.push(review);
    }

    fn verdict(&self, pod: &RunnerPod) -> Verdict {
        exemption::verdict(pod, self.task.containers.iter().any(|name| name == pod.runner().name()))
    }

    fn record(&mut self, object: &Object) -> Result<(), String> {
        self.findings.patches[object.input_number].extend(object.patch()?);
        Ok(())
    }
}
