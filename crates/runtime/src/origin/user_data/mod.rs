//! User data as cloud-init reads it: plain or gzipped, and whole or as the parts of a MIME message.

mod calls;
mod defect;
mod installer;
mod mime;
mod part;

pub use calls::{ApplyingCall, calls, shell_line};
pub use defect::Defect;
pub use installer::Installer;
pub use mime::{gunzip, split};
pub(super) use mime::{is_mime, unpacked};
pub(super) use part::is_document;
pub use part::{Part, PartKind};

use crate::{Failure, Result};

/// EC2's limit, before base64.
pub const LARGEST_USER_DATA: usize = 16 << 10;

/// `None` if it contains only other things, such as the script that called us.
pub fn document_in(user_data: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(parts(user_data)?.into_iter().find(Part::is_document).map(|part| part.content))
}

pub fn parts(user_data: &[u8]) -> Result<Vec<Part>> {
    split(user_data).map_err(|finding| Failure::new(finding).during("cannot read the user data"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOCUMENT: &str = "AWS::CloudFormation::Init: {config: {files: {/é: {content: x}}}}\n";

    fn found(user_data: &str) -> Option<String> {
        document_in(user_data.as_bytes()).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_script_that_mentions_the_key_is_not_a_document() {
        assert_eq!(found(&format!("#!/bin/sh\ncat >x <<E\n{DOCUMENT}E\n")), None);
        assert_eq!(found(&format!("#cloud-config\nwrite_files:\n- content: |\n    {DOCUMENT}")), None);
        assert!(found(&format!("#!/usr/bin/cfn-boot run\n{DOCUMENT}")).is_some());
    }

    #[test]
    fn a_mime_part_keeps_its_bytes_whatever_charset_it_declares() {
        let message = format!(
            "Content-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\nContent-Type: text/x-shellscript\r\n\r\n#!/bin/sh\r\n\
             --B\r\nContent-Type: Text/X-Cfn-Init; charset=us-ascii\r\n\r\n{DOCUMENT}\r\n--B--\r\n"
        );
        assert_eq!(found(&message).as_deref(), Some(DOCUMENT));
        assert_eq!(found(&message.replace("X-Cfn-Init", "plain")), None);
    }

    #[test]
    fn a_part_needs_no_empty_line_after_its_headers_and_no_last_boundary() {
        let message = "Content-Type: multipart/mixed; boundary=B\n--B\nContent-Type: text/x-shellscript\n#!/bin/sh\na\n\
                       --B\nContent-Type: text/cloud-config\n\nruncmd: [b]\n";
        let parts = parts(message.as_bytes()).unwrap();
        let found: Vec<_> = parts.iter().map(|part| (part.kind(), part.content.trim_ascii(), part.offset)).collect();
        let at = |text| message.find(text).unwrap();
        let script = (PartKind::Script, &b"#!/bin/sh\na"[..], at("#!"));
        assert_eq!(found, [script, (PartKind::CloudConfig, b"runcmd: [b]", at("runcmd"))]);
    }
}
