//! Pairs the members of two sequences, as a diff does.

pub(super) enum Pairing {
    Both(usize, usize),
    Old(usize),
    New(usize),
}

/// The score of two members that are the same. Two that score 0 are never paired.
pub(super) const SAME: u32 = 4;
/// The most pairs that are scored, so that a long sequence does not take quadratic time.
const MOST_PAIRS: usize = 1 << 20;

/// Returns the pairing with the highest score. Between two pairs, the old members come before the new.
pub(super) fn align<T>(old: &[T], new: &[T], score: impl Fn(&T, &T) -> u32) -> Vec<Pairing> {
    let is_same = |(old, new): &(&T, &T)| score(old, new) == SAME;
    let head = old.iter().zip(new).take_while(is_same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();
    let (old_end, new_end) = (old.len() - tail, new.len() - tail);
    let middle = if (old_end - head) * (new_end - head) <= MOST_PAIRS { best } else { nearest };
    let middle =
        middle(&old[head..old_end], &new[head..new_end], &score).into_iter().map(|(i, j)| (head + i, head + j));
    let pairs = (0..head).zip(0..).chain(middle).chain((old_end..).zip(new_end..=new.len()));
    let (mut all, mut next) = (Vec::new(), (0, 0));
    for (i, j) in pairs {
        all.extend((next.0..i).map(Pairing::Old).chain((next.1..j).map(Pairing::New)));
        all.extend((i < old.len()).then_some(Pairing::Both(i, j)));
        next = (i + 1, j + 1);
    }
    all
}

fn best<T>(old: &[T], new: &[T], score: &dyn Fn(&T, &T) -> u32) -> Vec<(usize, usize)> {
    // Each cell has the highest score of what is left of both from there on.
    let mut rest = vec![vec![0; new.len() + 1]; old.len() + 1];
    for i in (0..old.len()).rev() {
        for j in (0..new.len()).rev() {
            rest[i][j] = (rest[i + 1][j + 1] + score(&old[i], &new[j])).max(rest[i + 1][j]).max(rest[i][j + 1]);
        }
    }
    let (mut pairs, mut i, mut j) = (Vec::new(), 0, 0);
    while i < old.len() && j < new.len() {
        let score = score(&old[i], &new[j]);
        if score > 0 && rest[i][j] == rest[i + 1][j + 1] + score {
            pairs.push((i, j));
            (i, j) = (i + 1, j + 1);
        } else if rest[i][j] == rest[i + 1][j] {
            i += 1;
        } else {
            j += 1;
        }
    }
    pairs
}

/// Pairs each old member with the first of the next hundred new ones that is the same.
fn nearest<T>(old: &[T], new: &[T], score: &dyn Fn(&T, &T) -> u32) -> Vec<(usize, usize)> {
    let mut next = 0;
    let pair = |(i, old)| {
        next += new[next..].iter().take(100).position(|new| score(old, new) == SAME)? + 1;
        Some((i, next - 1))
    };
    old.iter().enumerate().filter_map(pair).collect()
}
