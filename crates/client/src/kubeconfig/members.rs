//! The members that `--members` names: every context of every file.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    Credentials, Fault, KubeconfigError,
    document::{self, Document},
    files, member_name,
};

/// One context of a members file.
#[derive(Clone, Debug)]
pub struct FileMember {
    /// The context's name, made valid by [`member_name`].
    pub name: String,
    pub context: String,
    pub file: PathBuf,
    pub credentials: Result<Credentials, KubeconfigError>,
}

/// All that could be read, and all that could not.
#[derive(Clone, Debug, Default)]
pub struct MemberFiles {
    /// In the order given, with unique names.
    pub members: Vec<FileMember>,
    /// What belongs to no member: a file that cannot be read, or a context that was left out.
    pub problems: Vec<KubeconfigError>,
}

/// Reads each of `paths`: a file, a folder of files, or a `:`-separated list of those. This blocks on the disk.
///
/// A context takes its cluster and user from its own file, since many files call theirs `kubernetes`. Only what is not
/// defined there is looked for in the other files of the same list.
pub fn read_members(paths: &[OsString]) -> MemberFiles {
    let mut reader = Reader::default();
    for path in paths {
        // A file may be named after an EKS context, colons and all.
        let parts = files::split_list(path);
        let is_list = !Path::new(path).exists() && !parts.is_empty();
        let mut listed = Vec::new();
        for path in if is_list { parts } else { vec![path.into()] } {
            if path.is_dir() {
                reader.folder(&path);
            } else {
                listed.extend(load(&path).unwrap_or_else(|problem| {
                    reader.found.problems.push(problem);
                    Vec::new()
                }));
            }
        }
        reader.contexts(&listed);
    }
    reader.found
}

#[derive(Default)]
struct Reader {
    found: MemberFiles,
    positions: HashMap<String, usize>,
}

impl Reader {
    fn folder(&mut self, folder: &Path) {
        let files = match files_in(folder) {
            Ok(files) => files,
            Err(fault) => return self.found.problems.push(fault.at(Some(folder), None)),
        };
        let loaded: Vec<_> = files.iter().map(|file| load(file)).collect();
        let referenced: HashSet<_> = loaded.iter().flatten().flatten().flat_map(referenced_files).collect();
        for (file, documents) in files.iter().zip(loaded) {
            match documents {
                Ok(documents) => self.contexts(&documents),
                // Certificates and keys often lie beside the kubeconfigs that name them.
                Err(_) if std::path::absolute(file).is_ok_and(|file| referenced.contains(&file)) => {}
                Err(problem) => self.found.problems.push(problem),
            }
        }
    }

    fn contexts(&mut self, documents: &[Document]) {
        let defines_none = |document: &Document| document.contexts.names.len() + document.contexts.nameless.len() == 0;
        if let Some(first) = documents.first().filter(|_| documents.iter().all(defines_none)) {
            self.found.problems.push(Fault::NoContexts.at(first.file.as_deref(), None));
        }
        for home in documents {
            let nameless = home.contexts.nameless.iter().map(|line| document::nameless(*line));
            self.found.problems.extend(nameless.map(|fault| fault.at(home.file.as_deref(), None)));
            let own_first: Vec<_> = std::iter::once(home).chain(documents).collect();
            for context in &home.contexts.names {
                self.add(FileMember {
                    name: member_name(context),
                    context: context.clone(),
                    file: home.file.clone().unwrap_or_default(),
                    credentials: files::credentials(&own_first, context),
                });
            }
        }
    }

    fn add(&mut self, member: FileMember) {
        let MemberFiles { members, problems } = &mut self.found;
        let Some(kept) = self.positions.get(&member.name).map(|position| &members[*position]) else {
            self.positions.insert(member.name.clone(), members.len());
            return members.push(member);
        };
        let same = kept.context == member.context
            && match (&kept.credentials, &member.credentials) {
                (Ok(a), Ok(b)) => a.fingerprint() == b.fingerprint(),
                (a, b) => a.as_ref().err().map(|error| &error.fault) == b.as_ref().err().map(|error| &error.fault),
            };
        if !same {
            let (kept_context, kept_file) = (kept.context.clone(), kept.file.clone());
            let fault = Fault::NameTaken { member: member.name, kept_context, kept_file };
            problems.push(fault.at(Some(&member.file), Some(&member.context)));
        }
    }
}

fn load(file: &Path) -> Result<Vec<Document>, KubeconfigError> {
    files::require_regular(file).map_err(|fault| fault.at(Some(file), None))?;
    let documents = files::load(file)?;
    if documents.is_empty() { Err(Fault::NoContexts.at(Some(file), None)) } else { Ok(documents) }
}

/// In a mounted Secret the files are symbolic links into hidden folders.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    if files.is_empty() { Err(Fault::EmptyFolder) } else { Ok(files) }
}

fn referenced_files(document: &Document) -> impl Iterator<Item = PathBuf> {
    const POINTERS: [&str; 5] =
        ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile", "/exec/command"];
    let entries = document.clusters.entries().chain(document.users.entries());
    let named = entries.flat_map(|entry| POINTERS.iter().filter_map(|pointer| entry.body.pointer(pointer)?.as_str()));
    named.map(|file| files::locate(file, document))
}
