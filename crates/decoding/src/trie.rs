//! Words by their labels, with shared beginnings.

use std::collections::VecDeque;
use std::ops::Range;

/// A word's number in the language model, and its score with no history.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word {
    pub number: u32,
    pub score: f32,
}

#[derive(Debug)]
pub(crate) struct Node {
    pub label: u32,
    /// The number of the word that ends here.
    pub word: Option<u32>,
    /// The best score of the words that begin so.
    pub best: f32,
    children: Range<u32>,
}

/// Nodes lie breadth first, so a node's children are adjacent, and sorted by label.
#[derive(Debug)]
pub(crate) struct Trie(Vec<Node>);

impl Trie {
    /// `words` are sorted by their labels, and distinct.
    pub fn new(words: &[(Vec<u32>, Word)]) -> Self {
        let mut nodes = Vec::new();
        let mut queue = VecDeque::from([(0, 0, words)]);
        while let Some((label, depth, words)) = queue.pop_front() {
            let word = words.first().filter(|(labels, _)| labels.len() == depth).map(|(_, word)| word.number);
            let next = (nodes.len() + 1) as u32;
            let first = next + queue.len() as u32;
            let groups = words[usize::from(word.is_some())..].chunk_by(|a, b| a.0[depth] == b.0[depth]);
            queue.extend(groups.map(|group| (group[0].0[depth], depth + 1, group)));
            let best = words.iter().map(|(_, word)| word.score).fold(f32::MIN, f32::max);
            nodes.push(Node { label, word, best, children: first..next + queue.len() as u32 });
        }
        nodes.shrink_to_fit();
        Self(nodes)
    }

    pub fn root(&self) -> &Node {
        &self.0[0]
    }

    pub fn children(&self, node: &Node) -> &[Node] {
        &self.0[node.children.start as usize..node.children.end as usize]
    }

    pub fn child(&self, node: &Node, label: usize) -> Option<&Node> {
        let children = self.children(node);
        children.binary_search_by_key(&label, |child| child.label as usize).ok().map(|index| &children[index])
    }
}
