//! The links between the pages of the manual.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap()
}

fn pages_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let pages = paths.flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] });
    pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// A page without its fenced code blocks, where `#` starts a comment and not a heading.
fn prose(page: &Path) -> String {
    let mut is_code = false;
    let text = fs::read_to_string(page).unwrap();
    let lines = text.lines().filter(|line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// The file and the anchor of each relative link.
fn links(page: &Path) -> Vec<(PathBuf, Option<String>)> {
    let text = prose(page);
    let targets = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let link = |target: &str| {
        let (file, anchor) = target.split_once('#').map_or((target, None), |(file, anchor)| (file, Some(anchor)));
        (if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) }, anchor.map(str::to_owned))
    };
    targets.filter(|target| !target.contains("://")).map(link).collect()
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let mut pages = pages_under(&root().join("docs"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| root().join(name)));
    let mut broken = Vec::new();
    for page in pages {
        for (file, anchor) in links(&page) {
            if !file.exists() {
                broken.push(format!("{}: there is no {}", page.display(), file.display()));
            } else if let Some(anchor) = anchor.filter(|anchor| !anchors(&file).contains(anchor)) {
                broken.push(format!("{}: {} has no #{anchor}", page.display(), file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_readme_links_to_each_page() {
    let linked: Vec<_> = links(&root().join("README.md")).into_iter().map(|(file, _)| file).collect();
    let missing: Vec<_> = pages_under(&root().join("docs")).into_iter().filter(|page| !linked.contains(page)).collect();
    assert!(missing.is_empty(), "link to {missing:?} from README.md");
}
