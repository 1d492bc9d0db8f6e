//! Which of a definition's layers take part: Caffe's `NetState`, and the rules that are held against it.

use std::collections::BTreeSet;

use sextant_graph::Result;

use super::message::Message;

/// What a network is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// `TRAIN`.
    Train,
    /// `TEST`.
    Test,
}

impl Phase {
    /// The `phase` of a block, if it has one.
    pub(super) fn of(block: &Message<'_>) -> Result<Option<Self>> {
        block.choice("phase", &[("TRAIN", Self::Train), ("TEST", Self::Test)])
    }
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Train { "TRAIN" } else { "TEST" })
    }
}

/// What `include` and `exclude` rules are held against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// Replaces the phase in the file's `state`.
    pub phase: Phase,
    /// Replaces the level in the file's `state`, which is 0 by default.
    pub level: Option<i32>,
    /// Are added to the stages in the file's `state`.
    pub stages: BTreeSet<String>,
}

impl From<Phase> for Selection {
    fn from(phase: Phase) -> Self {
        Self { phase, level: None, stages: BTreeSet::new() }
    }
}

impl Selection {
    /// With a `state` block filling in what this leaves open.
    pub(super) fn over(&self, state: &Message<'_>) -> Result<Self> {
        let stages = self.stages.iter().cloned().chain(state.list("stage")?).collect();
        Ok(Self { phase: self.phase, level: self.level.or(state.optional("level")?), stages })
    }

    pub(super) fn admits(&self, layer: &Message<'_>) -> Result<bool> {
        layer.exclusive("include", &["exclude"])?;
        let included = layer.blocks("include", |rule| self.meets(rule))?;
        let excluded = layer.blocks("exclude", |rule| self.meets(rule))?;
        Ok((included.is_empty() || included.contains(&true)) && !excluded.contains(&true))
    }

    fn meets(&self, rule: &Message<'_>) -> Result<bool> {
        let levels = rule.or("min_level", i32::MIN)?..=rule.or("max_level", i32::MAX)?;
        Ok(Phase::of(rule)?.is_none_or(|phase| phase == self.phase)
            && levels.contains(&self.level.unwrap_or(0))
            && rule.list::<String>("stage")?.iter().all(|stage| self.stages.contains(stage))
            && !rule.list::<String>("not_stage")?.iter().any(|stage| self.stages.contains(stage)))
    }
}
