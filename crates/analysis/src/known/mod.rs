//! Facts about distributions, packages and AWS. Lists are separated by spaces.

pub mod aws_cli;
pub mod aws_commands;
pub mod foreign;
pub mod packages;
pub mod settings;
pub mod software;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thing {
    User,
    Group,
    Path,
    Unit,
    /// Known by its name alone.
    Program,
}
