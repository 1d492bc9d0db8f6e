//! A model's inputs, taken from data sets or drawn at random.

use std::ops::Range;
use std::path::Path;

use sextant_data::{Batching, Dataset, Loader, Share, Transform};
use sextant_graph::{Error, ErrorKind, Filler, Model, Result, Tensor, limits, shape};

use crate::source::{Batch, Fault, Position, Source, Start, bad_label, own_samples};

/// A data set, and the inputs that it gives.
#[derive(Clone, Debug)]
pub struct Supply {
    /// With a field for each input.
    pub data: Dataset,
    /// For the first field.
    pub transform: Transform,
    /// Positions among the model's inputs.
    pub inputs: Vec<usize>,
    /// The samples in a batch.
    pub batch_size: usize,
    /// Whether each epoch of training has an order of its own.
    pub shuffle: bool,
    /// Training starts at a random one of this many first samples.
    pub random_start: usize,
}

impl Supply {
    fn batching(&self, seed: u64) -> Batching {
        Batching { size: self.batch_size, shuffle: self.shuffle, seed, threads: 0 }
    }

    /// Whether they are meant to give the same samples' parts, as two databases of pictures and of labels do.
    fn is_paired_with(&self, other: &Self) -> bool {
        let order = |one: &Self| (one.data.len(), one.batch_size, one.shuffle, one.random_start);
        order(self) == order(other)
    }
}

/// All of a model's inputs. Its position is the number of batches, and then each supply's draws.
pub struct Feed {
    supplies: Vec<Supply>,
    /// The inputs that are drawn anew for each batch, at their stated shapes.
    noise: Vec<(usize, Filler)>,
    /// Of a whole batch, and of its share.
    whole: Vec<Vec<usize>>,
    shapes: Vec<Vec<usize>>,
    share: Share,
    seed: u64,
    batches: u64,
    loaders: Vec<Loader>,
}

impl Feed {
    /// A sample with as many values as its input states, and another number of axes, takes the input's shape.
    pub fn new(model: &Model, supplies: Vec<Supply>, noise: Vec<(usize, Filler)>) -> Result<Self> {
        let mut shapes: Vec<_> = model.inputs.iter().map(|input| input.shape.clone()).collect();
        for supply in &supplies {
            if supply.batch_size == 0 {
                return Err(Error::invalid("the batch size must be at least 1"));
            }
            for (&input, sample) in supply.inputs.iter().zip(supply.transform.shapes(&supply.data)?) {
                let fits =
                    |stated: &&[usize]| stated.len() != sample.len() && shape::len(stated) == shape::len(&sample);
                let stated = model.inputs[input].shape.as_ref().and_then(|stated| stated.get(1..)).filter(fits);
                shapes[input] = Some([&[supply.batch_size], stated.unwrap_or(&sample)].concat());
            }
        }
        let shapes = Vec::from_iter(shapes.into_iter().map(Option::unwrap_or_default));
        Ok(Self {
            supplies,
            noise,
            whole: shapes.clone(),
            shapes,
            share: Share::WHOLE,
            seed: 0,
            batches: 0,
            loaders: Vec::new(),
        })
    }

    /// Its data sets.
    pub fn supplies(&self) -> &[Supply] {
        &self.supplies
    }

    /// The shape of each of the model's tensors. An error says what the data is like.
    pub(crate) fn tensor_shapes(&self, model: &Model) -> Result<Vec<Vec<usize>>> {
        crate::measures::tensor_shapes(model, &self.shapes).map_err(|error| {
            let Some(supply) = self.supplies.first().filter(|_| error.kind() == ErrorKind::Shape) else { return error };
            let given = supply.inputs.iter().map(|&input| {
                format!("`{}` as {}", model.tensor_name(model.inputs[input].tensor), shape::text(&self.shapes[input]))
            });
            let data = supply.data.path().map_or("the data".into(), Path::to_string_lossy);
            let message = format!("{}; {data} gives {}", error.message(), given.collect::<Vec<_>>().join(" and "));
            error.help().into_iter().fold(Error::shape(message).at(error.location().cloned()), Error::with_help)
        })
    }

    /// Each sample once and in order, as for a test. Without a data set, it does not end.
    pub fn single_pass(&self) -> Result<impl Iterator<Item = Result<Batch>>> {
        self.part_of_pass(0..usize::MAX)
    }

    /// The batches of that pass with these numbers. Each sample that cannot be read is made up for by a later one of them.
    pub fn part_of_pass(&self, batches: Range<usize>) -> Result<impl Iterator<Item = Result<Batch>>> {
        let open = |one: &Supply| {
            let samples = batches.start.saturating_mul(one.batch_size)..batches.end.saturating_mul(one.batch_size);
            Loader::part_of_pass(&one.data, &one.transform, one.batching(0), samples)
        };
        let mut loaders = self.supplies.iter().map(open).collect::<Result<Vec<_>>>()?;
        Ok((batches.start as u64..batches.end as u64).map_while(move |number| {
            let parts: Result<Vec<_>> = loaders.iter_mut().map(Iterator::next).collect::<Option<_>>()?;
            Some(parts.and_then(|parts| self.assemble(number, parts)))
        }))
    }

    fn own_rows(&self, input: usize, whole: Tensor) -> Result<Tensor> {
        let own = &self.shapes[input];
        if whole.shape() == own {
            return Ok(whole);
        }
        let values = &whole.values::<f32>()?[self.share.of(whole.shape()[0]).start * shape::len(&own[1..])..];
        Tensor::new(own, limits::collected(values[..shape::len(own)].iter().copied())?)
    }

    fn assemble(&self, number: u64, parts: Vec<sextant_data::Batch>) -> Result<Batch> {
        let mut tensors = Vec::new();
        for (supply, part) in self.supplies.iter().zip(&parts) {
            if supply.is_paired_with(&self.supplies[0]) && part.indexes != parts[0].indexes {
                let message = "a sample could not be read, so the network's data sets are no longer in step";
                return Err(Error::invalid(message).with_help("mend that sample, or remove it from each data set"));
            }
            for (&input, tensor) in supply.inputs.iter().zip(&part.tensors) {
                tensors.push((input, tensor.reshape(&[&[part.indexes.len()], &self.shapes[input][1..]].concat())?));
            }
        }
        for &(input, filler) in &self.noise {
            let seed = scramble(scramble(self.seed) ^ number).wrapping_add(input as u64);
            tensors.push((input, self.own_rows(input, filler.draw(&self.whole[input], seed)?)?));
        }
        tensors.sort_by_key(|&(input, _)| input);
        Ok(Batch {
            tensors: tensors.into_iter().map(|(_, tensor)| tensor).collect(),
            start: [number].into_iter().chain(parts.iter().map(|part| part.start.draws)).collect(),
            end: [number.wrapping_add(1)].into_iter().chain(parts.iter().map(|part| part.end.draws)).collect(),
            indexes: parts.into_iter().map(|part| part.indexes).collect(),
        })
    }
}

fn scramble(bits: u64) -> u64 {
    bits.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

impl Source for Feed {
    fn shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    fn batch_size(&self) -> usize {
        let first = self.supplies.first().map_or(0, |supply| supply.inputs[0]);
        self.whole.get(first).and_then(|shape| shape.first()).copied().unwrap_or(1)
    }

    fn samples(&self) -> Option<usize> {
        self.supplies.first().map(|supply| supply.data.len())
    }

    fn check(&self, model: &Model) -> Result<()> {
        self.tensor_shapes(model)?;
        let readings = model.class_inputs(&self.shapes)?;
        for supply in &self.supplies {
            for (field, &input) in supply.inputs.iter().enumerate() {
                let readings: Vec<_> = readings.iter().filter(|reading| reading.input == input).collect();
                if !readings.is_empty() && (field > 0 || supply.transform == Transform::default()) {
                    supply.data.visit(field, |labels| {
                        let bad = readings.iter().find_map(|reading| bad_label(model, reading, labels));
                        bad.map_or(Ok(()), |(_, error)| Err(error))
                    })?;
                }
            }
        }
        Ok(())
    }

    fn divide(&mut self, share: Share) -> Result<()> {
        let batch_size = self.batch_size();
        // Noise of another length is no part of the batch.
        let noise =
            self.noise.iter().map(|(input, _)| input).filter(|&&input| self.whole[input].first() == Some(&batch_size));
        own_samples(share, batch_size)?;
        for &input in self.supplies.iter().flat_map(|supply| &supply.inputs).chain(noise) {
            self.shapes[input][0] = own_samples(share, self.whole[input][0])?.len();
        }
        self.share = share;
        Ok(())
    }

    fn seek(&mut self, seed: u64, start: Start<'_>) -> Result<Position> {
        let position = match start {
            Start::At(position) if position.len() == 1 + self.supplies.len() => position.to_vec(),
            Start::At(_) => return Err(Error::invalid("the checkpoint is of a run with another number of data sets")),
            Start::After(batches) => {
                let draws = self.supplies.iter().map(|supply| {
                    let first = scramble(seed).checked_rem(supply.random_start as u64).unwrap_or(0);
                    batches.saturating_mul(supply.batch_size as u64).saturating_add(first)
                });
                [batches].into_iter().chain(draws).collect()
            }
        };
        let open = |(one, &draws): (&Supply, &u64)| {
            Loader::share_of_training(
                &one.data,
                &one.transform,
                one.batching(seed),
                sextant_data::Position { draws },
                self.share,
            )
        };
        self.loaders = self.supplies.iter().zip(&position[1..]).map(open).collect::<Result<_>>()?;
        (self.seed, self.batches) = (seed, position[0]);
        Ok(position)
    }

    fn next(&mut self) -> Result<Batch> {
        let ended = || Err(Error::invalid("the training data has ended"));
        let parts = self.loaders.iter_mut().map(|loader| loader.next().unwrap_or_else(ended)).collect::<Result<_>>()?;
        let batch = self.assemble(self.batches, parts)?;
        self.batches = batch.end[0];
        Ok(batch)
    }

    fn fetch(&self, start: &[u64]) -> Result<Batch> {
        let parts =
            self.loaders.iter().zip(&start[1..]).map(|(one, &draws)| one.fetch(sextant_data::Position { draws }));
        self.assemble(start[0], parts.collect::<Result<_>>()?)
    }

    fn blame(&self, batch: &Batch, fault: Fault) -> Error {
        let mut supplies = self.supplies.iter().zip(&batch.indexes);
        match supplies.find(|(supply, indexes)| supply.inputs.contains(&fault.input) && fault.sample < indexes.len()) {
            Some((supply, indexes)) => supply.data.place(indexes[fault.sample]).blame(fault.error),
            None => fault.in_batch(),
        }
    }

    fn skipped(&self) -> usize {
        self.supplies.iter().map(|supply| supply.data.skipped()).sum()
    }
}
