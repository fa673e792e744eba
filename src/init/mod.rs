//! `AWS::CloudFormation::Init` as a typed, checked model.

mod model;

pub use model::*;
