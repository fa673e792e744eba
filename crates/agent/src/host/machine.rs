//! Facts about this machine and this boot.

use std::fs;

use serde::{Deserialize, Serialize};

use cfn_boot_runtime::aws::Aws;

/// Lets a test simulate a reboot.
const BOOT_ID_VARIABLE: &str = "CFN_BOOT_BOOT_ID";

pub fn boot_id() -> Option<String> {
    std::env::var(BOOT_ID_VARIABLE).ok().or_else(|| read("/proc/sys/kernel/random/boot_id"))
}

/// Distinguishes this machine from a copy of its disk, without asking IMDS. On Nitro it is the instance id.
pub fn hardware_id() -> Option<String> {
    let instance_id = read("/sys/class/dmi/id/board_asset_tag").filter(|tag| tag.starts_with("i-"));
    instance_id.or_else(|| read("/sys/class/dmi/id/product_uuid"))
}

/// Which machine this is. It tells an instance from the one that built its image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineId {
    pub instance_id: Option<String>,
    pub hardware_id: Option<String>,
}

impl MachineId {
    pub fn here(instance_id: Option<String>) -> Self {
        Self { instance_id, hardware_id: hardware_id() }
    }

    /// It makes no request, so it has the instance's id only if something else has needed that.
    pub fn own(aws: &Aws) -> Self {
        Self::here(aws.imds.identity().instance.map(|instance| instance.id))
    }

    /// Whether the two are one machine, by the first kind of id that both have.
    pub fn matches(&self, other: &Self) -> Option<bool> {
        let instances = self.instance_id.as_ref().zip(other.instance_id.as_ref());
        instances.or(self.hardware_id.as_ref().zip(other.hardware_id.as_ref())).map(|(one, other)| one == other)
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.matches(other) == Some(false)
    }

    /// `differs_from`, without the hardware ids that can change across a stop. Only those of Nitro do not.
    pub fn surely_differs_from(&self, other: &Self) -> bool {
        let lasting =
            |id: &Self| Self { hardware_id: id.hardware_id.clone().filter(|id| id.starts_with("i-")), ..id.clone() };
        lasting(self).differs_from(&lasting(other))
    }

    pub(crate) fn add(&mut self, newer: &Self) {
        self.instance_id = newer.instance_id.clone().or(self.instance_id.take());
        self.hardware_id = newer.hardware_id.clone().or(self.hardware_id.take());
    }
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
