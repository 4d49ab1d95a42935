//! Planning the removal of what fitout created and the file no longer has. For a destroy, the file has nothing.

use super::{
    decision::Decision,
    draft::Draft,
    plan::{Action, Task},
    questions::Seen,
    resource::Removal,
    stage::Stage,
};
use crate::base::{
    change::Change,
    code::Code,
    kind::{Kind, TaskId},
    text::TextMap,
};

impl<'a> Draft<'a> {
    pub fn deletes(&self) -> bool {
        self.options.prune || self.options.destroy
    }

    pub fn add_removal(&mut self, id: TaskId, stage: Stage, removal: &impl Removal) -> &mut Task {
        let task = self.add(id, stage, removal, Decision::Act(vec![removal.deletion()]));
        task.action = Action::Delete;
        task
    }

    /// Deletes something of fitout's, or says why not. Returns whether nothing but `--prune` could stand in the way.
    pub fn dispose(
        &mut self,
        id: &TaskId,
        stage: Stage,
        removal: &impl Removal,
        needed_because: Option<String>,
    ) -> bool {
        if let Some(reason) = needed_because {
            self.spare(id, &reason);
            return false;
        }
        if self.deletes() {
            self.add_removal(id.clone(), stage, removal);
        } else {
            self.leaves(
                Code::LeftTheFile,
                &id.name,
                Change::between("exists", true, false),
                format!("fitout made this {}, and the file no longer has it; --prune removes it", id.kind.noun()),
            );
        }
        self.notes.going.insert(id.clone());
        true
    }

    fn spare(&mut self, id: &TaskId, reason: &str) {
        let (code, left) =
            if self.deletes() { (Code::Spared, "") } else { (Code::LeftTheFile, " has left the file, and") };
        let why = format!("this {}{left} stays: {reason}", id.kind.noun());
        self.leaves(code, &id.name, Change::between("exists", true, false), why);
    }

    /// A run that deletes must see everything, or it could take what something else needs.
    pub fn listed<T>(&mut self, what: &str, seen: Seen<'a, T>) -> Option<&'a T> {
        match self.deletes() {
            true => self.must_be_readable(&self.cluster.name, seen.error()),
            false => self.not_checked(&self.cluster.name, &format!("which {what} have left the file"), seen.error()),
        }
        seen.present()
    }

    /// Orders `id` after everything of these kinds that goes.
    pub fn after_removing(&mut self, id: &TaskId, kinds: &[Kind]) {
        for kind in kinds {
            let going = self.notes.going.range(kind.named("")..).take_while(|it| it.kind == *kind);
            self.graph.after(id, going.cloned());
        }
    }

    /// Why something that fitout manages must stay, if it was adopted.
    pub fn adoption_of(&self, tags: &TextMap) -> Option<String> {
        (!self.owner.created(tags)).then(|| "fitout adopted it, and deletes only what it created".into())
    }
}
