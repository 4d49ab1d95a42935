//! A module's variables: what its caller gives, completed by what it declares.

use fitout_model::base::secret::Secrets;
use hcl::Expression;
use serde_json::{Map, Value};

use super::{
    evaluate::{Budget, Scope},
    files::{Config, attribute, label},
    functions::{as_bool, as_number, number},
    unknown::{is_unknown, unknown},
};

pub fn scope_of<'a>(config: &'a Config, mut variables: Map<String, Value>, budget: &'a Budget) -> Scope<'a> {
    let constants = Scope::new(config, Map::new(), budget);
    for block in config.of_kind("variable") {
        let name = label(block, 0);
        let constant = |key: &str| attribute(block, key).map(|it| constants.value(it, &[]));
        let given = variables.remove(name).filter(|it| !it.is_null() || constant("nullable") != Some(false.into()));
        let mut value = given.or_else(|| constant("default")).unwrap_or_else(|| unknown(format!("var.{name}")));
        if let Some(kind) = attribute(block, "type") {
            conform(&mut value, kind, &constants, budget);
        }
        if constant("sensitive") == Some(true.into()) {
            value = hidden(name);
        }
        variables.insert(name.to_owned(), value);
    }
    let is_a_secret = |name: &str, text: &str| Secrets::among(&[(name.into(), text.into())].into()).is_in(text);
    for (name, value) in &mut variables {
        if value.as_str().is_some_and(|text| is_a_secret(name, text)) {
            *value = hidden(name);
        }
    }
    Scope::new(config, variables, budget)
}

/// The file is made to be committed.
fn hidden(name: &str) -> Value {
    unknown(format!("var.{name}, which is sensitive"))
}

/// Fills in a type's optional attributes, and converts text as Terraform does.
fn conform(value: &mut Value, kind: &Expression, constants: &Scope, budget: &Budget) {
    let (name, arguments) = match kind {
        _ if is_unknown(value) || budget.check().is_err() => return,
        Expression::Variable(name) => (name.as_str(), &[][..]),
        Expression::FuncCall(call) => (call.name.name.as_str(), &call.args[..]),
        _ => return,
    };
    match (name, arguments, value) {
        ("number", [], value) => *value = as_number(value).and_then(number).unwrap_or(value.take()),
        ("bool", [], value) => *value = as_bool(value).map_or(value.take(), Value::from),
        ("optional", [kind, default @ ..], value) => {
            if let Some(default) = default.first().filter(|_| value.is_null()) {
                *value = constants.value(default, &[]);
            }
            conform(value, kind, constants, budget);
        }
        ("list" | "set", [kind], Value::Array(items)) => {
            items.iter_mut().for_each(|it| conform(it, kind, constants, budget))
        }
        ("map", [kind], Value::Object(members)) => {
            members.values_mut().for_each(|it| conform(it, kind, constants, budget))
        }
        ("object", [Expression::Object(kinds)], Value::Object(members)) => {
            for (key, kind) in kinds {
                let key = key.to_string().trim_matches('"').to_owned();
                budget.spend(48 + key.len());
                conform(members.entry(key).or_insert(Value::Null), kind, constants, budget);
            }
        }
        _ => {}
    }
}
