//! Changes the images of containers, part by part.

use std::fmt;

use muster_api::{GroupKind, ImageChange};
use serde_json::Value;

use super::{outcome::ImageMatch, variables::Variables};
use crate::{json::child, kinds::kind_rules, pods::CONTAINERS};

/// A part that is not written is empty.
#[derive(Clone, Copy)]
struct Image<'a> {
    registry: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Image<'a> {
    fn parse(text: &'a str) -> Self {
        let (rest, digest) = text.split_once('@').unwrap_or((text, ""));
        let (name, tag) = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, ""));
        let (registry, repository) = name.split_once('/').filter(|(host, _)| is_host(host)).unwrap_or(("", name));
        Self { registry, repository, tag, digest }
    }

    /// The same for every spelling of one image on Docker Hub.
    fn name(self) -> (&'a str, &'a str) {
        match self.registry {
            "" | "docker.io" | "index.docker.io" => ("", self.repository.trim_start_matches("library/")),
            registry => (registry, self.repository),
        }
    }

    fn is_meant_by(self, pattern: Image) -> bool {
        let tag = if self.tag.is_empty() && self.digest.is_empty() { "latest" } else { self.tag };
        self.name() == pattern.name() && ["", tag].contains(&pattern.tag) && ["", self.digest].contains(&pattern.digest)
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { registry, repository, tag, digest } = self;
        let mark = |part: &str, mark| if part.is_empty() { "" } else { mark };
        write!(f, "{registry}{}{repository}{}{tag}{}{digest}", mark(registry, "/"), mark(tag, ":"), mark(digest, "@"))
    }
}

fn is_host(text: &str) -> bool {
    text.contains(['.', ':']) || text == "localhost"
}

/// The entry's part for a member, if it has one. A part with a variable can be judged only then.
fn part(name: &str, given: &Option<String>, variables: Variables) -> Result<Option<String>, String> {
    let Some(given) = given else { return Ok(None) };
    let filled = variables.fill_text(given)?;
    let is_open = matches!(variables, Variables::Any) && filled != *given;
    let text = if name == "registry" { filled.trim_end_matches('/') } else { &filled };
    let made_of = |marks: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '[')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let (valid, form) = match name {
        "registry" => (made_of("-_.:/[]") && !text.contains("//"), "a host such as ghcr.io, with no https://"),
        "repository" => (made_of("-_./"), "a path such as shop/web, with no tag"),
        "tag" => (made_of("-_.") && text.len() <= 128, "up to 128 letters, digits, '-', '_' and '.'"),
        "digest" => (made_of(":") && text.contains(':'), "like sha256:HEX"),
        _ => (made_of("-_.:/@[]"), "an image such as nginx or ghcr.io/shop/web; leave it out to match all"),
    };
    if valid || is_open { Ok(Some(text.to_owned())) } else { Err(format!("{name} must be {form}")) }
}

fn new_parts(change: &ImageChange, variables: Variables) -> Result<[Option<String>; 4], String> {
    Ok([
        part("registry", &change.registry, variables)?,
        part("repository", &change.repository, variables)?,
        part("tag", &change.tag, variables)?,
        part("digest", &change.digest, variables)?,
    ])
}

pub fn check(changes: &[ImageChange]) -> Result<(), String> {
    for (index, change) in changes.iter().enumerate() {
        match part("name", &change.name, Variables::Any).and(new_parts(change, Variables::Any)) {
            Ok([None, None, None, None]) => Err("give a registry, repository, tag or digest".into()),
            parts => parts,
        }
        .map_err(|problem| format!("images[{index}]: {problem}"))?;
    }
    Ok(())
}

/// `None` if the entry is for other images.
fn changed(image: Image, change: &ImageChange, variables: Variables) -> Result<Option<String>, String> {
    if part("name", &change.name, variables)?.is_some_and(|name| !image.is_meant_by(Image::parse(&name))) {
        return Ok(None);
    }
    let [registry, repository, tag, digest] = new_parts(change, variables)?;
    let mut new = image;
    new.registry = registry.as_deref().unwrap_or(image.registry);
    new.repository = repository.as_deref().unwrap_or(image.repository);
    // An old digest would win over a new tag, and an old tag would misname a new digest.
    if tag.is_some() || digest.is_some() {
        (new.tag, new.digest) = (tag.as_deref().unwrap_or_default(), digest.as_deref().unwrap_or_default());
    }
    Ok(Some(new.to_string()))
}

/// Whether a container has the image that an entry names.
pub fn find(kind: &GroupKind, manifest: &Value, name: &str, variables: Variables) -> ImageMatch {
    let name = variables.fill_text(name).unwrap_or_default();
    let pattern = Image::parse(&name);
    let containers = kind_rules(kind).containers(manifest);
    let images: Vec<_> = containers.filter_map(|container| container["image"].as_str()).map(Image::parse).collect();
    let found = images.iter().any(|image| image.is_meant_by(pattern));
    // Each is spelt as fully as the name is, so that the two can be compared.
    let like = |image: &Image| {
        Image { tag: if pattern.tag.is_empty() { "" } else { image.tag }, digest: "", ..*image }.to_string()
    };
    ImageMatch { found, others: images.iter().filter(|_| !found).map(like).collect() }
}

pub fn change(
    kind: &GroupKind,
    manifest: &mut Value,
    changes: &[ImageChange],
    variables: Variables,
) -> Result<(), String> {
    for list in kind_rules(kind).pod_specs(manifest).iter().flat_map(|pod| CONTAINERS.map(|list| child(pod, list))) {
        for container in manifest.pointer_mut(&list).and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(image) = container["image"].as_str().filter(|image| !image.is_empty()) else { continue };
            let mut results = changes.iter().enumerate().filter_map(|(index, change)| {
                let result = changed(Image::parse(image), change, variables);
                result.map_err(|problem| format!("images[{index}]: {problem}")).transpose()
            });
            if let Some(new) = results.next().transpose()? {
                container["image"] = new.into();
            }
        }
    }
    Ok(())
}
