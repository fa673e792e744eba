//! Man pages and shell completions, generated from the flags so that they stay up to date.

use std::path::PathBuf;
use std::{fs, io};

use clap::Args;
use clap_complete::Shell;

use cfn_boot_runtime::{OrFail, Result};

/// Write man pages and shell completions, laid out as in /usr/share
#[derive(Args)]
pub struct ManualsFlags {
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn main(flags: &ManualsFlags, mut command: clap::Command) -> Result<u8> {
    let completions = [
        (Shell::Bash, "bash-completion/completions/cfn-boot"),
        (Shell::Zsh, "zsh/site-functions/_cfn-boot"),
        (Shell::Fish, "fish/vendor_completions.d/cfn-boot.fish"),
    ];
    let mut write = || -> io::Result<()> {
        let pages = flags.directory.join("man/man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(command.clone(), pages)?;
        for (shell, name) in completions {
            let (path, mut script) = (flags.directory.join(name), Vec::new());
            clap_complete::generate(shell, &mut command, "cfn-boot", &mut script);
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, script))?;
        }
        Ok(())
    };
    write().map(|()| 0).or_fail(|| format!("cannot write to {}", flags.directory.display()))
}
