//! Reported while the document is read, so a boot reports it too.

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;

pub const RULE: Definition = Definition {
    reason: "The limits are far above the size of any real template, and docs/reference/check-and-plan.md lists them. \
        Aliases and functions count at their expanded size.",
    frame: Frame::Template,
    bad: "a: &a [x, x, x, x, x, x, x, x, x, x, x]
b: &b [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a]
c: &c [*b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b]
d: &d [*c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c]
e: &e [*d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d]
f: &f [*e, *e, *e, *e, *e, *e, *e, *e, *e, *e, *e]",
    good: Good::TextIn(Frame::Config, "files: {/etc/a: &a {content: x}, /etc/b: *a}"),
    checks: &[ForEach::Boot(sets_together)],
};

/// Each config set is within the limit by itself, and one call can choose several.
fn sets_together(boot: &Boot, lint: &mut Lint) {
    lint.findings.extend(boot.exceeded_limit.clone());
}
