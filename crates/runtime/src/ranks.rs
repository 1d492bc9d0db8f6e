//! The processes of an MPI job, kept in step so that one's failure is everyone's error and nobody waits for ever.
//!
//! Whatever they do together begins with a *meeting*: each gives a record of one size, and gets all. A rank that has
//! failed, or is exiting, goes to a meeting too and says so, whichever meeting the others are at. Only a rank that
//! fails between a meeting and the sums that follow it cannot: it exits without ending MPI, and the launcher ends the job.

use std::sync::{Mutex, OnceLock};

use sextant_drivers::{Mpi, Seat};
use sextant_graph::{Error, ErrorKind, Result, limits};

use crate::encoding::{self, Failure};
use crate::lock;

/// A record is a state, a topic, the number of values, and the first of them.
const RECORD: usize = 16;
const HEAD: usize = 3;
const PRESENT: f64 = 0.0;
const FAILED: f64 = 1.0;
const LEAVING: f64 = 2.0;

struct Group {
    /// None once it is ended.
    mpi: Option<Mpi>,
    /// Why there can be no more meetings.
    closed: Option<Error>,
    /// Whether the others may be in an operation that this rank has left, so that it must make no other.
    is_astray: bool,
    /// The message of the error that the last meeting ended with.
    agreed: Option<String>,
}

static GROUP: OnceLock<Result<Mutex<Group>>> = OnceLock::new();

extern "C" fn leave() {
    let Some(mut group) = GROUP.get().and_then(|group| group.as_ref().ok()?.try_lock().ok()) else { return };
    if group.is_astray || group.mpi.as_ref().is_none_or(Mpi::has_ended) {
        return;
    }
    drop(group.attend(LEAVING, "", &[], None));
    if let (false, Some(mpi)) = (group.is_astray, group.mpi.take()) {
        mpi.finish();
    }
}

fn astray() -> Error {
    Error::new(ErrorKind::Io, "this rank is out of step with the others after an earlier error, and must exit")
}

impl Group {
    fn call<T>(&mut self, operation: impl FnOnce(&mut Mpi) -> Result<T>) -> Result<T> {
        let result = self.mpi.as_mut().map_or_else(|| Err(astray()), operation);
        self.is_astray |= result.is_err();
        result
    }

    fn bytes_of(&mut self, root: usize, own: Vec<u8>) -> Result<Vec<u8>> {
        let mut len = (own.len() as u32).to_le_bytes();
        self.call(|mpi| {
            mpi.broadcast(&mut len, root)?;
            let mut bytes = own;
            bytes.resize(u32::from_le_bytes(len) as usize, 0);
            mpi.broadcast(&mut bytes, root).map(|()| bytes)
        })
    }

    /// Every rank's values, unless one has failed or left.
    fn attend(&mut self, state: f64, topic: &str, values: &[f64], failure: Option<&Error>) -> Result<Vec<Vec<f64>>> {
        self.closed.clone().or(self.is_astray.then(astray)).map_or(Ok(()), Err)?;
        let mut own = [0.0; RECORD];
        let given = [state, f64::from(crc32fast::hash(topic.as_bytes())), values.len() as f64]
            .into_iter()
            .chain(values.iter().copied());
        own.iter_mut().zip(given).for_each(|(slot, value)| *slot = value);
        let records = self.call(|mpi| mpi.gather(&own))?;
        let records = Vec::from_iter(records.chunks(RECORD));

        let first_in = |state: f64| records.iter().position(|record| record[0] == state);
        let left = first_in(LEAVING).map(|rank| {
            Error::invalid(format!("rank {rank} has exited while the others go on"))
                .with_help("every rank must do the same work")
        });
        self.closed = left.clone();
        let error = if let Some(rank) = first_in(FAILED) {
            let own =
                failure.map(|error| encoding::encode(&Failure::from(error.clone()))).transpose().unwrap_or_default();
            let error = Error::from(encoding::decode::<Failure>(&self.bytes_of(rank, own.unwrap_or_default())?)?);
            let is_common = records.iter().all(|record| record[0] == FAILED);
            Some(if is_common { error } else { error.prefixed(format_args!("rank {rank}: ")) })
        } else {
            let other = records.iter().position(|record| record[1..HEAD] != records[0][1..HEAD]);
            left.or(other.map(|rank| {
                Error::invalid(format!("ranks 0 and {rank} are doing different things (this one: {topic})"))
                    .with_help("give every rank the same version, arguments and files")
            }))
        };
        self.agreed = error.as_ref().map(|error| error.message().to_owned());
        error.map_or(Ok(()), Err)?;
        Ok(match values.len() {
            len if HEAD + len <= RECORD => records.iter().map(|record| record[HEAD..][..len].to_vec()).collect(),
            len => self.call(|mpi| mpi.gather(values))?.chunks(len).map(<[f64]>::to_vec).collect(),
        })
    }
}

/// The processes that work together; by default, this one alone. All must make the same calls in the same order.
#[derive(Clone, Copy, Default)]
pub struct Ranks(Option<(&'static Mutex<Group>, Seat)>);

impl std::fmt::Debug for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.count())
    }
}

impl Ranks {
    /// Those that a launcher started with this one, if any did. The first call starts MPI, which then ends at exit.
    pub fn join() -> Result<Self> {
        let Some(seat) = Seat::own() else { return Ok(Self::default()) };
        let start = || {
            let mpi = Mpi::start(seat)?;
            mpi.at_exit(leave);
            tracing::debug!("rank {} of {}, through {}", seat.rank, seat.ranks, mpi.title());
            Ok(Mutex::new(Group { mpi: Some(mpi), closed: None, is_astray: false, agreed: None }))
        };
        match GROUP.get_or_init(start) {
            Ok(group) => Ok(Self(Some((group, seat)))),
            Err(_) if seat.ranks == 1 => Ok(Self::default()),
            Err(error) => Err(error.clone()),
        }
    }

    /// Whether it is part of an MPI job, if only as its one rank.
    pub fn is_joined(self) -> bool {
        self.0.is_some()
    }

    /// From 0.
    pub fn rank(self) -> usize {
        self.0.map_or(0, |(_, seat)| seat.rank)
    }

    /// At least 1.
    pub fn count(self) -> usize {
        self.0.map_or(1, |(_, seat)| seat.ranks)
    }

    /// Each rank's values, of which all give as many.
    pub fn meet(self, topic: &str, values: &[f64]) -> Result<Vec<Vec<f64>>> {
        self.0.map_or_else(|| Ok(vec![values.to_vec()]), |(group, _)| lock(group).attend(PRESENT, topic, values, None))
    }

    /// The sum of each value over the ranks, with the same bits on all.
    pub fn total(self, topic: &str, values: &[f64]) -> Result<Vec<f64>> {
        let all = self.meet(topic, values)?;
        Ok((0..values.len()).map(|index| all.iter().map(|one| one[index]).sum()).collect())
    }

    /// Whether it holds on any rank.
    pub fn any(self, topic: &str, holds: bool) -> Result<bool> {
        Ok(if self.is_joined() { self.total(topic, &[holds.into()])?[0] > 0.0 } else { holds })
    }

    /// Tells the others of an error, unless it came from them. All then have the error of the first rank that failed.
    pub fn concede(self, error: Error) -> Error {
        let Some(mut group) = self.0.filter(|_| !self.is_common(&error)).map(|(group, _)| lock(group)) else {
            return error;
        };
        if group.is_astray || group.closed.is_some() {
            return error;
        }
        let agreed = group.attend(FAILED, "", &[], Some(&error)).err();
        // Its own has its cause too.
        agreed.filter(|agreed| agreed.message() != error.message()).unwrap_or(error)
    }

    /// Whether every rank has this error.
    pub fn is_common(self, error: &Error) -> bool {
        self.0
            .is_none_or(|(group, _)| lock(group).agreed.as_ref().is_some_and(|agreed| error.message().contains(agreed)))
    }

    /// The result, or else the error of any rank.
    pub fn agree<T>(self, topic: &str, result: Result<T>) -> Result<T> {
        let value = result.map_err(|error| self.concede(error))?;
        self.meet(topic, &[]).map(|_| value)
    }

    /// Replaces the bytes by rank 0's.
    pub(crate) fn follow_bytes(self, topic: &str, bytes: &mut [u8]) -> Result<()> {
        self.meet(&format!("{topic}, of {} bytes", bytes.len()), &[])?;
        self.0.map_or(Ok(()), |(group, _)| lock(group).call(|mpi| mpi.broadcast(bytes, 0)))
    }

    /// Rank 0's values.
    pub fn follow(self, topic: &str, values: &[f32]) -> Result<Vec<f32>> {
        let mut bytes = limits::reserved(size_of_val(values))?;
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self.follow_bytes(topic, &mut bytes)?;
        limits::collected(bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)))
    }

    /// Does work in which the others count on this rank's [`Self::sum`]s. It must follow a meeting, with nothing that
    /// can fail in between.
    pub(crate) fn in_step<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let set = |is_astray| self.0.iter().for_each(|(group, _)| lock(group).is_astray = is_astray);
        set(true);
        work().inspect(|_| set(false))
    }

    /// Replaces each value by its sum over the ranks.
    pub(crate) fn sum(self, values: &mut [f32]) -> Result<()> {
        self.0.map_or(Ok(()), |(group, _)| lock(group).call(|mpi| mpi.sum(values)))
    }

    /// The MPI library's title, and whether any thread may call it.
    pub(crate) fn library(self) -> Option<(String, bool)> {
        lock(self.0?.0).mpi.as_ref().map(|mpi| (mpi.title().to_owned(), mpi.allows_threads()))
    }
}
