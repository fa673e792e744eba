//! Facts about this machine and this boot.

use std::fs;

/// Lets a test simulate a reboot.
const BOOT_ID_VARIABLE: &str = "CFN_BOOT_BOOT_ID";

pub fn boot_id() -> Option<String> {
    std::env::var(BOOT_ID_VARIABLE).ok().or_else(|| read("/proc/sys/kernel/random/boot_id"))
}

/// Distinguishes this machine from a copy of its disk, without asking IMDS. On Nitro it is the instance id.
pub fn hardware_id() -> Option<String> {
    read("/sys/class/dmi/id/board_asset_tag")
        .filter(|tag| tag.starts_with("i-"))
        .or_else(|| read("/sys/class/dmi/id/product_uuid"))
}

/// Whether that hardware id is surely another instance's. Only on Nitro does an instance keep its own across a stop.
pub fn is_other_instance(theirs: &str) -> bool {
    theirs.starts_with("i-") && hardware_id().is_some_and(|ours| ours.starts_with("i-") && ours != theirs)
}

pub fn host_name() -> String {
    nix::unistd::gethostname().map_or_else(|_| "localhost".to_owned(), |name| name.to_string_lossy().into_owned())
}

/// Static glibc crashes on loading the modules that EC2 images list in nsswitch.conf, so it must use
/// only those built in. Call this before any thread starts.
pub fn use_built_in_name_lookups() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in
            [(c"passwd", c"files"), (c"group", c"files"), (c"services", c"files"), (c"hosts", c"files dns")]
        {
            // SAFETY: both are static C strings, and no other thread is looking a name up yet.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

fn read(path: &str) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}
