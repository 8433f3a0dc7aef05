//! The larger benchmarks of bench's own overhead: rebuilding, running on other machines, and a
//! comparison with hyperfine. They are separate from the rest because they need external tools such
//! as cargo, Docker or a cluster.

pub mod attempts;
pub mod building;
pub mod explaining;
pub mod forking;
pub mod hyperfine;
pub mod places;
pub mod watching;
