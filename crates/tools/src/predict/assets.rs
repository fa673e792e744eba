//! Recognises the files that CDK uploads.

use cfn_boot_template::model::Location;
use sha2::{Digest, Sha256};

/// A stand-in for an asset's digest, made from its name. It is good for comparing, but is not the content's own.
pub fn asset_hash(location: &Location) -> Option<[u8; 32]> {
    let address = location.to_string();
    let (directory, name) = address.rsplit_once('/')?;
    let hash = name.split('.').next().filter(|hash| hash.len() == 64 && hash.bytes().all(|c| c.is_ascii_hexdigit()))?;
    (directory.contains("cdk-") && directory.contains("-assets-")).then(|| Sha256::digest(hash).into())
}
