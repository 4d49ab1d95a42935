//! As much of an expression as can be known without running Terraform.
//!
//! The HCL library's evaluator gives up on a whole expression for one unknown part, and has no bound on its work.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use fitout_model::base::{code::Code, problem::Problem};
use hcl::{
    Expression, ObjectKey, Template,
    expr::{BinaryOperator, ForExpr, FuncCall, Operation, Traversal, TraversalOperator, UnaryOperator},
    template::{Directive, Element, Strip},
};
use serde_json::{Map, Value, json};

use super::{
    files::Config,
    functions::{self, as_bool, as_number, as_text, number},
    unknown::{REST, is_unknown, is_wholly_known, unknown},
};

const DEEPEST: usize = 120;
/// Roughly in bytes. Real configurations use a hundredth of it, and a chain of doublings stops here.
pub const MOST_WORK: usize = 64 << 20;

#[derive(Default)]
pub struct Budget {
    spent: Cell<usize>,
    depth: Cell<usize>,
}

impl Budget {
    pub fn spend(&self, amount: usize) {
        self.spent.set(self.spent.get().saturating_add(amount));
    }

    fn is_spent(&self) -> bool {
        self.spent.get() > MOST_WORK
    }

    pub fn check(&self) -> Result<(), Problem> {
        let fix = "Look for locals, loops or modules that multiply one another, and give only the cluster's files.";
        match self.is_spent() {
            true => Err(Problem::new(Code::InvalidFile, "file", "the values grow too large to evaluate", fix)),
            false => Ok(()),
        }
    }
}

pub fn weight(value: &Value) -> usize {
    fn within(value: &Value, depth: usize) -> usize {
        16 + match value {
            _ if depth > DEEPEST => MOST_WORK,
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(|item| within(item, depth + 1)).sum(),
            Value::Object(members) => members.iter().map(|(key, it)| 32 + key.len() + within(it, depth + 1)).sum(),
            _ => 0,
        }
    }
    within(value, 0)
}

/// The names that loops, `each` and `count` bind. The last of a name wins.
pub type Bound<'a> = [(&'a str, &'a Value)];

enum Failure {
    Unknown,
    /// Terraform would fail too, which `try` and `can` act on.
    Missing,
}
use Failure::{Missing, Unknown};

/// One instance of a module.
pub struct Scope<'a> {
    config: &'a Config,
    variables: Map<String, Value>,
    locals: RefCell<BTreeMap<&'a str, Rc<Value>>>,
    budget: &'a Budget,
}

impl<'a> Scope<'a> {
    pub fn new(config: &'a Config, variables: Map<String, Value>, budget: &'a Budget) -> Self {
        Self { config, variables, locals: RefCell::default(), budget }
    }

    pub fn value(&self, expression: &Expression, bound: &Bound) -> Value {
        self.attempt(expression, bound).unwrap_or_else(|_| self.unknown(expression))
    }

    fn unknown(&self, expression: &Expression) -> Value {
        let text = if self.budget.is_spent() { String::new() } else { expression.to_string() };
        self.budget.spend(text.len());
        unknown(text)
    }

    fn attempt(&self, expression: &Expression, bound: &Bound) -> Result<Value, Failure> {
        let depth = self.budget.depth.get();
        if depth > DEEPEST || self.budget.is_spent() {
            return Err(Unknown);
        }
        self.budget.depth.set(depth + 1);
        let result = self.evaluate(expression, bound);
        self.budget.depth.set(depth);
        self.budget.spend(result.as_ref().map_or(16, weight));
        result
    }

    fn evaluate(&self, expression: &Expression, bound: &Bound) -> Result<Value, Failure> {
        match expression {
            Expression::Null => Ok(Value::Null),
            Expression::Bool(flag) => Ok(json!(flag)),
            Expression::Number(number) => Ok(json!(number)),
            Expression::String(text) => Ok(json!(text)),
            Expression::Array(items) => Ok(items.iter().map(|item| self.value(item, bound)).collect()),
            Expression::Object(members) => Ok(members.iter().map(|(key, it)| self.member(key, it, bound)).collect()),
            Expression::Parenthesis(inner) => self.attempt(inner, bound),
            Expression::Variable(name) => find(bound, name.as_str()).cloned().ok_or(Unknown),
            Expression::Traversal(traversal) => self.traverse(traversal, bound),
            Expression::FuncCall(call) => self.call(call, bound),
            Expression::Operation(operation) => self.operate(operation, bound),
            Expression::ForExpr(each) => self.repeat(each, bound),
            Expression::Conditional(it) => {
                self.attempt(if self.flag(&it.cond_expr, bound)? { &it.true_expr } else { &it.false_expr }, bound)
            }
            Expression::TemplateExpr(text) => {
                let template = Template::from_expr(text).map_err(|_| Unknown)?;
                match template.elements() {
                    [Element::Interpolation(only)] => self.attempt(&only.expr, bound),
                    _ => self.render(&template, Strip::None, Strip::None, bound).map(Value::from),
                }
            }
            _ => Err(Unknown),
        }
    }

    fn flag(&self, expression: &Expression, bound: &Bound) -> Result<bool, Failure> {
        as_bool(&self.attempt(expression, bound)?).ok_or(Unknown)
    }

    fn text(&self, expression: &Expression, bound: &Bound) -> Result<String, Failure> {
        as_text(&self.attempt(expression, bound)?).ok_or(Unknown)
    }

    fn member(&self, key: &ObjectKey, member: &Expression, bound: &Bound) -> (String, Value) {
        let name = match key {
            ObjectKey::Expression(expression) => self.text(expression, bound),
            name => Ok(name.to_string()),
        };
        name.map_or_else(|_| (REST.to_owned(), unknown(key)), |name| (name, self.value(member, bound)))
    }

    fn local(&self, name: &str) -> Result<Rc<Value>, Failure> {
        let (name, expression) = self.config.locals.get_key_value(name).ok_or(Unknown)?;
        if let Some(known) = self.locals.borrow().get(name.as_str()) {
            return Ok(known.clone());
        }
        // What a local that refers to itself will find.
        self.locals.borrow_mut().insert(name, Rc::new(unknown(format!("local.{name}"))));
        let value = Rc::new(self.value(expression, &[]));
        self.locals.borrow_mut().insert(name, value.clone());
        Ok(value)
    }

    fn traverse(&self, traversal: &Traversal, bound: &Bound) -> Result<Value, Failure> {
        let steps = &traversal.operators[..];
        let Expression::Variable(root) = &traversal.expr else {
            return self.follow(&self.attempt(&traversal.expr, bound)?, steps, bound);
        };
        match (find(bound, root.as_str()), root.as_str(), steps) {
            (Some(value), ..) => self.follow(value, steps, bound),
            (_, "var", [TraversalOperator::GetAttr(name), rest @ ..]) => {
                self.follow(self.variables.get(name.as_str()).ok_or(Unknown)?, rest, bound)
            }
            (_, "local", [TraversalOperator::GetAttr(name), rest @ ..]) => {
                self.follow(&*self.local(name)?, rest, bound)
            }
            _ => Err(Unknown),
        }
    }

    fn follow(&self, mut value: &Value, steps: &[TraversalOperator], bound: &Bound) -> Result<Value, Failure> {
        for (index, step) in steps.iter().enumerate() {
            if is_unknown(value) {
                break;
            }
            let key = match step {
                TraversalOperator::GetAttr(name) => name.to_string(),
                TraversalOperator::LegacyIndex(index) => index.to_string(),
                TraversalOperator::Index(key) => self.text(key, bound)?,
                TraversalOperator::AttrSplat | TraversalOperator::FullSplat => {
                    let items = value.as_array().ok_or(Unknown)?;
                    self.budget.spend(items.len());
                    return items.iter().map(|item| self.follow(item, &steps[index + 1..], bound)).collect();
                }
            };
            value = match value {
                Value::Object(members) => {
                    members.get(&key).ok_or(if members.contains_key(REST) { Unknown } else { Missing })?
                }
                Value::Array(items) => {
                    let index: usize = key.parse().map_err(|_| Missing)?;
                    self.budget.spend(index.min(items.len()));
                    // An unknown item may stand for any number of them.
                    if items.iter().take(index).any(is_unknown) {
                        return Err(Unknown);
                    }
                    items.get(index).ok_or(Missing)?
                }
                _ => return Err(Missing),
            };
        }
        Ok(value.clone())
    }

    fn call(&self, call: &FuncCall, bound: &Bound) -> Result<Value, Failure> {
        let mut attempts = call.args.iter().map(|argument| self.attempt(argument, bound));
        match call.name.name.as_str() {
            _ if !call.name.namespace.is_empty() => Err(Unknown),
            "try" => attempts.find(|it| !matches!(it, Err(Missing))).unwrap_or(Err(Missing)),
            "can" => match attempts.next() {
                Some(Err(Missing)) => Ok(false.into()),
                Some(Ok(value)) if is_wholly_known(&value) => Ok(true.into()),
                _ => Err(Unknown),
            },
            name => {
                let mut arguments = Vec::new();
                for (attempt, argument) in attempts.zip(&call.args) {
                    arguments.push(match attempt {
                        Err(Unknown) => self.unknown(argument),
                        other => other?,
                    });
                }
                if call.expand_final {
                    let Some(Value::Array(items)) = arguments.pop() else { return Err(Unknown) };
                    arguments.extend(items);
                }
                functions::call(name, &arguments).ok_or(Unknown)
            }
        }
    }

    fn operate(&self, operation: &Operation, bound: &Bound) -> Result<Value, Failure> {
        use BinaryOperator::*;
        let it = match operation {
            Operation::Unary(it) if it.operator == UnaryOperator::Not => {
                return Ok(json!(!self.flag(&it.expr, bound)?));
            }
            Operation::Unary(it) => {
                return as_number(&self.attempt(&it.expr, bound)?).and_then(|it| number(-it)).ok_or(Unknown);
            }
            Operation::Binary(it) => it,
        };
        if matches!(it.operator, And | Or) {
            // One side can decide, whatever the other is.
            let deciding = it.operator == Or;
            return match (self.flag(&it.lhs_expr, bound), self.flag(&it.rhs_expr, bound)) {
                (Ok(side), _) | (_, Ok(side)) if side == deciding => Ok(deciding.into()),
                (left, right) => left.and(right).map(Value::from),
            };
        }
        let (left, right) = (self.attempt(&it.lhs_expr, bound)?, self.attempt(&it.rhs_expr, bound)?);
        if matches!(it.operator, Eq | NotEq) {
            let can_tell = |a: &Value, b: &Value| is_wholly_known(a) || (b.is_null() && !is_unknown(a));
            let is_known = can_tell(&left, &right) && can_tell(&right, &left);
            return is_known.then(|| json!((left == right) == (it.operator == Eq))).ok_or(Unknown);
        }
        let (left, right) = as_number(&left).zip(as_number(&right)).ok_or(Unknown)?;
        match it.operator {
            Less => Some(json!(left < right)),
            LessEq => Some(json!(left <= right)),
            Greater => Some(json!(left > right)),
            GreaterEq => Some(json!(left >= right)),
            Plus => number(left + right),
            Minus => number(left - right),
            Mul => number(left * right),
            Div => number(left / right),
            Mod => number(left % right),
            Eq | NotEq | And | Or => None,
        }
        .ok_or(Unknown)
    }

    /// A collection's keys and values.
    fn pairs(&self, collection: &Expression, bound: &Bound) -> Result<Vec<(Value, Value)>, Failure> {
        let is_set = matches!(collection, Expression::FuncCall(call) if call.name.name.as_str() == "toset");
        match self.attempt(collection, bound)? {
            value if is_unknown(&value) => Err(Unknown),
            Value::Object(members) => Ok(members.into_iter().map(|(key, it)| (key.into(), it)).collect()),
            Value::Array(items) if is_set => Ok(items.into_iter().map(|it| (it.clone(), it)).collect()),
            Value::Array(items) => Ok(items.into_iter().enumerate().map(|(index, it)| (index.into(), it)).collect()),
            _ => Err(Missing),
        }
    }

    fn repeat(&self, each: &ForExpr, bound: &Bound) -> Result<Value, Failure> {
        let (mut items, mut members) = (Vec::new(), Map::new());
        for (key, value) in self.pairs(&each.collection_expr, bound)? {
            let names = [(each.key_var.as_deref().unwrap_or_default(), &key), (each.value_var.as_str(), &value)];
            let bound = [bound, &names].concat();
            let entry = match each.cond_expr.as_ref().map(|condition| (condition, self.flag(condition, &bound))) {
                _ if key == REST => Err(value.clone()),
                Some((_, Ok(false))) => continue,
                Some((condition, Err(_))) => Err(self.unknown(condition)),
                _ => match &each.key_expr {
                    Some(name) => self.text(name, &bound).map_err(|_| self.unknown(name)),
                    None => Ok(String::new()),
                },
            };
            let (name, item) = match entry {
                Ok(name) => (name, self.value(&each.value_expr, &bound)),
                Err(unknown) => (REST.to_owned(), unknown),
            };
            if each.key_expr.is_none() {
                items.push(item);
            } else if !each.grouping || name == REST {
                members.insert(name, item);
            } else if let Value::Array(group) = members.entry(name).or_insert(json!([])) {
                group.push(item);
            }
        }
        Ok(if each.key_expr.is_some() { members.into() } else { items.into() })
    }

    /// `before` and `after` are the marks around the template, whose `~` removes the space next to it.
    fn render(&self, template: &Template, before: Strip, after: Strip, bound: &Bound) -> Result<String, Failure> {
        let marks = |element: &Element| match element {
            Element::Literal(_) => (Strip::None, Strip::None),
            Element::Interpolation(it) => (it.strip, it.strip),
            Element::Directive(directive) => match &**directive {
                Directive::If(it) => (it.if_strip, it.endif_strip),
                Directive::For(it) => (it.for_strip, it.endfor_strip),
            },
        };
        let (elements, mut text) = (template.elements(), String::new());
        for (index, element) in elements.iter().enumerate() {
            match element {
                Element::Literal(literal) => {
                    let mut literal = literal.as_str();
                    self.budget.spend(literal.len());
                    if elements[..index].last().map_or(before, |it| marks(it).1).strip_end() {
                        literal = literal.trim_start_matches([' ', '\t', '\r']);
                        literal = literal.strip_prefix('\n').unwrap_or(literal);
                    }
                    if elements.get(index + 1).map_or(after, |it| marks(it).0).strip_start() {
                        literal = literal.trim_end_matches([' ', '\t']);
                        literal = literal.strip_suffix('\n').unwrap_or(literal);
                    }
                    text += literal;
                }
                Element::Interpolation(it) => text += &self.text(&it.expr, bound)?,
                Element::Directive(directive) => text += &self.direct(directive, bound)?,
            }
        }
        if self.budget.is_spent() { Err(Unknown) } else { Ok(text) }
    }

    fn direct(&self, directive: &Directive, bound: &Bound) -> Result<String, Failure> {
        match directive {
            Directive::If(it) => match (self.flag(&it.cond_expr, bound)?, &it.false_template) {
                (true, Some(_)) => self.render(&it.true_template, it.if_strip, it.else_strip, bound),
                (true, None) => self.render(&it.true_template, it.if_strip, it.endif_strip, bound),
                (false, Some(otherwise)) => self.render(otherwise, it.else_strip, it.endif_strip, bound),
                (false, None) => Ok(String::new()),
            },
            Directive::For(it) => {
                let once = |(key, value): &(Value, Value)| {
                    let names = [(it.key_var.as_deref().unwrap_or_default(), key), (it.value_var.as_str(), value)];
                    match key == REST {
                        true => Err(Unknown),
                        false => self.render(&it.template, it.for_strip, it.endfor_strip, &[bound, &names].concat()),
                    }
                };
                self.pairs(&it.collection_expr, bound)?.iter().map(once).collect()
            }
        }
    }
}

fn find<'a>(bound: &Bound<'a>, name: &str) -> Option<&'a Value> {
    bound.iter().rev().find(|(bound, _)| *bound == name).map(|(_, value)| *value)
}
