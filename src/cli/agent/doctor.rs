//! `cfn-boot doctor`.

use std::collections::BTreeSet;
use std::sync::Arc;

use url::Url;

use crate::cli::flags::{SourceFlags, given};
use cfn_boot_runtime::aws::endpoint::AwsService;
use cfn_boot_runtime::aws::{Aws, cloudformation, s3};
use cfn_boot_runtime::diagnosis::{self, Check, Verdict};
use cfn_boot_runtime::fetch::Fetcher;
use cfn_boot_runtime::origin::{Finder, Found, Origin};
use cfn_boot_runtime::{Result, http, log};
use cfn_boot_template::model::{Action, Content, File, Location};
use cfn_boot_template::plan;

/// Prints each check as it is made, since a broken link takes seconds to show.
#[derive(Default)]
struct Examination {
    broken: usize,
    has_clock: bool,
}

impl Examination {
    /// Returns whether none of them failed.
    fn show(&mut self, checks: impl IntoIterator<Item = Check>) -> bool {
        let before = self.broken;
        for check in checks {
            if check.is_about_clock() && std::mem::replace(&mut self.has_clock, true) {
                continue;
            }
            self.broken += usize::from(check.verdict == Verdict::Broken);
            log::print(log::fit_to_show(&format!("{check}\n")));
        }
        self.broken == before
    }
}

pub fn main(source: &SourceFlags) -> Result<u8> {
    let (aws, mut origin) = (Aws::for_query(None, source.aws.access()), source.origin()?);
    let mut examination = Examination::default();
    let has_imds = examination.show(diagnosis::imds(&aws));
    let credentials = diagnosis::credentials(&aws);
    let can_sign = has_imds || credentials.verdict == Verdict::Good;
    examination.show([credentials]);
    let endpoint = if has_imds || aws.access.region.is_some() || aws.access.url.is_some() {
        http::block_on(cloudformation::endpoint(&aws, &given(&source.stack).unwrap_or_default()))
    } else {
        Err(http::Error::permanent("the region is not known"))
    };
    let reaches_stack = examination.show(match endpoint {
        Ok(url) => diagnosis::reach(&aws, &url),
        Err(error) => vec![Check::broken("CloudFormation", error, "pass --region")],
    });
    if has_imds && origin == Origin::Automatic {
        origin = Finder::origin_of(&Finder::new(&aws, None, &source.selection()?).own_calls().unwrap_or_default());
    }
    let is_document = matches!(origin, Origin::Document(_) | Origin::Stdin);
    if is_document || (can_sign && (reaches_stack || origin == Origin::UserData)) {
        if let Err(failure) = examine_metadata(source, &origin, &aws, &mut examination) {
            let advice = match origin {
                Origin::Automatic => {
                    "give the metadata's location, as in cfn-boot doctor s3://BUCKET/KEY, or --stack and --resource"
                }
                Origin::Document(_) => "check the location, --region, and that the instance's role may read it",
                _ => "check --stack, --resource and --region, or the FILE",
            };
            examination.show([Check::broken("metadata", failure, advice)]);
        }
    } else {
        log::print("      the metadata, its secrets and its download hosts cannot be checked until that is fixed\n");
    }
    Ok(u8::from(examination.broken > 0))
}

fn examine_metadata(
    source: &SourceFlags,
    origin: &Origin,
    aws: &Arc<Aws>,
    examination: &mut Examination,
) -> Result<()> {
    let found = Finder::new(aws, given(&source.stack).as_deref(), &source.selection()?).find(origin)?;
    found.require_metadata()?;
    let built = plan::build_all(&found.loaded.resolved);
    examination.show([judge(&found)]);
    let actions = built.configs.values().flatten().filter(|item| !item.has_unknowns).map(|item| &*item.action);
    let locations = Vec::from_iter(actions.flat_map(locations));
    let mut unreachable = BTreeSet::from_iter(locations.iter().filter_map(|location| host_of(aws, location)));
    unreachable.retain(|url| !examination.show(diagnosis::reach(aws, url)));
    let fetcher = Fetcher::new(aws.clone(), &[]);
    for (index, secret) in locations.iter().enumerate().filter(|(_, location)| location.is_secret()) {
        if locations[..index].contains(secret) || host_of(aws, secret).is_some_and(|url| unreachable.contains(&url)) {
            continue;
        }
        examination.show([match fetcher.read_all(&secret.clone().into(), None) {
            Ok(_) => Check::good("secret", format!("{secret} can be read")),
            Err(failure) => Check::broken("secret", failure, "check its name, the instance's role and its KMS key"),
        }]);
    }
    log::print("      not checked: whether each download is allowed, package repositories, and what commands call\n");
    Ok(())
}

fn judge(found: &Found) -> Check {
    let (resolved, sets) = (&found.loaded.resolved, &found.loaded.config_sets);
    let built = if sets.is_empty() { plan::build_all(resolved) } else { plan::build(resolved, sets) };
    match built.findings.iter().find(|finding| finding.is_error()) {
        Some(error) => Check::broken("metadata", found.describe(error), "run cfn-boot check on the template"),
        None => Check::good("metadata", format!("read, with {}", log::counted(built.configs.len(), "config"))),
    }
}

fn locations(action: &Action) -> Vec<Location> {
    let mut all = match action {
        Action::Packages(packages) => {
            packages.wanted.values().flatten().filter_map(|place| Location::parse(place).ok()).collect()
        }
        Action::File(File { content: Content::WithSecrets(template), .. }) => {
            template.secrets.values().cloned().collect()
        }
        Action::Command(command) => command.secrets.values().cloned().collect(),
        _ => Vec::new(),
    };
    all.extend(action.download().map(|download| download.location.clone()));
    all
}

fn host_of(aws: &Aws, location: &Location) -> Option<Url> {
    let url = http::block_on(async {
        match location {
            Location::Web(url) => http::parse_url(url),
            Location::S3 { bucket, key } => Ok(s3::Object::named(aws, bucket, key).await?.url),
            Location::Parameter(name) => AwsService::Ssm.url(&aws.region_of(name).await?).await,
            Location::Secret(id) => AwsService::SecretsManager.url(&aws.region_of(id).await?).await,
            Location::Local(_) => Err(http::Error::permanent("it is on this machine")),
        }
    });
    Url::parse(&url.ok()?.origin().ascii_serialization()).ok()
}
