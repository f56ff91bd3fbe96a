//! The harness's modules use only those before them in [`LAYERS`].

use std::fs;
use std::path::{Path, PathBuf};

/// The order of `docs/architecture.md`.
const LAYERS: [&str; 12] = [
    "units", "text", "cases", "machine", "record", "input", "engines", "measure", "analysis",
    "report", "gate", "cli",
];

#[test]
fn no_module_uses_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for file in rust_files(&root) {
        let inside = file.strip_prefix(&root).unwrap().with_extension("");
        let mut module = Vec::from_iter(inside.iter().map(|part| part.to_str().unwrap()));
        module.pop_if(|last| *last == "mod");
        if module == ["lib"] || module == ["main"] {
            continue;
        }
        let own = LAYERS.iter().position(|layer| *layer == module[0]);
        let own = own.unwrap_or_else(|| panic!("`{}` has no place in LAYERS", module[0]));
        for name in top_level_names(&fs::read_to_string(&file).unwrap(), module.len()) {
            // What `lib.rs` exports is in no layer, and could come from any.
            if !LAYERS[..=own].contains(&&*name) {
                faults.push(format!("{} uses `crate::{name}`", file.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let source = "
        use crate::{a, b::{c, d}, e::*};
        use super::sibling; // crate::comment
        use super::super::f;
        pub(crate) fn go() { crate :: g::call(); $crate::h!(); }
        mod tests {
            use super::super::sibling;
            use super::super::super::i;
        }
        use super::super::j;";
    assert_eq!(top_level_names(source, 2).concat(), "abefghij");
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| {
        if path.is_dir() {
            rust_files(&path)
        } else {
            vec![path]
        }
    });
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// What `source`, a module `depth` levels below the crate's root, names directly under that root.
fn top_level_names(source: &str, depth: usize) -> Vec<String> {
    let tokens = tokens(source);
    let mut names = Vec::new();
    // For each open brace, whether it starts an inline module.
    let mut braces = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let before = |back: usize| at.checked_sub(back).map_or("", |index| tokens[index]);
        let rest = &tokens[at..];
        let supers = rest
            .chunks(3)
            .take_while(|step| *step == ["super", ":", ":"])
            .count();
        let depth = depth + braces.iter().filter(|&&is_module| is_module).count();
        match *token {
            "{" => braces.push(before(2) == "mod"),
            "}" => drop(braces.pop()),
            "crate" if rest.starts_with(&["crate", ":", ":"]) => {
                names.extend(first_names(&rest[3..]))
            }
            "super" if supers == depth && before(1) != ":" => {
                names.extend(first_names(&rest[3 * supers..]))
            }
            _ => {}
        }
    }
    names
}

/// The first name of a path, or of each path in a group.
fn first_names(tokens: &[&str]) -> Vec<String> {
    let mut names = Vec::new();
    let mut level = 0;
    for pair in tokens.windows(2) {
        match pair[0] {
            "{" => level += 1,
            "}" if level == 1 => break,
            "}" => level -= 1,
            name if level == 0 => return vec![name.to_owned()],
            _ => {}
        }
        if level == 1 && ["{", ","].contains(&pair[0]) && pair[1] != "}" {
            names.push(pair[1].to_owned());
        }
    }
    names
}

/// Words and single signs, without comments.
fn tokens(source: &str) -> Vec<&str> {
    let token = regex::Regex::new(r"(?m)(?:^|\s)//.*|\w+|\S").unwrap();
    let tokens = token.find_iter(source).map(|found| found.as_str());
    tokens.filter(|token| !token.contains("//")).collect()
}
