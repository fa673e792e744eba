//! The one answer to which resource gets a run's signal.

use super::{Record, Request, StackSignal};
use crate::signal::TargetKind;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_runtime::http;
use cfn_boot_runtime::origin::{Finder, Origin};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum StackTarget {
    /// The instance has yet to say. A failure to ask leaves it so, and the signal pending.
    #[default]
    Unknown,
    /// The flags or the user data show that there is none.
    Nobody,
    Resource(Resource),
}

impl StackTarget {
    /// What the flags alone say.
    pub fn of(request: &Request) -> Self {
        match (&request.stack_signal, &request.stack, &request.selection.resource) {
            (StackSignal::No, ..) => Self::Nobody,
            (StackSignal::To(name), Some(stack), _) | (StackSignal::Default, Some(stack), Some(name)) => {
                Self::Resource(Resource { stack: stack.clone(), name: name.clone() })
            }
            (StackSignal::Default, None, _) if !matches!(request.origin, Origin::Stack | Origin::Automatic) => {
                Self::Nobody
            }
            _ => Self::Unknown,
        }
    }

    /// Asks the instance for what the flags leave open, and never returns `Unknown`.
    /// `in_document` is the resource that a template's metadata came from.
    pub async fn resolve(request: &Request, finder: &Finder<'_>, in_document: Option<&str>) -> http::Result<Self> {
        match (Self::of(request), &request.stack_signal) {
            (Self::Unknown, StackSignal::To(name)) => finder.resource(Some(name)).await.map(Self::Resource),
            (Self::Unknown, _) if request.stack.is_some() => finder.resource(in_document).await.map(Self::Resource),
            (Self::Unknown, _) if finder.reads_stack(&request.origin).await? => finder.own().await.map(Self::Resource),
            (Self::Unknown, _) => Ok(Self::Nobody),
            (known, _) => Ok(known),
        }
    }

    pub fn to_record(&self) -> Option<Record> {
        match self {
            Self::Unknown => None,
            Self::Nobody => Some(Record::Located { resource: None }),
            Self::Resource(resource) => Some(Record::Located { resource: Some(resource.clone()) }),
        }
    }
}

impl Request {
    /// `Stack` is listed too while its target is unknown.
    pub fn targets(&self) -> Vec<TargetKind> {
        let is_wanted = |kind: &TargetKind| match kind {
            TargetKind::Stack => StackTarget::of(self) != StackTarget::Nobody,
            other => self.other_targets.get(*other).is_some(),
        };
        TargetKind::ALL.into_iter().filter(is_wanted).collect()
    }
}
