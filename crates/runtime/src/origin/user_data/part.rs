//! One part of user data, and what cloud-init takes it for.

use cfn_boot_template::{self as template, INIT_KEY};

/// One part of a MIME message, or all of other user data.
#[derive(Default)]
pub struct Part {
    /// In lower case, such as `x-shellscript`. `None` if the user data is not a MIME message.
    pub(super) subtype: Option<String>,
    /// Its header announces parts, and it has none.
    pub(super) is_multipart: bool,
    pub file_name: Option<String>,
    pub merge_type: Option<String>,
    /// Decoded and decompressed.
    pub content: Vec<u8>,
    /// Where its body starts in the unpacked user data.
    pub offset: usize,
    /// Whether `content` stands there as it is, and not encoded or compressed.
    pub is_verbatim: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartKind<'a> {
    Script,
    PerBootScript,
    Boothook,
    CloudConfig,
    /// A `text/x-cfn-init` part.
    Document,
    /// A message inside the message, which is not opened.
    Message,
    /// A multipart message in which no line has the boundary.
    BrokenMultipart,
    /// With its MIME subtype.
    Other(&'a str),
    /// Neither a header nor its first line says what it is, so cloud-init ignores it.
    Unmarked,
}

impl PartKind<'_> {
    /// What the first line of a text makes it.
    pub fn by_start(text: &[u8]) -> Option<Self> {
        const BY_START: [(&str, PartKind); 8] = [
            ("#!", PartKind::Script),
            ("#cloud-config-archive", PartKind::Other("cloud-config-archive")),
            ("#cloud-config-jsonp", PartKind::Other("cloud-config-jsonp")),
            ("#cloud-config", PartKind::CloudConfig),
            ("#cloud-boothook", PartKind::Boothook),
            ("#include", PartKind::Other("x-include-url")),
            ("#part-handler", PartKind::Other("part-handler")),
            ("## template: jinja", PartKind::Other("jinja2")),
        ];
        let text = text.trim_ascii_start();
        BY_START.iter().find(|(start, _)| text.starts_with(start.as_bytes())).map(|(_, kind)| *kind)
    }
}

impl Part {
    /// What cloud-init takes it for. It trusts the first line over a type that says only "text" or "script".
    pub fn kind(&self) -> PartKind<'_> {
        let by_start = PartKind::by_start(&self.content);
        match self.subtype.as_deref() {
            _ if self.is_multipart => PartKind::BrokenMultipart,
            None | Some("plain" | "x-not-multipart" | "gzip" | "x-gzip") => by_start.unwrap_or(PartKind::Unmarked),
            Some("x-shellscript") => by_start.unwrap_or(PartKind::Script),
            Some("x-shellscript-per-once" | "x-shellscript-per-instance") => PartKind::Script,
            Some("x-shellscript-per-boot") => PartKind::PerBootScript,
            Some("cloud-boothook") => PartKind::Boothook,
            Some("cloud-config") => PartKind::CloudConfig,
            Some("x-cfn-init") => PartKind::Document,
            Some("rfc822") => PartKind::Message,
            Some(other) => PartKind::Other(other),
        }
    }

    /// Whether `cfn-boot run` takes its steps from it.
    pub fn is_document(&self) -> bool {
        self.kind() == PartKind::Document || (self.subtype.is_none() && is_document(&self.content))
    }
}

/// Whether a text has Init metadata. One with a syntax error still counts, so that the error is shown.
pub fn is_document(bytes: &[u8]) -> bool {
    let text = template::readable_text(bytes);
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let is_for_others =
        (first_line.starts_with("#!") && !first_line.contains("cfn-boot")) || first_line.starts_with("#cloud-");
    !is_for_others && text.lines().any(|line| line.contains(INIT_KEY) && !line.trim_start().starts_with('#'))
}
