//! Users and groups by name. A name that is not in the files is looked up with `getent`, which can reach SSSD and systemd.

use std::fs;
use std::process::Command;

use super::programs;
use cfn_boot_runtime::{Failure, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct LocalUser {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
    pub shell: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LocalGroup {
    pub name: String,
    pub gid: u32,
    pub members: Vec<String>,
}

pub fn user(name: &str) -> Option<LocalUser> {
    parse_user(&line("passwd", name)?)
}

pub fn group(name: &str) -> Option<LocalGroup> {
    parse_group(&line("group", name)?)
}

pub fn own_home() -> Option<String> {
    nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()?.map(|user| user.dir.to_string_lossy().into_owned())
}

/// The groups that `usermod` manages.
pub fn local_groups() -> Vec<LocalGroup> {
    database("group").lines().filter_map(parse_group).collect()
}

/// The names in a database with their ids, without asking any service.
pub fn local_ids(database_name: &str) -> std::collections::HashMap<String, u32> {
    let id = |line: &str| Some((line.split(':').next()?.to_owned(), line.split(':').nth(2)?.parse().ok()?));
    database(database_name).lines().rev().filter_map(id).collect()
}

fn database(name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/etc/{name}")).unwrap_or_default()).into_owned()
}

fn line(database_name: &str, name: &str) -> Option<String> {
    let named = |text: String| text.lines().find(|line| line.split(':').next() == Some(name)).map(str::to_owned);
    named(database(database_name)).or_else(|| {
        let answer = programs::ask_if_installed("getent", &[database_name, "--", name])?;
        // getent treats a number as an id, and a directory service may answer with another spelling of the name.
        (answer.succeeded() && name.parse::<u32>().is_err()).then_some(answer.text)
    })
}

fn parse_user(line: &str) -> Option<LocalUser> {
    let [_, _, uid, gid, _, home, shell] = line.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(LocalUser { uid: uid.parse().ok()?, gid: gid.parse().ok()?, home: home.to_owned(), shell: shell.to_owned() })
}

fn parse_group(line: &str) -> Option<LocalGroup> {
    let [name, _, gid, members] = line.split(':').collect::<Vec<_>>()[..] else { return None };
    let members = members.split(',').map(str::to_owned).collect();
    Some(LocalGroup { name: name.to_owned(), gid: gid.parse().ok()?, members })
}

/// Runs a script as another user.
pub fn shell_as(name: &str, script: &str) -> Result<Command> {
    let account =
        user(name).ok_or_else(|| Failure::new(format!("there is no user {name:?}; declare it under users")))?;
    let own_uid = nix::unistd::geteuid();
    if account.uid == own_uid.as_raw() && !own_uid.is_root() {
        return Ok(programs::command("/bin/sh", ["-c", script]));
    }
    // Accounts made by the users section have no login shell.
    let has_no_shell = ["/nologin", "/false"].iter().any(|end| account.shell.ends_with(end));
    let shell = if has_no_shell { &["-s", "/bin/sh"][..] } else { &[] };
    Ok(programs::command(programs::require(&["su"])?, [shell, &["-c", script, "--", name]].concat()))
}
