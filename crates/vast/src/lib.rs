//! A client for the API of vast.ai, which rents out GPU machines. It is a crate of its own because
//! both ends of a rental need it: the host rents the machine, and the runner destroys the machine
//! at its deadline in case the host never comes back.

pub mod api;
pub mod http;
