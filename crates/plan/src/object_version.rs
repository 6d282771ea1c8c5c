//! One object in a member, at one version.

use std::num::NonZeroU64;

use serde_json::Value;
use uuid::Uuid;

use crate::json::text;

/// The one object that a write may touch. It is all that a healthy copy does not share with the template's others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectVersion(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    /// As kube-apiserver writes them.
    Numbers(Uuid, NonZeroU64),
    Texts(Box<[String; 2]>),
}

impl ObjectVersion {
    pub fn of(object: &Value) -> Self {
        let [uid, version] = ["uid", "resourceVersion"].map(|field| text(&object["metadata"][field]));
        let numbers = Uuid::try_parse(uid).ok().zip(version.parse().ok());
        let numbers = numbers.map(|(uid, version)| Self(Form::Numbers(uid, version)));
        let exact = numbers.filter(|it| it.uid() == uid && it.resource_version() == version);
        exact.unwrap_or_else(|| Self(Form::Texts([uid.into(), version.into()].into())))
    }

    pub fn uid(&self) -> String {
        match &self.0 {
            Form::Numbers(uid, _) => uid.to_string(),
            Form::Texts(texts) => texts[0].clone(),
        }
    }

    pub fn resource_version(&self) -> String {
        match &self.0 {
            Form::Numbers(_, version) => version.to_string(),
            Form::Texts(texts) => texts[1].clone(),
        }
    }

    /// What it holds beyond its own size.
    pub(crate) fn bytes(&self) -> usize {
        if let Form::Texts(texts) = &self.0 { texts.iter().map(String::len).sum() } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_uid_and_version_come_back_as_they_were_written_and_the_usual_ones_allocate_nothing() {
        let usual = "0b7e6c1a-93f2-4d55-8a10-5c3e9d2f7b44";
        for (uid, version, is_usual) in [
            (usual, "4711", true),
            (usual, "04711", false),
            (usual, "0", false),
            (&usual.to_uppercase(), "1", false),
            (&usual.replace('-', ""), "1", false),
            ("", "abc", false),
        ] {
            let read = ObjectVersion::of(&json!({"metadata": {"uid": uid, "resourceVersion": version}}));
            assert_eq!((&*read.uid(), &*read.resource_version(), read.bytes() == 0), (uid, version, is_usual));
        }
        assert_eq!(size_of::<ObjectVersion>(), 24);
    }
}
