//! Walks the root module and the local ones that it calls, and evaluates the blocks that concern a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use fitout_model::base::{
    code::Code,
    problem::{Findings, Problem},
};
use hcl::{Block, Expression};
use serde_json::{Map, Value, json};

use super::{
    evaluate::{Bound, Budget, Scope, weight},
    files::{Config, attribute, folder_of, is_variables, label, literal, read_variables},
    unknown::{REST, is_unknown, is_wholly_known, unknown},
    variables::scope_of,
};
use crate::file::SourceFile;

const DEEPEST: usize = 10;
const MOST_INSTANCES: u64 = 1000;
/// Terraform's own arguments, which no module sees.
const META: [&str; 7] = ["source", "version", "count", "for_each", "providers", "provider", "depends_on"];

/// One instance of a remote module or of a resource.
pub struct Declared {
    /// Without instance keys, as `removed` takes it.
    pub address: String,
    /// A module's source, or a resource's type.
    pub kind: String,
    pub version: String,
    pub arguments: Map<String, Value>,
    /// The AWS provider's `region` and `tags`.
    pub provider: Value,
    /// False if `count` or `for_each` is unknown, here or in a module that leads here.
    pub is_certain: bool,
}

pub fn read(files: Vec<(&Path, &SourceFile)>, findings: &mut Findings) -> Result<Vec<Declared>, Problem> {
    let (values, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|(_, file)| is_variables(&file.name));
    let root = root_of(&files)?;
    let budget = Budget::default();
    // Standard input has no files beside it.
    let beside = files.iter().any(|(path, _)| *path != Path::new("-")).then_some(root.folder.as_path());
    let values: Vec<&SourceFile> = values.into_iter().map(|(_, file)| file).collect();
    let variables = read_variables(beside, &values, &budget, findings)?;
    let callers = vec![real(&root.folder)];
    let mut walk = Walk { budget: &budget, findings, configs: BTreeMap::new(), callers, declared: Vec::new() };
    walk.module(&root, variables, "", BTreeMap::new(), true)?;
    budget.check().map(|()| walk.declared)
}

/// The given files, but for those of a local module that another of them calls, which is read through that call.
fn root_of(files: &[(&Path, &SourceFile)]) -> Result<Config, Problem> {
    let (mut folders, mut seen) = (BTreeMap::<_, (&Path, Vec<&SourceFile>)>::new(), BTreeSet::new());
    for (path, file) in files.iter().filter(|(path, _)| seen.insert(real(path))) {
        folders.entry(real(folder_of(path))).or_insert((folder_of(path), Vec::new())).1.push(file);
    }
    if folders.len() > 1 {
        let mut called = Vec::new();
        for (folder, files) in folders.values() {
            let config = Config::of(folder, files)?;
            called.extend(config.of_kind("module").filter_map(|it| local_source(&config, it)).map(|it| real(&it)));
        }
        for folder in called {
            if folders.len() > 1 {
                folders.remove(&folder);
            }
        }
    }
    let folder = folders.values().next().map_or(Path::new("."), |(folder, _)| folder);
    Config::of(folder, &folders.values().flat_map(|(_, files)| files).copied().collect::<Vec<_>>())
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.to_owned())
}

fn local_source(config: &Config, block: &Block) -> Option<PathBuf> {
    let source = literal(block, "source");
    (source.starts_with("./") || source.starts_with("../")).then(|| config.folder.join(source).components().collect())
}

/// By `aws` or `aws.alias`.
type Providers = BTreeMap<String, Rc<Value>>;

struct Walk<'a> {
    budget: &'a Budget,
    findings: &'a mut Findings,
    configs: BTreeMap<PathBuf, Rc<Config>>,
    callers: Vec<PathBuf>,
    declared: Vec<Declared>,
}

impl Walk<'_> {
    fn module(
        &mut self,
        config: &Config,
        given: Map<String, Value>,
        prefix: &str,
        mut providers: Providers,
        is_certain: bool,
    ) -> Result<(), Problem> {
        self.budget.spend(1024 + 64 * config.blocks.len());
        let scope = scope_of(config, given, self.budget);
        providers.extend(config.of_kind("provider").filter(|it| label(it, 0) == "aws").map(|it| provider(it, &scope)));
        for block in &config.blocks {
            let (name, source) = (label(block, 0), literal(block, "source"));
            let folder = local_source(config, block).filter(|_| block.identifier() == "module");
            let (address, kind) = match block.identifier() {
                "module" if folder.is_some() || source.to_lowercase().contains("eks") => {
                    (format!("{prefix}module.{name}"), source)
                }
                "resource" if name.starts_with("aws_eks_") || name == "helm_release" => {
                    (format!("{prefix}{name}.{}", label(block, 1)), name)
                }
                _ => continue,
            };
            let passed = passed_providers(block, &providers);
            let instances = instances(block, &scope);
            let is_certain = is_certain && instances.is_some();
            for (name, instance) in instances.unwrap_or(vec![("", Value::Null)]) {
                self.budget.spend(256 + address.len() + kind.len());
                self.budget.check()?;
                let arguments = arguments(block, &scope, &[(name, &instance)]);
                let Some(folder) = &folder else {
                    let provider = passed.get("aws").map(|it| Value::clone(it)).unwrap_or_default();
                    self.budget.spend(weight(&provider));
                    let (address, kind, version) =
                        (address.clone(), kind.to_owned(), literal(block, "version").to_owned());
                    self.declared.push(Declared { address, kind, version, arguments, provider, is_certain });
                    continue;
                };
                if let Some(called) = self.load(folder, &address)? {
                    self.callers.push(real(folder));
                    self.module(&called, arguments, &format!("{address}."), passed.clone(), is_certain)?;
                    self.callers.pop();
                }
            }
        }
        Ok(())
    }

    fn load(&mut self, folder: &Path, address: &str) -> Result<Option<Rc<Config>>, Problem> {
        let refuse = |message: String, fix: &str| Err(Problem::new(Code::InvalidFile, address, message, fix));
        let key = real(folder);
        if self.callers.contains(&key) {
            return refuse(format!("the module in {} calls itself", folder.display()), "Correct its `source`.");
        }
        if self.callers.len() > DEEPEST {
            let fix = "Give the files of a module that is nearer to the cluster.";
            return refuse(format!("local modules are nested more than {DEEPEST} deep"), fix);
        }
        if !folder.is_dir() {
            self.findings.notice(
                Code::NotImported,
                address,
                format!("not read: there is no folder {}", folder.display()),
            );
            return Ok(None);
        }
        if !self.configs.contains_key(&key) {
            self.configs.insert(key.clone(), Rc::new(Config::read(folder, self.findings)?));
        }
        Ok(self.configs.get(&key).cloned())
    }
}

fn provider(block: &Block, scope: &Scope) -> (String, Rc<Value>) {
    let value = |block: &Block, key: &str| attribute(block, key).map(|it| scope.value(it, &[]));
    let tags = block.body().blocks().find(|it| it.identifier() == "default_tags").and_then(|it| value(it, "tags"));
    let name = match literal(block, "alias") {
        "" => "aws".to_owned(),
        alias => format!("aws.{alias}"),
    };
    (name, Rc::new(json!({"region": value(block, "region"), "tags": tags})))
}

fn passed_providers(block: &Block, own: &Providers) -> Providers {
    let pass = |name: String, from: String| Some((name, own.get(&from)?.clone()));
    match attribute(block, "providers") {
        Some(Expression::Object(map)) => {
            map.iter().filter_map(|(name, from)| pass(name.to_string(), from.to_string())).collect()
        }
        _ => pass("aws".into(), attribute(block, "provider").map_or("aws".into(), ToString::to_string))
            .into_iter()
            .collect(),
    }
}

/// `count` or `each`, for each instance. None if they are not known.
fn instances(block: &Block, scope: &Scope) -> Option<Vec<(&'static str, Value)>> {
    if let Some(count) = attribute(block, "count") {
        let count = scope.value(count, &[]).as_u64().filter(|count| *count <= MOST_INSTANCES)?;
        return Some((0..count).map(|index| ("count", json!({"index": index}))).collect());
    }
    let each = |key: Value, value: Value| ("each", json!({"key": key, "value": value}));
    match attribute(block, "for_each").map(|it| scope.value(it, &[])) {
        None => Some(vec![("", Value::Null)]),
        Some(value) if is_unknown(&value) || value.get(REST).is_some() => None,
        Some(Value::Object(members)) => Some(members.into_iter().map(|(key, it)| each(key.into(), it)).collect()),
        Some(Value::Array(items)) if items.iter().all(is_wholly_known) => {
            Some(items.into_iter().map(|it| each(it.clone(), it)).collect())
        }
        Some(_) => None,
    }
}

/// With each kind of nested block as a list.
fn arguments(block: &Block, scope: &Scope, bound: &Bound) -> Map<String, Value> {
    let attributes = block.body().attributes().filter(|it| !META.contains(&it.key()));
    let mut members: Map<_, _> = attributes.map(|it| (it.key().to_owned(), scope.value(it.expr(), bound))).collect();
    for nested in block.body().blocks().filter(|it| !["lifecycle", "timeouts"].contains(&it.identifier())) {
        let (key, value) = match nested.identifier() {
            "dynamic" => (label(nested, 0), unknown("a dynamic block")),
            key => (key, arguments(nested, scope, bound).into()),
        };
        if let Value::Array(items) = members.entry(key).or_insert(json!([])) {
            items.push(value);
        }
    }
    members
}
