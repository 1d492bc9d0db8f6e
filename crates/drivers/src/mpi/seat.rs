//! What a launcher tells a process of its place in a job, before MPI is started.

use std::ffi::OsString;

/// The two binary interfaces of MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Its handles are addresses.
    OpenMpi,
    /// Its handles are integers, as are those of Intel's, Microsoft's, Cray's and MVAPICH.
    Mpich,
}

/// A process's place among those that a launcher started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    /// From 0.
    pub rank: usize,
    /// The processes in all.
    pub ranks: usize,
    /// Among those on this machine.
    pub local_rank: usize,
    /// Those on this machine.
    pub local_ranks: usize,
    pub(super) family: Family,
}

impl Seat {
    /// None without a launcher, or with `SEXTANT_MPI=0`.
    pub fn own() -> Option<Self> {
        Self::from_variables(|name| std::env::var_os(name))
    }

    fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Option<Self> {
        // Slurm writes `4(x2),3` for the tasks of three machines.
        let leading = |text: OsString| text.to_str()?.split(['(', ',']).next()?.trim().parse::<usize>().ok();
        let number = |names: &[&str]| names.iter().find_map(|name| leading(variable(name)?));
        let launchers = [
            ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", Family::OpenMpi),
            ("PMI_RANK", "PMI_SIZE", Family::Mpich),
            ("PMIX_RANK", "SLURM_NTASKS", Family::OpenMpi),
        ];
        let found = |(rank, ranks, family)| Some((number(&[rank])?, number(&[ranks])?, family));
        let (rank, ranks, family) = launchers.into_iter().find_map(found)?;
        let local_rank =
            number(&["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PMI_LOCAL_RANK", "SLURM_LOCALID"]).unwrap_or(0);
        let local_ranks =
            number(&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PMI_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"]);
        let local_ranks = local_ranks.unwrap_or(1).max(local_rank.saturating_add(1));
        (rank < ranks && number(&["SEXTANT_MPI"]) != Some(0)).then_some(Self {
            rank,
            ranks,
            local_rank,
            local_ranks,
            family,
        })
    }

    /// Its share of this machine's cores, within those that the launcher bound it to.
    pub fn threads(&self) -> usize {
        let allowed = std::thread::available_parallelism().map_or(1, usize::from);
        // Where a quota allows fewer than the affinity does, all ranks share that quota.
        let shared = cores_of_launcher().filter(|_| cores_of("self").is_some_and(|own| own <= allowed));
        (shared.unwrap_or(0).max(allowed) / self.local_ranks).clamp(1, allowed)
    }
}

fn cores_of_launcher() -> Option<usize> {
    cores_of(&status("self", "PPid:")?)
}

fn cores_of(process: &str) -> Option<usize> {
    let digits = status(process, "Cpus_allowed:")?;
    Some(digits.chars().filter_map(|digit| digit.to_digit(16)).map(|bits| bits.count_ones() as usize).sum())
}

fn status(process: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launcher_is_understood() {
        let cases = [
            (
                "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=4 SLURM_LOCALID=0",
                Some([5, 8, 1, 4]),
            ),
            ("PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1", Some([2, 3, 0, 1])),
            ("PMIX_RANK=6 SLURM_NTASKS=11 SLURM_LOCALID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),3", Some([6, 11, 2, 4])),
            ("SLURM_PROCID=1 SLURM_NTASKS=2", None),
            ("PMI_RANK=2 PMI_SIZE=3 SEXTANT_MPI=0", None),
            ("PMI_RANK=3 PMI_SIZE=3", None),
        ];
        for (variables, expected) in cases {
            let find = |name: &str| {
                variables.split(' ').find_map(|one| Some(one.strip_prefix(name)?.strip_prefix('=')?.into()))
            };
            let seat =
                Seat::from_variables(find).map(|seat| [seat.rank, seat.ranks, seat.local_rank, seat.local_ranks]);
            assert_eq!(seat, expected, "{variables}");
        }
    }
}
