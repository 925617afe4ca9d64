//! Pairs each line of a program with the line that it was before a pass.
//!
//! Lines that are unique by what they compute are paired first, wherever they stand. Those of them that kept their
//! order then fence in ordinary diffs of the rest, by looser and looser likeness.

use std::collections::VecDeque;

use hashbrown::HashMap;
use imara_diff::{Algorithm, InternedInput};
use serde::Serialize;

use super::listing::{Key, Line, Listing, Role, key};

/// Lines are given by their indices.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    /// For each new line, the old one that it came from.
    origins: Vec<Option<usize>>,
    /// New lines that have left the order of the rest.
    moved: Vec<usize>,
    /// New lines that differ from their origins, with the words that only the old and only the new one has.
    changed: Vec<(usize, [Vec<usize>; 2])>,
    #[serde(skip)]
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    added: usize,
    removed: usize,
    changed: usize,
    moved: usize,
}

impl Diff {
    pub fn between(old: &Listing, new: &Listing) -> Self {
        let mut matcher = Matcher::new([old, new]);
        matcher.pair_unique(|line| line.ancestry);
        matcher.pair_unique(|line| line.context);
        matcher.pair_in_gaps(|line| line.shape);
        matcher.pair_equal();
        matcher.pair_in_gaps(|line| line.opcode);

        let (mut diff, in_order) = (Self::default(), matcher.in_order());
        for pair @ [_, line] in matcher.pairs() {
            if in_order.binary_search_by_key(&line, |pair| pair[NEW]).is_err() {
                diff.moved.push(line);
            }
            diff.changed.extend(matcher.differences(pair).map(|words| (line, words)));
        }
        let [removed, added] = SIDES.map(|side| matcher.unpaired(side).count());
        diff.counts = Counts { added, removed, changed: diff.changed.len(), moved: diff.moved.len() };
        [_, diff.origins] = matcher.partners;
        diff
    }
}

const OLD: usize = 0;
const NEW: usize = 1;
const SIDES: [usize; 2] = [OLD, NEW];

/// An old line and a new one.
type Pair = [usize; 2];

/// The pairs that make up a long common subsequence.
fn common(sequences: [Vec<(usize, Key)>; 2]) -> Vec<Pair> {
    let [old, new] = &sequences;
    if old.is_empty() || new.is_empty() {
        return Vec::new();
    }
    let mut input = InternedInput::default();
    input.update_before(old.iter().map(|line| line.1));
    input.update_after(new.iter().map(|line| line.1));
    let diff = imara_diff::Diff::compute(Algorithm::Myers, &input);
    let old = (0..).zip(old).filter(|&(index, _)| !diff.is_removed(index));
    let new = (0..).zip(new).filter(|&(index, _)| !diff.is_added(index));
    old.zip(new).map(|((_, old), (_, new))| [old.0, new.0]).collect()
}

struct Matcher<'a> {
    listings: [&'a Listing<'a>; 2],
    /// By side and line.
    partners: [Vec<Option<usize>>; 2],
    /// For each new value, the old one that it stands for.
    old_values: Vec<Option<usize>>,
}

impl<'a> Matcher<'a> {
    fn new(listings: [&'a Listing<'a>; 2]) -> Self {
        let partners = listings.map(|listing| vec![None; listing.lines.len()]);
        Self { listings, partners, old_values: vec![None; listings[NEW].definitions.len()] }
    }

    fn line(&self, side: usize, index: usize) -> &'a Line<'a> {
        &self.listings[side].lines[index]
    }

    fn unpaired(&self, side: usize) -> impl Iterator<Item = usize> {
        (0..self.partners[side].len()).filter(move |&index| self.partners[side][index].is_none())
    }

    fn pairs(&self) -> impl Iterator<Item = Pair> {
        self.partners[NEW].iter().enumerate().filter_map(|(new, &old)| Some([old?, new]))
    }

    fn pair(&mut self, pair @ [old, new]: Pair) {
        (self.partners[OLD][old], self.partners[NEW][new]) = (Some(new), Some(old));
        let defined = |role| if let Role::Defines(value) = role { Some(value) } else { None };
        let [old, new] =
            SIDES.map(|side| self.line(side, pair[side]).words.iter().filter_map(move |it| defined(it.role)));
        old.zip(new).for_each(|(old, new)| self.old_values[new] = Some(old));
    }

    /// Many of the pairs, in an order that both sides share.
    fn in_order(&self) -> Vec<Pair> {
        let new = Vec::from_iter(self.pairs().map(|[old, new]| (new, old as Key)));
        let old = self.partners[OLD].iter().enumerate().filter_map(|(old, new)| new.map(|_| (old, old as Key)));
        common([old.collect(), new])
    }

    fn pair_unique(&mut self, likeness: fn(&Line) -> Key) {
        // For each side: how many lines have the key, and the last of them.
        let mut seen = HashMap::<Key, [(u32, usize); 2]>::new();
        for side in SIDES {
            for index in self.unpaired(side) {
                let entry = &mut seen.entry(likeness(self.line(side, index))).or_default()[side];
                *entry = (entry.0 + 1, index);
            }
        }
        for sides in seen.into_values() {
            if let [(1, old), (1, new)] = sides {
                self.pair([old, new]);
            }
        }
    }

    fn pair_in_gaps(&mut self, likeness: fn(&Line) -> Key) {
        let (mut start, ends) = ([0, 0], SIDES.map(|side| self.partners[side].len()));
        for end in self.in_order().into_iter().chain([ends]) {
            let gap = SIDES.map(|side| {
                let free = (start[side]..end[side]).filter(|&index| self.partners[side][index].is_none());
                free.map(|index| (index, likeness(self.line(side, index)))).collect()
            });
            common(gap).into_iter().for_each(|pair| self.pair(pair));
            start = end;
        }
    }

    /// Finds the moved lines that are not unique. Each pair links more values, so a whole calculation can follow.
    fn pair_equal(&mut self) {
        let mut waiting = HashMap::<_, VecDeque<_>>::new();
        // One `end` is too like another to have come from afar.
        for old in self.unpaired(OLD).filter(|&old| self.line(OLD, old).words.len() > 1) {
            waiting.entry(self.meaning(OLD, old)).or_default().push_back(old);
        }
        for new in Vec::from_iter(self.unpaired(NEW)) {
            if let Some(old) = waiting.get_mut(&self.meaning(NEW, new)).and_then(VecDeque::pop_front) {
                self.pair([old, new]);
            }
        }
    }

    /// A line's words, in terms of the old values.
    fn meaning(&self, side: usize, index: usize) -> Vec<Key> {
        let words = self.line(side, index).words.iter();
        Vec::from_iter(words.map(|word| match word.role {
            Role::Text | Role::Defines(_) => word.text,
            Role::Uses(value) => key((word.text, if side == OLD { Some(value) } else { self.old_values[value] })),
        }))
    }

    /// `None` if the two lines mean the same.
    fn differences(&self, pair: Pair) -> Option<[Vec<usize>; 2]> {
        let meanings = SIDES.map(|side| self.meaning(side, pair[side]));
        (meanings[OLD] != meanings[NEW]).then(|| {
            let shared = common(meanings.each_ref().map(|words| words.iter().copied().enumerate().collect()));
            let is_shared = |side: usize, word| shared.binary_search_by_key(&word, |pair| pair[side]).is_ok();
            SIDES.map(|side| (0..meanings[side].len()).filter(|&word| !is_shared(side, word)).collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(old: &str, new: &str) -> Diff {
        Diff::between(&Listing::parse(&old.replace('|', "\n")), &Listing::parse(&new.replace('|', "\n")))
    }

    #[test]
    fn new_numbers_indents_notes_and_comments_are_no_change() {
        let diff_of_ir = diff(
            "%1 = load 0|%2 = load 4|%3 = add %2, 1|block @1|exit @1|end|store %3",
            "; a.comp:3|%1 = load 4|  %2 = add %1, 1|block @7|exit @7|end|store %2",
        );
        assert_eq!(diff_of_ir.counts, Counts { removed: 1, ..Counts::default() });
        assert_eq!(diff_of_ir.origins, [1, 2, 3, 4, 5, 6].map(Some));
        assert_eq!(diff("%v1 = v_mov %v0.neg", "%v1@v3 = v_mov %v0@v2.neg!").counts, Counts::default());
    }

    #[test]
    fn the_same_text_is_a_change_if_it_names_another_value() {
        let diff = diff(
            "%1 = load 0|%2 = mul %1, 8|%3 = add %2, 1|store %3",
            "%1 = load 0|%2 = shl %1, 3|%3 = add %2, 1|store %3",
        );
        assert_eq!(diff.counts, Counts { added: 1, removed: 1, changed: 1, moved: 0 });
        assert_eq!(diff.changed, [(2, [vec![3], vec![3]])]);
    }

    #[test]
    fn a_line_that_moves_is_followed() {
        let diff = diff(
            "%1 = id 0|%2 = add %1, 1|%3 = add %2, 1|%4 = load 0|store %3, %4",
            "%1 = load 0|%2 = id 0|%3 = add %2, 1|%4 = add %3, 1|store %4, %1",
        );
        assert_eq!((diff.counts, diff.origins[0]), (Counts { moved: 1, ..Counts::default() }, Some(3)));
    }

    #[test]
    fn repeated_instructions_are_followed_too() {
        let diff = diff("a v1|b v2|c v3|s_nop 0|d v4|s_nop 0", "s_nop 0|a v1|b v2|c v3|d v4|s_nop 0");
        assert_eq!((diff.counts, diff.origins[0]), (Counts { moved: 1, ..Counts::default() }, Some(3)));
    }
}
