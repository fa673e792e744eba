//! A stand-in for AWS: the protocols of IMDS and of the services that cfn-boot calls. It checks no signature.
//!
//! It has no state. Its user answers each request of the `server` by choosing a protocol and supplying what that reads:
//! an `imds::Ec2Instance`, an `api::AwsAccount`, a `history::AccountHistory`, or the content of an `s3` object.

#![forbid(unsafe_code)]

pub mod api;
mod encoding;
pub mod history;
pub mod imds;
mod message;
pub mod s3;
pub mod server;

pub use encoding::{ApiError, ApiResult};
pub use message::{Incoming, Outgoing};
