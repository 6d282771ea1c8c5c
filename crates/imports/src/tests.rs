use super::*;

/// Checks a workspace whose one crate has these files.
fn problems(name: &str, manifest: &str, files: &[(&str, &str)]) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    let src = root.path().join("crates").join(name).join("src");
    fs::create_dir_all(&src).unwrap();
    fs::write(src.with_file_name("Cargo.toml"), manifest).unwrap();
    for (file, text) in files {
        fs::create_dir_all(src.join(file).parent().unwrap()).unwrap();
        fs::write(src.join(file), text).unwrap();
    }
    check(root.path()).unwrap()
}

/// `a` imports its child `b`, which holds this text.
fn with_child(text: &str) -> Vec<String> {
    let (lib, a) = ("mod a; pub use a::A as Renamed; pub use a::*;", "mod b; pub struct A; fn f() { b::g() }");
    problems("api", "", &[("lib.rs", lib), ("a.rs", a), ("a/b.rs", &format!("pub fn g() {{}} {text}"))])
}

#[test]
fn the_imports_of_this_workspace_go_one_way() {
    let problems = check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")).unwrap();
    assert!(problems.is_empty(), "\n{}", problems.join("\n\n"));
}

#[test]
fn a_circle_is_found_however_the_import_is_written() {
    for text in [
        "use super::A;",
        "use crate::Renamed;",
        "use crate::A;",
        "use super::*; fn h(_: A) {}",
        "use crate::a::{self as parent}; fn h(_: Vec<parent::A>) {}",
        "fn h() { crate::a::A::new(); }",
        "fn h() { println!(\"{}\", super::A); }",
        "#[serde(default = \"super::A::new\")] struct B;",
        "mod inner { use super::super::A; }",
    ] {
        assert_eq!(
            with_child(text),
            ["A circle of 2 files in api:\n  a/b.rs -> a.rs: A\n  a.rs -> a/b.rs: g"],
            "{text}"
        );
    }
}

#[test]
fn tests_doc_links_and_re_exports_are_not_imports() {
    for text in [
        "#[cfg(test)] use super::A;",
        "#[cfg(test)] mod tests { use crate::A; }",
        "struct B; impl B { #[cfg(test)] fn h(_: super::A) {} }",
        "/// See [`super::A`].\npub(super) struct B;",
        "pub use super::A;",
    ] {
        assert_eq!(with_child(text), [""; 0], "{text}");
    }
}

#[test]
fn a_long_circle_is_printed_without_the_files_that_only_lead_to_it() {
    let files = [
        ("main.rs", "mod a; mod b; mod c; use a::A;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", "pub struct B(crate::c::C);"),
        ("c.rs", "pub struct C(crate::a::A);"),
    ];
    let circle = "A circle of 3 files in cli:\n  a.rs -> b.rs: B\n  b.rs -> c.rs: C\n  c.rs -> a.rs: A";
    assert_eq!(problems("cli", "", &files), [circle]);
}

#[test]
fn a_controller_may_not_import_another_even_one_way() {
    let files = [
        ("lib.rs", "mod status; mod sync;"),
        ("status.rs", "use crate::sync::report::Report;"),
        ("sync.rs", "pub mod report; use report::Report;"),
        ("sync/report.rs", "pub struct Report;"),
    ];
    let problem = "One controller imports another:\n  status.rs -> sync/report.rs: Report";
    assert_eq!(problems("controllers", "", &files), [problem]);
}

#[test]
fn a_crate_may_import_only_those_in_its_row_except_in_tests() {
    let manifest = "[package]\n[dependencies]\nmuster-api.workspace = true\nmuster-client = { path = \"..\" }\n\
        [dev-dependencies]\nmuster-runtime.workspace = true\n";
    assert_eq!(problems("plan", manifest, &[]), ["The crate plan may not import client"]);
    assert!(problems("new", "", &[])[0].contains("needs a row"));
}
