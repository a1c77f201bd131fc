//! Relative links and their anchors.

use std::path::PathBuf;

use pulldown_cmark::{Event, Tag, TagEnd};

use super::{Page, is_markdown};
use crate::run::workspace;

struct Link {
    file: PathBuf,
    anchor: Option<String>,
}

fn links(page: &Page) -> impl Iterator<Item = Link> {
    page.events().filter_map(|event| {
        let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
            return None;
        };
        let (file, anchor) =
            dest_url.split_once('#').map_or((&*dest_url, None), |(file, it)| (file, Some(it)));
        let file = if file.is_empty() { page.name() } else { file };
        let link = Link { file: page.path.parent()?.join(file), anchor: anchor.map(Into::into) };
        (!dest_url.contains("://")).then_some(link)
    })
}

/// The names that GitHub gives a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => {
                text.retain(|it| it.is_alphanumeric() || " -_".contains(it));
                anchors.push(text.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn leads_somewhere(link: &Link) -> bool {
    let has = |anchor| anchors(&Page::read(link.file.clone())).contains(anchor);
    link.file.exists() && link.anchor.as_ref().is_none_or(|it| is_markdown(&link.file) && has(it))
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let others = ["benches", "testdata", "tools/auxvm"]
        .map(|folder| Page::read(workspace().join(folder).join("README.md")));
    let (mut count, mut broken) = (0, Vec::new());
    for page in Page::all().iter().chain(&others) {
        for link in links(page) {
            count += 1;
            if !leads_somewhere(&link) {
                let (file, anchor) = (link.file.display(), link.anchor.unwrap_or_default());
                broken.push(format!("{}: {file}#{anchor}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
    assert!(count > 150, "only {count} links were found");
}

#[test]
fn the_readme_leads_to_every_page() {
    let pages = Page::all();
    let linked: Vec<_> = links(&pages[0]).map(|link| link.file).collect();
    let lacking = pages[1..].iter().filter(|page| !linked.contains(&page.path));
    assert_eq!(lacking.map(Page::name).collect::<Vec<_>>(), [""; 0]);
}
