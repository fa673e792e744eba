use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::WrittenFile;
use cfn_boot_template::{Entry, UNKNOWN_MARK};

pub const RULE: Definition = Definition {
    reason: "The boot writes the file without a warning, and the program that reads it fails later. The file's name \
        decides which format is checked: JSON, YAML, or the settings of Apache, nginx or awslogs.",
    frame: Frame::Config,
    bad: r#"files: {/etc/docker/daemon.json: {content: '{"debug": true,}'}}"#,
    good: Good::Text(r#"files: {/etc/docker/daemon.json: {content: '{"debug": true}'}}"#),
    checks: &[ForEach::File(check), ForEach::Resource(agent_settings)],
};

fn check(file: &WrittenFile, lint: &mut Lint) {
    let Some(content) = file.content.as_ref().filter(|content| !content.text().trim().is_empty()) else { return };
    let text = without_placeholders(content.text());
    // Editors and compilers allow comments in their settings.
    let allows_comments =
        ["tsconfig", "appsettings", "settings.json", "devcontainer"].iter().any(|name| file.name().contains(name));
    let is_under = |start: &str| file.path.starts_with(start);
    let problem = match file.path.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "json" if !allows_comments && !content.text().trim_start().starts_with(UNKNOWN_MARK) => {
            json_problem(&text, content.text())
        }
        "yaml" | "yml" if !text.contains("{{") && !text.contains("{%") => yaml_problem(&text),
        "conf" if is_under("/etc/httpd/") || is_under("/etc/apache2/") => apache_problem(&text),
        "conf" if is_under("/etc/nginx/") => nginx_problem(&text),
        _ if is_under("/etc/nginx/sites-") => nginx_problem(&text),
        _ if file.name() == "proxy.conf" || file.name().contains("KEY") => None,
        _ if is_under("/etc/awslogs/") || is_under("/etc/yum.repos.d/") => ini_problem(&text),
        _ => None,
    };
    if let Some((line, column, message)) = problem {
        let start = content.lines().nth(line.saturating_sub(1)).map_or(text.len(), |(start, _)| start);
        lint.report(&content.at(start + column.saturating_sub(1)), message);
    }
}

/// The CloudWatch agent's settings, where they are kept in Parameter Store.
fn agent_settings(resource: &Entry, lint: &mut Lint) {
    let Some(place) = lint.stack.stored_parameter(resource) else { return };
    if ["\"metrics_collected\"", "\"logs_collected\""].iter().any(|key| place.text().contains(key))
        && let Some((line, _, message)) = json_problem(&without_placeholders(place.text()), place.text())
    {
        lint.report(&place.at(place.lines().nth(line.saturating_sub(1)).map_or(0, |(start, _)| start)), message);
    }
}

/// Each with its number, without comments and blank lines.
fn settings_in(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn apache_problem(text: &str) -> Option<(usize, usize, String)> {
    let mut open: Vec<(usize, &str)> = Vec::new();
    for (number, line) in settings_in(text) {
        let Some(tag) = line.strip_prefix('<') else { continue };
        let name = tag.split([' ', '>']).next().unwrap_or_default();
        match name.strip_prefix('/') {
            _ if !line.contains('>') && !line.ends_with('\\') => {
                return Some((number, 1, format!("<{name} has no >, so Apache does not start")));
            }
            None => open.push((number, name)),
            Some(name) if open.pop().is_some_and(|(_, last)| last.eq_ignore_ascii_case(name)) => {}
            Some(name) => {
                let message = format!("</{name}> does not close the open section, so Apache does not start");
                return Some((number, 1, message));
            }
        }
    }
    open.pop()
        .map(|(number, name)| (number, 1, format!("<{name}> is never closed, so Apache does not start; add </{name}>")))
}

fn nginx_problem(text: &str) -> Option<(usize, usize, String)> {
    const ONE_LINE: [&str; 8] =
        ["listen", "root", "proxy_pass", "include", "user", "worker_processes", "fastcgi_pass", "alias"];
    let (mut open, mut is_unended) = (Vec::new(), false);
    // Code in another language has its own rules.
    for (number, line) in settings_in(text).filter(|_| !text.contains("_by_lua")) {
        let line = line.split(" #").next().unwrap_or_default().trim_end();
        let unquoted: String = line.split(['"', '\'']).step_by(2).collect();
        let is_directive = line.split_once(' ').is_some_and(|(name, _)| ONE_LINE.contains(&name));
        if (is_directive && !unquoted.contains([';', '{', '}']) && !line.ends_with("111"))
            || (is_unended && line.starts_with('}'))
        {
            return Some((number, 1, "a directive does not end with ;, so nginx does not start".to_owned()));
        }
        is_unended = !line.ends_with([';', '{', '}']) && !line.ends_with("111");
        for brace in unquoted.matches(['{', '}']) {
            if brace == "{" {
                open.push(number);
            } else if open.pop().is_none() {
                return Some((number, 1, "this } closes no block, so nginx does not start".to_owned()));
            }
        }
    }
    open.pop().map(|number| (number, 1, "this { is never closed, so nginx does not start".to_owned()))
}

fn ini_problem(text: &str) -> Option<(usize, usize, String)> {
    let is_header = |line: &str| line.starts_with('[') && line.contains(']');
    let mut lines = settings_in(text).enumerate();
    let (_, (number, _)) = lines.find(|(index, (_, line))| {
        (*index == 0 || line.starts_with('[') || !line.contains(['=', ':']))
            && !is_header(line)
            && !line.starts_with("111")
    })?;
    Some((number, 1, "this line is neither a [section] nor a key = value under one".to_owned()))
}

fn json_problem(text: &str, original: &str) -> Option<(usize, usize, String)> {
    let error = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>().find_map(Result::err)?;
    // A value resolved at deploy time may bring its own commas and quotes.
    let line = original.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let is_outside_quotes =
        |(offset, _)| line[..offset].matches('"').count() % 2 == 0 && !line[..offset].trim_end().ends_with(':');
    (!line.match_indices(UNKNOWN_MARK).take(20).any(is_outside_quotes))
        .then(|| (error.line(), error.column(), format!("this is not valid JSON: {error}")))
}

fn yaml_problem(text: &str) -> Option<(usize, usize, String)> {
    let is_filled_in = |line: &str| line.trim().starts_with("1111");
    let finding = cfn_boot_template::yaml_problem(text).filter(|_| !text.lines().any(is_filled_in))?;
    Some((finding.position.line, finding.position.column, format!("this is not valid YAML: {}", finding.message)))
}

/// Digits fit both inside a string and as a value. Every byte keeps its offset.
fn without_placeholders(text: &str) -> String {
    let mut parts = text.split(UNKNOWN_MARK);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let (name, rest) = part.split_once('>').unwrap_or((part, ""));
        text + &"1".repeat(UNKNOWN_MARK.len() + name.len() + 1) + rest
    })
}
