//! Expands `Fn::ForEach`, as the `AWS::LanguageExtensions` transform does.

use super::limits::Extent;
use super::resolver::{FunctionResolver, Reading};
use super::scope::{LOOP_PREFIX, Scope};
use super::{Entry, Finding, Kind, Node, Rule, Value};

/// The tree with its loops written out. A loop whose list is not known stays as it is written.
pub fn expand(root: &Node, scope: &Scope) -> Result<Node, Finding> {
    Expander { resolver: FunctionResolver::new(scope, Reading::Plain), bound: Vec::new(), extent: Extent::default() }
        .node(root)
}

pub fn is_loop(entry: &Entry) -> bool {
    entry.key.starts_with(LOOP_PREFIX)
}

struct Expander<'a> {
    resolver: FunctionResolver<'a>,
    /// The identifier of each open loop, with its current item.
    bound: Vec<Entry>,
    extent: Extent,
}

impl Expander<'_> {
    fn node(&mut self, node: &Node) -> Result<Node, Finding> {
        let item = node.get_text("Ref").and_then(|name| self.bound.iter().rfind(|bound| &*bound.key == name));
        let item = item.and_then(|item| item.node.text());
        self.extent.grow(Extent::of_scalar(item.or(node.text()).unwrap_or_default()), node.position)?;
        if let Some(item) = item {
            return Ok(Node::scalar(item, Kind::Text, node.position));
        }
        Ok(match &node.value {
            Value::Scalar(..) => node.clone(),
            Value::List(items) => {
                Node::list(items.iter().map(|item| self.node(item)).collect::<Result<_, _>>()?, node.position)
            }
            Value::Map(entries) => Node::map(self.entries(entries)?, node.position),
        })
    }

    fn entries(&mut self, entries: &[Entry]) -> Result<Vec<Entry>, Finding> {
        let mut expanded = Vec::new();
        for entry in entries {
            if let Some((identifier, items, body)) = self.parts_of(entry)? {
                for item in items.one_or_many() {
                    self.extent.grow(Extent::of_scalar(identifier), entry.position)?;
                    self.bound.push(Entry { key: identifier.into(), position: entry.position, node: item.clone() });
                    expanded.extend(self.entries(body.entries())?);
                    self.bound.pop();
                }
                continue;
            }
            let mut node = self.node(&entry.node)?;
            if &*entry.key == "Fn::Sub" && !self.bound.is_empty() {
                node = self.with_bound_variables(&node)?;
            }
            self.extent.grow(Extent::of_text(entry.key.len()), entry.position)?;
            let key = self.fill(&entry.key, &['$', '&'])?;
            expanded.push(Entry { key: key.into(), position: entry.position, node });
        }
        Ok(expanded)
    }

    fn parts_of<'e>(&mut self, entry: &'e Entry) -> Result<Option<(&'e str, Node, &'e Node)>, Finding> {
        let Some([identifier, list, body]) = entry.node.items().filter(|_| is_loop(entry)) else { return Ok(None) };
        let list = self.node(list)?;
        let list = match self.resolver.resolve(&list) {
            Err(finding) if finding.rule == Rule::Limit => return Err(finding),
            resolution => resolution.ok().flatten(),
        };
        let is_known = |item: &Node| item.text().is_some() && !item.is_unknown();
        let list = list.filter(|list| body.is_map() && list.items().is_some_and(|items| items.iter().all(is_known)));
        Ok(identifier.text().zip(list).map(|(identifier, list)| (identifier, list, body)))
    }

    /// The argument of an `Fn::Sub` with the identifiers as its variables, so that its text keeps its positions.
    fn with_bound_variables(&mut self, argument: &Node) -> Result<Node, Finding> {
        let Some((template, rest)) = argument.one_or_many().split_first() else { return Ok(argument.clone()) };
        let template = match template.text() {
            Some(text) if text.contains("&{") => Node::scalar(self.fill(text, &['&'])?, Kind::Text, template.position),
            _ => template.clone(),
        };
        self.extent.grow(Extent { nodes: self.bound.len(), bytes: 0 }, argument.position)?;
        let variables = self.bound.iter().chain(rest.iter().flat_map(Node::entries)).cloned().collect();
        Ok(Node::list(vec![template, Node::map(variables, argument.position)], argument.position))
    }

    /// Replaces `${Name}` with the item, and `&{Name}` with its letters and digits.
    fn fill(&mut self, text: &str, signs: &[char]) -> Result<String, Finding> {
        let mut text = text.to_owned();
        for (bound, sign) in self.bound.iter().rev().flat_map(|bound| signs.iter().map(move |sign| (bound, *sign))) {
            let (placeholder, item) = (format!("{sign}{{{}}}", bound.key), bound.node.text().unwrap_or_default());
            let uses = text.matches(&placeholder).count();
            if uses > 0 {
                self.extent.grow(Extent::of_text(item.len().saturating_mul(uses)), bound.position)?;
                let item: String = item.chars().filter(|c| sign == '$' || c.is_ascii_alphanumeric()).collect();
                text = text.replace(&placeholder, &item);
            }
        }
        Ok(text)
    }
}
