//! The shape of the source: no file is in a circle of imports, and each module imports only what
//! `docs/developing.md` allows it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syn::visit::{self, Visit};

/// A module's path below the crate, such as `["model", "units"]`.
type Module = Vec<String>;
type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// Every path that a file spells, in `use`, in code and inside macros, apart from its tests.
#[derive(Default)]
struct Paths {
    found: Vec<Vec<String>>,
    /// How many inline modules deep we are, each of which costs a `super`.
    depth: usize,
}

impl Paths {
    fn add(&mut self, path: Vec<String>) {
        let own = path
            .iter()
            .take(self.depth)
            .take_while(|part| *part == "super")
            .count();
        self.found.push(path[own..].to_vec());
    }

    fn add_tree(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                self.add_tree(path, &inner.tree);
            }
            syn::UseTree::Group(group) => group
                .items
                .iter()
                .for_each(|item| self.add_tree(path.clone(), item)),
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.add(path);
            }
            syn::UseTree::Glob(_) => self.add(path),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.add(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let spelt = regex::Regex::new(r"\b(crate|super)(\s*::\s*\w+)+").unwrap();
        for path in spelt.find_iter(&call.tokens.to_string()) {
            self.add(
                path.as_str()
                    .split("::")
                    .map(|part| part.trim().to_owned())
                    .collect(),
            );
        }
        visit::visit_macro(self, call);
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            self.depth += 1;
            visit::visit_item_mod(self, module);
            self.depth -= 1;
        }
    }
}

/// The file that a path leads into, if it is one of ours.
fn resolve(path: &[String], from: &Module, files: &BTreeMap<Module, String>) -> Option<Module> {
    let mut target = from.clone();
    for part in path {
        match part.as_str() {
            "crate" => target.clear(),
            "super" => _ = target.pop(),
            "self" => {}
            // These two macros are defined in `exit`, and exported from the root.
            "refuse" | "refusal" if target.is_empty() => target.push("exit".to_owned()),
            _ if files.contains_key(&[&target[..], std::slice::from_ref(part)].concat()) => {
                target.push(part.clone())
            }
            _ => break,
        }
    }
    (target != *from && !target.is_empty()).then_some(target)
}

fn graph(files: &BTreeMap<Module, String>) -> Graph {
    let imports_of = |(module, text): (&Module, &String)| {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(text).unwrap());
        (
            module.clone(),
            paths
                .found
                .iter()
                .filter_map(|path| resolve(path, module, files))
                .collect(),
        )
    };
    files.iter().map(imports_of).collect()
}

/// The files of one circle, if there is any.
fn circle(mut graph: Graph) -> Option<Vec<String>> {
    // Files that import none of those left are in no circle.
    while let Some(leaf) = graph
        .keys()
        .find(|file| !graph[*file].iter().any(|it| graph.contains_key(it)))
        .cloned()
    {
        graph.remove(&leaf);
    }
    let mut way = vec![graph.keys().next()?];
    loop {
        let next = graph[way[way.len() - 1]]
            .iter()
            .find(|file| graph.contains_key(*file))?;
        if let Some(start) = way.iter().position(|file| *file == next) {
            return Some(way[start..].iter().map(|file| file.join("::")).collect());
        }
        way.push(next);
    }
}

fn source() -> Graph {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = BTreeMap::new();
    for path in walkdir::WalkDir::new(&root)
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
    {
        let inside = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if let Some(name) = inside
            .strip_suffix(".rs")
            .filter(|name| !["lib", "main"].contains(name))
        {
            let module = name
                .trim_end_matches("/mod")
                .split('/')
                .map(String::from)
                .collect();
            files.insert(module, std::fs::read_to_string(&path).unwrap());
        }
    }
    graph(&files)
}

#[test]
fn no_file_is_in_a_circle() {
    assert_eq!(circle(source()), None);
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    for back in [
        "use crate::a::one::One;",
        "use crate::{a::{one::*}};",
        "use crate::a;",
        "fn f() { super::a::one::g() }",
        "fn f() { println!(\"{}\", crate::a::one::G) }",
        "mod inner { use super::super::a::One; }",
    ] {
        let files = [
            ("a", "pub use one::One;"),
            ("a/one", "use crate::b::B;"),
            ("b", back),
        ];
        let files = files
            .map(|(name, text)| (name.split('/').map(String::from).collect(), text.to_owned()));
        assert!(
            circle(graph(&files.into())).is_some_and(|files| files.contains(&"b".to_owned())),
            "{back}"
        );
    }
}

#[test]
fn each_module_imports_only_what_the_guide_allows() {
    let guide = include_str!("../../docs/developing.md");
    let names = |cell: &str| -> Vec<String> {
        cell.split('`')
            .skip(1)
            .step_by(2)
            .map(|name| name.trim_end_matches('/').to_owned())
            .collect()
    };
    let mut allowed: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut above: Vec<String> = Vec::new();
    for row in guide
        .split("| In `src/`")
        .nth(1)
        .unwrap()
        .lines()
        .skip(2)
        .take_while(|line| line.starts_with('|'))
    {
        let cells: Vec<&str> = row.split('|').collect();
        let (modules, listed) = (names(cells[1]), names(cells[3]));
        assert!(
            listed.iter().all(|name| above.contains(name)),
            "the table must run from the bottom up: {row}"
        );
        // The first two rows are open to all.
        let open = above.iter().take(7).cloned();
        let imports: Vec<String> = if cells[3].contains("All above") {
            above.clone()
        } else {
            open.chain(listed).collect()
        };
        allowed.extend(
            modules
                .iter()
                .map(|module| (module.clone(), [imports.clone(), modules.clone()].concat())),
        );
        above.extend(modules);
    }
    let mut among_modules = Graph::new();
    for (file, imports) in source() {
        for import in imports.iter().filter(|import| import[0] != file[0]) {
            assert!(
                allowed[&file[0]].contains(&import[0]),
                "{} imports {}",
                file.join("::"),
                import.join("::")
            );
            among_modules
                .entry(file[..1].to_vec())
                .or_default()
                .insert(import[..1].to_vec());
        }
    }
    assert_eq!(circle(among_modules), None);
}
