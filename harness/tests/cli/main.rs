//! The commands, run as a user runs them. One module a command; helpers in `support`.

mod libraries;
mod support;

mod conversions;
mod engines;
mod false_greens;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod functions;
mod gate;
#[cfg(target_os = "linux")]
mod guest;
mod history;
mod init;
mod inputs;
mod layouts;
#[cfg(target_os = "linux")]
mod numa;
#[cfg(target_os = "linux")]
mod offsets;
mod paging;
mod report;
mod run;
mod shell;
mod tune;
#[cfg(target_os = "linux")]
mod verification;
mod why;
