//! What the scripts of a document are read with.

use super::Budget;
use cfn_boot_runtime::flags::CallReader;
use cfn_boot_template::Document;

pub struct Tools {
    pub budget: Budget,
    pub(super) calls: CallReader,
}

impl Tools {
    pub fn new(document: &Document) -> Self {
        Self { budget: Budget::new(document), calls: CallReader::default() }
    }
}
