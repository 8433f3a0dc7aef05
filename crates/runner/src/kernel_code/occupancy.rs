//! Computes a CUDA kernel's theoretical occupancy, from the limits that NVIDIA states for each compute
//! capability.

use bench_core::model::{KernelResources, Occupancy, OccupancyLimit};

const WARP_THREADS: u64 = 32;
/// A multiprocessor has this many schedulers, each with its own registers.
const SCHEDULERS: u64 = 4;
const REGISTERS_PER_SCHEDULER: u64 = 16 << 10;
const REGISTER_GRANULARITY: u64 = 256;

/// Returns a multiprocessor's most warps, most blocks and KiB of shared memory.
fn limits(capability: u32) -> Option<[u64; 3]> {
    Some(match capability {
        70 | 72 => [64, 32, 96],
        75 => [32, 16, 64],
        80 => [64, 32, 164],
        86 => [48, 16, 100],
        87 => [48, 16, 164],
        89 | 120 | 121 => [48, 24, 100],
        90 | 100 | 103 => [64, 32, 228],
        _ => return None,
    })
}

/// Returns the occupancy of blocks of `threads`, or `None` for a GPU whose limits are not known.
pub fn of(capability: u32, threads: u64, resources: KernelResources) -> Option<Occupancy> {
    let [max_warps, max_blocks, shared_kib] = limits(capability)?;
    let warps = threads.div_ceil(WARP_THREADS).max(1);
    let registers =
        (resources.registers.max(1) * WARP_THREADS).next_multiple_of(REGISTER_GRANULARITY);
    // Since Ampere, the driver keeps 1 KiB of each block's shared memory for itself.
    let shared = match capability {
        ..80 => resources.shared_bytes.max(1).next_multiple_of(256),
        _ => (resources.shared_bytes + 1024).next_multiple_of(128),
    };
    let by_limit = [
        (max_blocks.min(max_warps / warps), OccupancyLimit::BlockSize),
        (
            REGISTERS_PER_SCHEDULER / registers * SCHEDULERS / warps,
            OccupancyLimit::Registers,
        ),
        ((shared_kib << 10) / shared, OccupancyLimit::SharedMemory),
    ];
    let (blocks, limit) = by_limit.into_iter().min_by_key(|(blocks, _)| *blocks)?;
    Some(Occupancy {
        pct: (1000.0 * (blocks * warps) as f64 / max_warps as f64).round() / 10.0,
        limit,
    })
}

#[cfg(test)]
mod tests {
    use super::{OccupancyLimit::*, *};

    #[test]
    fn the_scarcest_resource_sets_the_occupancy() {
        for (capability, threads, registers, shared_bytes, pct, limit) in [
            (90, 1024, 64, 0, 50.0, Registers),
            (90, 1024, 51, 0, 50.0, Registers),
            (90, 256, 32, 0, 100.0, BlockSize),
            (90, 32, 16, 0, 50.0, BlockSize),
            (90, 128, 32, 48 << 10, 25.0, SharedMemory),
            (86, 1024, 16, 0, 66.7, BlockSize),
        ] {
            let resources = KernelResources {
                registers,
                shared_bytes,
                local_bytes: 0,
            };
            assert_eq!(
                of(capability, threads, resources),
                Some(Occupancy { pct, limit })
            );
        }
    }
}
