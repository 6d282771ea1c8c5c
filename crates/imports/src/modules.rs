//! Finds which file of a crate uses the items of which other, leaving out tests.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, ImplItem, Item, UseTree, Visibility,
    visit::{self, Visit},
};

/// For each file, the other files whose items it uses, and the names of those items.
pub type Imports = BTreeMap<PathBuf, BTreeMap<PathBuf, BTreeSet<String>>>;

/// The segments of a path, such as `crate::a::b`.
type Segments = Vec<String>;

/// How many `use` lines one name is followed through. Globs can import each other, so there has to be a limit.
const MAX_HOPS: usize = 8;

#[derive(Default)]
struct Module {
    file: PathBuf,
    defined: BTreeSet<String>,
    /// What each `use` line brings in, by its name here.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// The paths in the code, and in every `use` line that is not a re-export.
    used: Vec<Segments>,
}

enum Resolved {
    Module(Segments),
    Item { file: PathBuf, name: String },
}

struct Crate<'a> {
    src: &'a Path,
    modules: BTreeMap<Segments, Module>,
}

pub fn imports(src: &Path) -> Result<Imports> {
    let mut imports = Imports::new();
    for root in ["lib.rs", "main.rs"].into_iter().filter(|root| src.join(root).exists()) {
        let mut krate = Crate { src, modules: BTreeMap::new() };
        krate.read(Vec::new(), Path::new(root))?;
        for (at, module) in &krate.modules {
            for path in &module.used {
                if let Some(Resolved::Item { file, name }) = krate.resolve(at, path, MAX_HOPS)
                    && file != module.file
                {
                    imports.entry(module.file.clone()).or_default().entry(file).or_default().insert(name);
                }
            }
        }
    }
    Ok(imports)
}

impl Crate<'_> {
    fn read(&mut self, at: Segments, file: &Path) -> Result<()> {
        let path = self.src.join(file);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        self.add(at, file, &syn::parse_file(&text).with_context(|| format!("cannot parse {}", path.display()))?.items)
    }

    fn add(&mut self, at: Segments, file: &Path, items: &[Item]) -> Result<()> {
        let mut module = Module { file: file.into(), ..Module::default() };
        for item in items {
            match item {
                _ if is_test(attributes(item)) => {}
                Item::Mod(child) => {
                    let at = [at.clone(), vec![child.ident.to_string()]].concat();
                    let folder = PathBuf::from_iter(&at);
                    match &child.content {
                        Some((_, items)) => self.add(at, file, items)?,
                        None if self.src.join(&folder).join("mod.rs").exists() => {
                            self.read(at, &folder.join("mod.rs"))?
                        }
                        None => self.read(at, &folder.with_extension("rs"))?,
                    }
                }
                _ => {
                    module.defined.extend(name(item));
                    module.visit_item(item);
                }
            }
        }
        self.modules.insert(at, module);
        Ok(())
    }

    /// Follows a path from the module `at`. A local variable, or a path into another crate, resolves to nothing.
    fn resolve(&self, at: &Segments, path: &[String], hops: usize) -> Option<Resolved> {
        let Some((first, rest)) = path.split_first() else { return Some(Resolved::Module(at.clone())) };
        let (module, child) = (self.modules.get(at)?, [at, &path[..1]].concat());
        let is_module = self.modules.contains_key(&child);
        let follow =
            |start: &Segments, rest: &[String]| self.resolve(at, &[start, rest].concat(), hops.checked_sub(1)?);
        match first.as_str() {
            "crate" => self.resolve(&Vec::new(), rest, hops),
            "self" => self.resolve(at, rest, hops),
            "super" => self.resolve(&at.split_last()?.1.to_vec(), rest, hops),
            // A function may share its name with a module, and only the module can be followed by `::`.
            _ if is_module && !rest.is_empty() => self.resolve(&child, rest, hops),
            _ if module.defined.contains(first) => {
                Some(Resolved::Item { file: module.file.clone(), name: first.clone() })
            }
            _ if module.aliases.contains_key(first) => follow(&module.aliases[first], rest),
            _ if is_module => Some(Resolved::Module(child)),
            _ => module.globs.iter().find_map(|glob| match self.resolve(at, glob, hops.checked_sub(1)? / 2)? {
                Resolved::Module(from) => self.resolve(&from, path, hops - 1),
                Resolved::Item { .. } => None,
            }),
        }
    }
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_re_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_re_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_re_export));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        if !is_re_export {
            self.used.push(path.clone());
        }
        self.aliases.extend(alias.or(path.last().cloned()).map(|alias| (alias, path)));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_test(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes are not parsed, so a path there is any run of names joined by `::`.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut before = String::new();
        for token in tokens.clone() {
            match &token {
                TokenTree::Punct(mark) => {
                    before.push(mark.as_char());
                    continue;
                }
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                TokenTree::Ident(name) if before == "::" => {
                    self.used.last_mut().into_iter().for_each(|path| path.push(name.to_string()));
                }
                TokenTree::Ident(name) if before != "." => self.used.push(vec![name.to_string()]),
                _ => {}
            }
            before.clear();
        }
    }

    /// serde and schemars name functions in strings, as in `#[serde(with = "crate::time")]`.
    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        let text = list.tokens.to_string();
        let paths = text.split('"').skip(1).step_by(2).filter(|quoted| quoted.contains("::"));
        self.used.extend(paths.map(|path| path.split("::").map(String::from).collect()));
        visit::visit_meta_list(self, list);
    }
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn attributes(item: &Item) -> &[Attribute] {
    macro_rules! of {
        ($($kind:ident)*) => { match item { $(Item::$kind(item) => &item.attrs,)* _ => &[] } };
    }
    of!(Const Enum Fn Impl Macro Mod Static Struct Trait Type Use)
}

fn name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}
