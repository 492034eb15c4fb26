//! Ant patterns, all in one trie that a name walks once.
//!
//! The walk keeps the set of nodes that the name so far can have led to, and never goes back. So a pattern costs
//! nothing from the character at which it stops matching, and patterns that begin alike share that work.
//! Glob libraries compile a fixed set, which each SUBSCRIBE would have to do anew.

use slab::Slab;

/// It bounds the nodes that one pattern can keep in a walk.
pub(crate) const MAX_PATTERN_LEN: usize = 256;
/// For all the patterns that one user has added. Only such wildcards let many patterns follow one name to its end
/// and then fail, so this bounds the time that a user can add to a publish.
pub(crate) const MAX_INNER_WILDCARDS: usize = 256;
/// What a character of a pattern takes, in a table that grows by doubling and in its parent's list.
pub(crate) const NODE_SIZE: usize = 2 * size_of::<Node>() + 2 * size_of::<(Token, usize)>();

pub(crate) fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// How many wildcards a pattern has before its last token.
pub(crate) fn inner_wildcards(pattern: &str) -> usize {
    let tokens = Vec::from_iter(tokens(pattern));
    tokens.iter().rev().skip(1).filter(|token| !matches!(token, Token::Literal(_))).count()
}

/// What every name that the pattern matches begins with.
pub(crate) fn literal_start(pattern: &str) -> &str {
    // `/a/**` also matches `/a`.
    pattern.find(['*', '?']).map_or(pattern, |end| pattern[..end].trim_end_matches('/'))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    /// `/**`
    Segments,
    /// `*`
    Run,
    /// `?`
    One,
    Literal(char),
}

struct Node {
    parent: usize,
    /// What leads here from the parent.
    token: Token,
    /// Sorted.
    children: Vec<(Token, usize)>,
    /// That of the pattern that ends here.
    value: Option<usize>,
}

const ROOT: usize = 0;

/// Where a pattern ends in the trie.
pub(crate) struct PatternKey(usize);

pub(crate) struct Patterns {
    nodes: Slab<Node>,
}

impl Default for Patterns {
    fn default() -> Self {
        let mut nodes = Slab::new();
        nodes.insert(Node { parent: ROOT, token: Token::Literal('/'), children: Vec::new(), value: None });
        Self { nodes }
    }
}

impl Patterns {
    /// Adds a pattern that is not there yet. `home` is taken literally, since a user's name may hold anything.
    pub(crate) fn insert(&mut self, home: &str, pattern: &str, value: usize) -> PatternKey {
        let mut at = ROOT;
        for token in home.chars().map(Token::Literal).chain(tokens(pattern)) {
            at = match self.nodes[at].children.binary_search_by_key(&token, |&(token, _)| token) {
                Ok(found) => self.nodes[at].children[found].1,
                Err(place) => {
                    let children = Vec::with_capacity(1);
                    let child = self.nodes.insert(Node { parent: at, token, children, value: None });
                    self.nodes[at].children.insert(place, (token, child));
                    child
                }
            };
        }
        self.nodes[at].value = Some(value);
        PatternKey(at)
    }

    pub(crate) fn remove(&mut self, PatternKey(mut at): PatternKey) {
        self.nodes[at].value = None;
        while at != ROOT && self.nodes[at].children.is_empty() && self.nodes[at].value.is_none() {
            let Node { parent, token, .. } = self.nodes.remove(at);
            self.nodes[parent].children.retain(|&(other, _)| other != token);
            at = parent;
        }
    }

    /// The values of the patterns that match.
    pub(crate) fn matches(&self, name: &str) -> impl Iterator<Item = usize> {
        let ends = if self.nodes.len() == 1 { Vec::new() } else { self.walk(name, &mut 0) };
        ends.into_iter().filter_map(|at| self.nodes[at].value)
    }

    /// `steps` counts the work, for the tests.
    fn walk(&self, name: &str, steps: &mut usize) -> Vec<usize> {
        let (mut reached, mut next, mut rest) = (vec![ROOT], Vec::new(), name.chars());
        loop {
            let character = rest.next();
            self.enter_wildcards(&mut reached, character.is_none_or(|character| character == '/'));
            *steps += reached.len();
            let Some(character) = character.filter(|_| !reached.is_empty()) else { return reached };
            for at in reached.drain(..) {
                let (token, is_slash) = (self.nodes[at].token, character == '/');
                next.extend((token == Token::Segments || token == Token::Run && !is_slash).then_some(at));
                next.extend(self.child(at, Token::Literal(character)));
                next.extend(self.child(at, Token::One).filter(|_| !is_slash));
            }
            std::mem::swap(&mut reached, &mut next);
        }
    }

    /// Adds the wildcards that can match nothing, and leaves each node in the set once.
    fn enter_wildcards(&self, reached: &mut Vec<usize>, is_at_boundary: bool) {
        let mut entered = std::collections::BTreeSet::new();
        let mut position = 0;
        while let Some(&at) = reached.get(position) {
            // Wildcards sort first, and most nodes lead to none.
            if self.nodes[at].children.first().is_some_and(|&(token, _)| token < Token::One) {
                let wildcards =
                    [self.child(at, Token::Run), self.child(at, Token::Segments).filter(|_| is_at_boundary)];
                reached.extend(wildcards.into_iter().flatten().filter(|&wildcard| entered.insert(wildcard)));
            }
            position += 1;
        }
        if reached.len() > 1 {
            reached.sort_unstable();
            reached.dedup();
        }
    }

    fn child(&self, at: usize, token: Token) -> Option<usize> {
        let children = &self.nodes[at].children;
        children.binary_search_by_key(&token, |&(token, _)| token).ok().map(|found| children[found].1)
    }
}

/// Different patterns have different tokens, so each has a node of its own to end in.
fn tokens(pattern: &str) -> impl Iterator<Item = Token> {
    pattern.split('/').skip(1).flat_map(|segment| {
        let (first, rest) = if segment == "**" { (Token::Segments, "") } else { (Token::Literal('/'), segment) };
        std::iter::once(first).chain(rest.chars().map(|character| match character {
            '*' => Token::Run,
            '?' => Token::One,
            literal => Token::Literal(literal),
        }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rules as they are stated, with backtracking.
    fn fits(pattern: &[&str], name: &[&str]) -> bool {
        match (pattern.split_first(), name.split_first()) {
            (Some((&"**", rest)), _) => (0..=name.len()).any(|skipped| fits(rest, &name[skipped..])),
            (Some((first, rest)), Some((segment, others))) => {
                fits_segment(&Vec::from_iter(first.chars()), &Vec::from_iter(segment.chars())) && fits(rest, others)
            }
            (pattern, name) => pattern.is_none() && name.is_none(),
        }
    }

    fn fits_segment(pattern: &[char], name: &[char]) -> bool {
        match (pattern.split_first(), name.split_first()) {
            (Some(('*', rest)), _) => (0..=name.len()).any(|skipped| fits_segment(rest, &name[skipped..])),
            (Some((first, rest)), Some((character, others))) => {
                (*first == '?' || first == character) && fits_segment(rest, others)
            }
            (pattern, name) => pattern.is_none() && name.is_none(),
        }
    }

    fn steps(patterns: impl Iterator<Item = String>, name: &str) -> usize {
        let (mut all, mut steps) = (Patterns::default(), 0);
        patterns.enumerate().for_each(|(value, pattern)| _ = all.insert("", &pattern, value));
        all.walk(name, &mut steps);
        assert_eq!(all.matches(name).count(), 0);
        steps
    }

    #[test]
    fn the_trie_agrees_with_the_rules_as_patterns_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |parts: &[&str]| {
            format!("/{}", String::from_iter((0..random.usize(..7)).map(|_| parts[random.usize(..parts.len())])))
        };
        let (mut patterns, mut open, mut hits) = (Patterns::default(), Vec::<(String, usize, PatternKey)>::new(), 0);
        for round in 0..4000 {
            let pattern = text(&["a", "ż", ".", "/", "/", "*", "?", "/**", "**"]);
            if open.iter().all(|(other, ..)| *other != pattern) {
                let key = patterns.insert("", &pattern, round);
                open.push((pattern, round, key));
            }
            if open.len() > 30 {
                patterns.remove(open.remove(round % 30).2);
            }
            let name = text(&["a", "a", "ż", ".", "/", "/", "*"]);
            let fitting = open
                .iter()
                .filter(|(pattern, ..)| fits(&Vec::from_iter(pattern.split('/')), &Vec::from_iter(name.split('/'))));
            let mut found = Vec::from_iter(patterns.matches(&name));
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter(fitting.map(|(_, value, _)| *value)), "{name}");
            hits += found.len();
        }
        assert!(hits > 4000, "{hits}");
        open.into_iter().for_each(|(.., key)| patterns.remove(key));
        assert_eq!(patterns.nodes.len(), 1);
    }

    #[test]
    fn patterns_that_do_not_match_add_no_work() {
        let shapes =
            ["/topic/n#/*", "/topic/*/n#", "/topic/**/n#", "/topic/prices/*n#", "/topic/*n#*/**", "/topic/prices/?n#"];
        let cost = |count: usize| {
            let patterns = (0..count).flat_map(|number| shapes.map(|shape| shape.replace('#', &number.to_string())));
            steps(patterns, "/topic/prices/energy/north")
        };
        assert_eq!(cost(1), cost(10_000));
    }

    #[test]
    fn the_work_for_any_pattern_is_linear_in_the_name() {
        for (part, filler) in [("*a", "a"), ("/**/a", "/a"), ("/**", "/a"), ("*", "a"), ("*?", "a")] {
            let pattern = format!("/t/a{}/b", part.repeat(50));
            for length in [200, 1000] {
                let name = format!("/t/a{}", filler.repeat(length / filler.len()));
                assert!(steps([pattern.clone()].into_iter(), &name) <= pattern.len() * name.len());
            }
        }
    }
}
