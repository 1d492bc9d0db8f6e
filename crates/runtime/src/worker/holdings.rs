//! A worker's side of a remote device: the objects that it holds, and what it does with them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use ciborium::Value;
use sextant_graph::{Error, ErrorKind, Result, Weight, limits};
use sextant_plan::{Address, Call, Handle, Kernel};

use super::server::{proving, value};
use super::wire::{Chosen, Object, Order, Service, Spot};
use crate::encoding::Failure;
use crate::selection::{Built, select_here};
use crate::weights::{DeviceWeights, Form, Wanted};
use crate::{Settings, Target, lock};

trait Medium: Read + Write + Seek + Send {}

impl<T: Read + Write + Seek + Send> Medium for T {}

/// A filter as it arrived. It lies in a file with no name, so that it takes no memory, and need not travel again when
/// a kernel for another size wants it packed otherwise.
#[derive(Clone)]
struct Kept {
    medium: Arc<Mutex<Box<dyn Medium>>>,
    /// In floats.
    start: u64,
    len: usize,
}

impl Kept {
    /// In memory where no folder has the room.
    fn all(lens: &[usize], cache_dir: Option<&Path>) -> Result<Vec<Self>> {
        let total: u64 = lens.iter().map(|&len| len as u64).sum();
        let filled = |folder: &Path| -> io::Result<File> {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::tempfile_in(folder)?;
            io::copy(&mut io::repeat(0).take(4 * total), &mut file).map(|_| file)
        };
        let in_memory = || limits::filled(usize::try_from(4 * total).unwrap_or(usize::MAX), 0u8);
        let medium: Box<dyn Medium> =
            match cache_dir.into_iter().chain([&*std::env::temp_dir()]).find_map(|it| filled(it).ok()) {
                Some(file) => Box::new(file),
                None => Box::new(io::Cursor::new(in_memory()?)),
            };
        let (medium, mut end) = (Arc::new(Mutex::new(medium)), 0);
        let next = |&len: &usize| {
            end += len as u64;
            Self { medium: medium.clone(), start: end - len as u64, len }
        };
        Ok(lens.iter().map(next).collect())
    }

    fn access(&self, offset: usize, len: usize, copy: impl FnOnce(&mut dyn Medium) -> io::Result<()>) -> Result<()> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Error::invalid("that range lies outside the weight"));
        }
        let mut medium = lock(&self.medium);
        let copied = medium.seek(SeekFrom::Start(4 * (self.start + offset as u64))).and_then(|_| copy(&mut **medium));
        copied.map_err(|cause| Error::new(ErrorKind::Io, format!("the worker cannot keep the weights: {cause}")))
    }

    fn write(&self, offset: usize, values: &[f32]) -> Result<()> {
        let mut bytes = limits::reserved(size_of_val(values))?;
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self.access(offset, values.len(), |medium| medium.write_all(&bytes))
    }

    fn weight(self, shape: &[usize]) -> Result<Weight> {
        Weight::from_ranges(shape, move |offset, values| {
            let mut bytes = limits::filled(size_of_val(values), 0u8)?;
            self.access(offset, values.len(), |medium| medium.read_exact(&mut bytes))?;
            values.iter_mut().zip(bytes.as_chunks().0).for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes));
            Ok(())
        })
    }
}

enum Held {
    /// A buffer or a recording.
    Handle(Handle),
    Kernel(Kernel),
    Weight(Kept),
}

#[derive(Default)]
pub struct Holdings {
    objects: HashMap<Object, Held>,
    made: Object,
}

fn unknown() -> Error {
    Error::invalid("the worker holds no such object")
}

impl Holdings {
    fn add(&mut self, held: Held) -> Object {
        self.made += 1;
        self.objects.insert(self.made, held);
        self.made
    }

    fn handle(&self, object: Object) -> Result<Handle> {
        if let Some(Held::Handle(handle)) = self.objects.get(&object) { Ok(handle.clone()) } else { Err(unknown()) }
    }

    fn kernel(&self, object: Object) -> Result<&Kernel> {
        if let Some(Held::Kernel(kernel)) = self.objects.get(&object) { Ok(kernel) } else { Err(unknown()) }
    }

    fn kept(&self, object: Object) -> Result<&Kept> {
        if let Some(Held::Weight(kept)) = self.objects.get(&object) { Ok(kept) } else { Err(unknown()) }
    }

    fn address(&self, (buffer, offset): Spot) -> Result<Address> {
        Ok(Address { buffer: self.handle(buffer)?, offset })
    }

    fn calls(&self, orders: Vec<Order>) -> Result<Vec<Call>> {
        let call = |Order { code, views, filter, scratch }| {
            Ok(Call {
                code: self.kernel(code)?.code.clone(),
                views: views.into_iter().map(|spot| self.address(spot)).collect::<Result<_>>()?,
                filter: filter.map(|filter| self.handle(filter)).transpose()?,
                scratch: self.handle(scratch)?,
            })
        };
        orders.into_iter().map(call).collect()
    }

    fn chosen(&mut self, Built { variant, kernel, form, checked, .. }: Built) -> Chosen {
        let packing =
            if let Form::Packed(packing) = &form { Some((format!("{packing:?}"), form.len(0))) } else { None };
        let Kernel { scratch, error_growth, precision, compiled, .. } = kernel;
        Chosen {
            code: self.add(Held::Kernel(kernel)),
            variant,
            packing,
            scratch,
            error_growth,
            precision,
            compiled,
            checked,
        }
    }

    /// `floats` are the request's, and become the answer's. `advance` is called after each part of a long job.
    pub fn serve(
        &mut self,
        target: Option<&Target>,
        service: Service,
        floats: &mut Vec<f32>,
        advance: &(dyn Fn() + Sync),
    ) -> Result<Value> {
        let (proving, given) = (proving(target)?, std::mem::take(floats));
        let (device, settings) =
            (&*proving.device, target.map(|target| (*target.settings).clone()).unwrap_or_default());
        match service {
            Service::Release(objects) => {
                objects.iter().for_each(|object| drop(self.objects.remove(object)));
                value(())
            }
            Service::Allocate(len) => value(self.add(Held::Handle(device.allocate(len)?))),
            Service::Write(spot) => value(match self.kept(spot.0) {
                Ok(kept) => kept.write(spot.1, &given),
                Err(_) => device.write(&self.address(spot)?, &given),
            }?),
            Service::Read(spot, len) => {
                *floats = limits::filled(len, 0.0)?;
                value(device.read(&self.address(spot)?, floats)?)
            }
            Service::Select { steps, unchecked } => {
                let built = select_here(proving, &Settings { unchecked, ..settings }, &Vec::from_iter(&steps), advance);
                let chosen = built.map(|all| Vec::from_iter(all.into_iter().map(|built| self.chosen(built))));
                value(chosen.map_err(|(step, error)| (step, Failure::from(error))))
            }
            Service::Keep(lens) => {
                let all = Kept::all(&lens, settings.cache_dir.as_deref())?;
                value(Vec::from_iter(all.into_iter().map(|kept| self.add(Held::Weight(kept)))))
            }
            Service::Pack(filters) => {
                let mut buffers = Vec::new();
                for (weight, shape, kernel) in filters {
                    let wanted = Wanted {
                        weight: self.kept(weight)?.clone().weight(&shape)?,
                        form: Form::of(self.kernel(kernel)?),
                    };
                    buffers.extend(DeviceWeights::default().provide(device, &[wanted], settings.threads)?);
                    advance();
                }
                value(Vec::from_iter(buffers.into_iter().map(|buffer| self.add(Held::Handle(buffer)))))
            }
            Service::Record(orders) => value(self.add(Held::Handle(device.record(&self.calls(orders)?)?))),
            Service::Run(recording, times) => value(device.timed_run(&self.handle(recording)?, times)?),
            Service::Time(orders) => value(device.time(&self.calls(orders)?)?),
            Service::PeakRate => value(device.peak_rate()?),
            Service::Mark(step, variant, standing) => {
                proving.mark(&step, &variant, standing);
                value(())
            }
        }
    }
}
