//! Reported while the document is read, so a boot reports it too.

use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::Boot;

pub const RULE: Definition = Definition {
    reason: "The limits are far above any real template: see the page on templates. Aliases and functions count \
        as what they expand to.",
    bad: Example::Template(
        "a: &a [x, x, x, x, x, x, x, x, x, x, x]
b: &b [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a, *a]
c: &c [*b, *b, *b, *b, *b, *b, *b, *b, *b, *b, *b]
d: &d [*c, *c, *c, *c, *c, *c, *c, *c, *c, *c, *c]
e: &e [*d, *d, *d, *d, *d, *d, *d, *d, *d, *d, *d]
f: &f [*e, *e, *e, *e, *e, *e, *e, *e, *e, *e, *e]",
    ),
    good: Example::Config("files: {/etc/a: &a {content: x}, /etc/b: *a}"),
    checks: &[Check::Boot(sets_together)],
};

/// Each config set is within the limit by itself, and one call can choose several.
fn sets_together(boot: &Boot, lint: &mut Lint) {
    lint.extend(boot.exceeded_limit.iter());
}
