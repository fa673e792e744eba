//! The values of the key `secrets`, which are masked as soon as they arrive.

use std::collections::BTreeMap;

use super::{Fetcher, Prefetch};
use crate::threads::lock;
use crate::{Failure, OrFail, Result, log};
use cfn_boot_template::model::{
    Content, Download, File, Location, SecretTemplate, Secrets, mustache, safeguards_in_context,
};
use cfn_boot_template::{Node, Refusal};

impl Fetcher {
    /// The values by name.
    pub fn secrets(&self, secrets: &Secrets) -> Result<BTreeMap<String, Vec<u8>>> {
        let fetch = |(name, location): (&String, _)| {
            Ok((name.clone(), self.secret(location).map_err(|failure| failure.during(format!("secret {name}")))?))
        };
        secrets.iter().map(fetch).collect()
    }

    fn secret(&self, location: &Location) -> Result<Vec<u8>> {
        if let Some(value) = lock(&self.named).get(location) {
            return Ok(value.clone());
        }
        let value = self.read_all(&location.clone().into(), None)?;
        log::hide_fetched(location.json_key(), &value);
        // A step may rewrite a local file.
        if !matches!(location, Location::Local(_)) {
            lock(&self.named).insert(location.clone(), value.clone());
        }
        Ok(value)
    }

    /// A download, rendered if there is a Mustache context. `on_mistake` is told of each safeguard in the context.
    pub fn rendered(
        &self,
        from: &Download,
        context: Option<&Node>,
        prefetch: Option<Prefetch>,
        on_mistake: impl Fn(String) -> Result<()>,
    ) -> Result<Vec<u8>> {
        render(self.unrendered(from, prefetch)?, from, context, on_mistake)
    }

    fn unrendered(&self, from: &Download, prefetch: Option<Prefetch>) -> Result<Vec<u8>> {
        let bytes = self.read_all(from, prefetch)?;
        if from.location.is_secret() {
            log::hide_fetched(from.location.json_key(), &bytes);
        }
        Ok(bytes)
    }

    /// The final content of a file with `secrets`. `mode` says whether the rest of it is private too.
    /// `on_mistake` is told why a secret would not get to its place in a download.
    pub fn filled(
        &self,
        template: &SecretTemplate,
        mode: Option<u32>,
        prefetch: Option<Prefetch>,
        on_mistake: impl Fn(String) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let text = match &template.content {
            Content::Inline(bytes) => bytes.clone(),
            Content::Download { from, context } => {
                let unrendered = self.unrendered(from, prefetch)?;
                let text = render(unrendered.clone(), from, context.as_ref(), &on_mistake)?;
                let mistakes = template.mistakes(&unrendered, &text, context.as_ref()).into_iter();
                mistakes.filter(|(refusal, _)| *refusal == Refusal::Always).try_for_each(|(_, why)| on_mistake(why))?;
                text
            }
            _ => return Err(Failure::new("its content is not known")),
        };
        mode.into_iter().for_each(|mode| crate::secrets::hide_template(&text, mode));
        template.fill(&text, &self.secrets(&template.used_in(&text))?).map_err(Failure::new)
    }

    /// For a plan to compare with. `None` if the file does not come from secrets.
    pub fn secret_content(&self, file: &File) -> Option<Result<Vec<u8>>> {
        match &file.content {
            Content::WithSecrets(template) => Some(self.filled(template, file.mode, None, |_| Ok(()))),
            Content::Download { from, context } if from.location.is_secret() => {
                Some(self.rendered(from, context.as_ref(), None, |_| Ok(())))
            }
            _ => None,
        }
    }
}

fn render(
    bytes: Vec<u8>,
    from: &Download,
    context: Option<&Node>,
    on_mistake: impl Fn(String) -> Result<()>,
) -> Result<Vec<u8>> {
    let Some(context) = context else { return Ok(bytes) };
    safeguards_in_context(context, Some(&bytes)).into_iter().try_for_each(|(_, why)| on_mistake(why))?;
    let action = || format!("cannot render {}", from.location);
    let template = str::from_utf8(&bytes).map_err(|_| "it is not UTF-8 text").or_fail(action)?;
    mustache::render(template, context).map(String::into_bytes).or_fail(action)
}
