//! What a bundle will hold: commits, recipe and builds. Native builds and images both start here.

pub use super::extras::INPUTS;
pub use super::recipe_choice::{Chosen, nearby_file};

use super::extras::Extras;
use super::{FORMAT, Manifest, own_commands, recipe_choice};
use crate::recipe::template::{self, Filler};
use crate::recipe::{Recipe, Vars};
use crate::record::{MAX_SIDES, Side, letter};
use crate::source::{Prefer, Source};
use crate::{refuse, text};
use anyhow::Result;
use git2::Oid;
use std::path::Path;

/// The usual build for a tree, by the first of these files that its root holds.
const USUAL_BUILDS: [(&str, &str); 5] = [
    ("GNUmakefile", "make"),
    ("Makefile", "make"),
    ("makefile", "make"),
    ("Cargo.toml", "cargo build --release"),
    ("CMakeLists.txt", "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build"),
];

#[derive(Debug, Clone, Default)]
pub struct Wanted {
    pub revisions: Vec<String>,
    pub repo: Option<String>,
    pub recipe: Option<String>,
    pub build: Option<String>,
    pub overlays: Vec<String>,
    pub vary: Vec<(String, Vec<String>)>,
    pub vars: Vars,
}

pub struct Plan {
    pub manifest: Manifest,
    pub recipe: Recipe,
    pub extras: Extras,
    source: Source,
    commits: Vec<Oid>,
    /// Unlike the manifest's copies, these keep any secret that they hold.
    scripts: Vec<Option<String>>,
}

impl Plan {
    pub fn make(wanted: &Wanted, prefer: Prefer) -> Result<Plan> {
        let mut sides = sides(wanted)?;
        let given = wanted.recipe.as_deref().map(Chosen::named).transpose()?;
        let mut source = Source::open(wanted.repo.as_deref(), prefer)?;
        let mut commits: Vec<Oid> = Vec::new();
        for (index, side) in sides.iter().enumerate() {
            let resolved = sides[..index].iter().position(|earlier| earlier.revision == side.revision);
            commits.push(resolved.map_or_else(|| source.resolve(&side.revision), |earlier| Ok(commits[earlier]))?);
        }
        let mut notes = Vec::new();
        let chosen = recipe_choice::choose(given, &source, &commits, &mut notes)?;
        let recipe = &chosen.recipe;
        let (mut scripts, mut build_vars) = (Vec::new(), Vec::new());
        for (index, side) in sides.iter_mut().enumerate() {
            side.commit = commits[index].to_string();
            side.changed_timers = source.changed_files(commits[0], commits[index], &recipe.timer_files)?;
            let own = own_commands(recipe, index, side).and_then(|own| own.build.as_deref());
            let build = match wanted.build.as_deref().or(own).or(recipe.build.as_deref()) {
                Some(build) => Some(build),
                None => usual_build(&source, commits[index], recipe)?,
            };
            let values = recipe.completed_values([&wanted.vars, &side.variant]).inspect_err(|_| recall(&notes))?;
            build_vars.extend(
                build.into_iter().flat_map(template::names).filter(|name| values.contains_key(*name)).map(String::from),
            );
            scripts.push(
                build
                    .filter(|build| !build.trim().is_empty())
                    .map(|build| Filler { recipe, values: &values }.script(build)),
            );
            side.build = scripts[index].as_deref().map(text::without_secrets);
        }
        if source.has_uncommitted_changes() {
            notes.push("the checkout's uncommitted changes take no part".to_owned());
        }
        notes.extend((1..sides.len()).filter_map(|side| relation(&source, &sides, &commits, side)));
        let manifest = Manifest {
            format: FORMAT,
            name: recipe.name.clone().unwrap_or(source.name.clone()),
            repository: source.address.clone(),
            recipe_origin: chosen.origin.clone(),
            recipe: chosen.text.clone(),
            vars: wanted.vars.clone(),
            build_vars,
            arguments: arguments(wanted, &sides, &source, prefer),
            sides,
            notes,
            warnings: Vec::new(),
            built_on: String::new(),
        };
        let extras = Extras::gather(&chosen, &wanted.overlays, &source, commits[0])?;
        Ok(Plan { manifest, recipe: chosen.recipe, extras, source, commits, scripts })
    }

    /// For a bundle that is run at once: the run's own variables should not stay with it.
    pub fn keep_only_build_variables(&mut self) {
        let Manifest { vars, build_vars, arguments, .. } = &mut self.manifest;
        arguments.truncate(arguments.len() - 2 * vars.len());
        vars.retain(|name, _| build_vars.contains(name));
    }

    pub fn script(&self, side: usize) -> Option<&str> {
        self.scripts[side].as_deref()
    }

    /// An earlier side that is built alike, and whose built tree this one can copy.
    pub fn twin(&self, side: usize) -> Option<usize> {
        (0..side).find(|earlier| {
            self.commits[*earlier] == self.commits[side] && self.scripts[*earlier] == self.scripts[side]
        })
    }

    /// Changes with anything of ours that goes into the side's build.
    pub fn stamp(&self, side: usize) -> String {
        text::digest(format!(
            "{} {:?} {} {}",
            self.commits[side],
            self.scripts[side],
            self.extras.fingerprint(),
            self.manifest.recipe
        ))
    }

    /// Writes the side's files into `tree`, which must not exist, and returns any warning about them.
    pub fn export(&self, side: usize, tree: &Path) -> Result<Option<String>> {
        let mut pointers = self.source.export(self.commits[side], tree)?.lfs_pointers;
        self.extras.lay_over(tree)?;
        pointers.retain(|path| !self.extras.replaces(path));
        let warning = pointers.first().map(|first| {
            format!(
                "{} of {}'s files, such as {}, are Git LFS pointers and lack their content; \
                 list those that the program needs under `inputs` in the recipe",
                pointers.len(),
                letter(side),
                first.display()
            )
        });
        Ok(warning.inspect(|warning| tracing::warn!("{warning}")))
    }
}

/// A refusal comes before the header, whose notes may be what explains it.
pub fn recall(notes: &[String]) {
    notes.iter().for_each(|note| tracing::info!("note: {note}"));
}

fn sides(wanted: &Wanted) -> Result<Vec<Side>> {
    let count =
        wanted.vary.iter().fold(wanted.revisions.len().max(1), |count, (_, values)| count.saturating_mul(values.len()));
    if count > MAX_SIDES {
        refuse!("that makes {count} sides, and the limit is {MAX_SIDES}; compare fewer at a time");
    } else if !wanted.vary.is_empty() && wanted.revisions.len() > 1 {
        refuse!("--vary makes sides out of one revision; to try values on several revisions, use --sweep");
    } else if count < 2 {
        refuse!("give two revisions, the baseline first; or one, with --vary NAME=V1,V2");
    }
    let revisions = if wanted.revisions.is_empty() { &["HEAD".to_owned()][..] } else { &wanted.revisions };
    let variants = crate::measure::grid(&wanted.vary)?.into_iter().filter(|cell| cell.winners.is_empty());
    let with = |variant: Vars| {
        revisions.iter().map(move |it| Side { revision: it.clone(), variant: variant.clone(), ..Side::default() })
    };
    Ok(variants.flat_map(|cell| with(cell.vars)).collect())
}

fn usual_build(source: &Source, commit: Oid, recipe: &Recipe) -> Result<Option<&'static str>> {
    for (file, build) in USUAL_BUILDS {
        let path = Path::new(recipe.build_dir.as_deref().unwrap_or_default()).join(file);
        if source.file(commit, &path.to_string_lossy())?.is_some() {
            return Ok(Some(build));
        }
    }
    Ok(None)
}

fn relation(source: &Source, sides: &[Side], commits: &[Oid], side: usize) -> Option<String> {
    let candidate = letter(side);
    if commits[side] == commits[0] && sides[side].variant == sides[0].variant && sides[side].build == sides[0].build {
        return Some(format!("A and {candidate} are the same commit, so this is a noise check"));
    }
    let (count, base) = source.behind(commits[0], commits[side])?;
    let commits = if count == 1 { "commit" } else { "commits" };
    Some(format!(
        "{candidate} lacks {count} {commits} that A has; to see its own change alone, compare it against their merge base, {base:.7}"
    ))
}

fn arguments(wanted: &Wanted, sides: &[Side], source: &Source, prefer: Prefer) -> Vec<String> {
    let named = if wanted.vary.is_empty() { sides } else { &sides[..1] };
    let mut words: Vec<String> = named.iter().map(|side| side.commit[..12].to_owned()).collect();
    let mut option = |flag: &str, value: &str| words.extend([flag.to_owned(), text::without_secrets(value)]);
    if wanted.repo.is_some() || prefer == Prefer::Origin {
        option("--repo", &source.address);
    }
    wanted.recipe.iter().for_each(|recipe| option("--recipe", recipe));
    wanted.build.iter().for_each(|build| option("--build", build));
    wanted.overlays.iter().for_each(|overlay| option("--overlay", overlay));
    wanted.vary.iter().for_each(|(name, values)| option("--vary", &format!("{name}={}", values.join(","))));
    wanted.vars.iter().for_each(|(name, value)| option("--set", &format!("{name}={value}")));
    words
}
