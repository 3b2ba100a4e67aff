//! Sorted sets against a `HashMap` that is sorted when asked.

use std::collections::HashMap;
use std::ops::{Bound, RangeBounds};

use super::*;

type Model = HashMap<Vec<u8>, f64>;

/// Scores in every packed form, with many ties.
fn any_score(random: &mut Rng) -> f64 {
    match random.u8(..8) {
        0 => [f64::INFINITY, f64::NEG_INFINITY, 1e300, i64::MAX as f64][random.usize(..4)],
        1 => random.f64() - 0.5,
        2 => f64::from(random.i32(..)) / 10_000.0,
        3 => random.i64(..) as f64,
        _ => f64::from(random.i8(-4..4)) / 2.0,
    }
}

fn sorted(model: &Model) -> Vec<Scored<'_>> {
    let mut members: Vec<_> = model.iter().map(|(member, score)| (*score, &member[..])).collect();
    members.sort_by(|a, b| a.partial_cmp(b).expect("no score is NaN"));
    members.into_iter().map(|(score, member)| (member.into(), score)).collect()
}

#[test]
fn a_sorted_set_behaves_as_a_sorted_map() {
    let mut number = 0;
    Trial::for_each(|trial| {
        number += 1;
        let (mut set, mut model) = (SortedSet::default(), Model::new());
        let is_lexical = number % 7 == 3;
        for step in 0..trial.steps {
            let member = trial.element();
            assert_eq!(trial.run(|parts| set.score(parts, &member)), model.get(&member).copied());
            if trial.grows(step) {
                let score = if is_lexical { 0.0 } else { any_score(&mut trial.random) };
                let old = trial.run(|parts| set.update(parts, &member, |_| Some(score)));
                assert_eq!(old, model.insert(member, score));
            } else if trial.random.u8(..100) == 0 {
                let ranks = trial.range(set.len());
                for (member, _) in trial.list(&set, ranks.clone(), plain) {
                    model.remove(&member);
                }
                trial.run(|parts| set.remove_range(parts, ranks.clone()));
            } else {
                assert_eq!(
                    trial.run(|parts| set.remove(parts, &member)),
                    model.remove(&member).is_some()
                );
            }
            assert_eq!(set.len(), model.len());
            if trial.is_checkpoint(step) {
                let expected = sorted(&model);
                check_ranks(trial, &set, &expected);
                for _ in 0..10 {
                    let check = if is_lexical { check_lex_range } else { check_score_range };
                    check(trial, &set, &expected);
                }
                if step % 4 == 3 {
                    set = SortedSet::with_capacity(set.len(), &trial.limits);
                    let parts = &mut Parts::Whole(&trial.limits);
                    // Half in order, then all out of order.
                    set.extend(parts, expected.iter().copied().step_by(2)).unwrap();
                    set.extend(parts, model.iter().map(|(member, score)| (member, *score)))
                        .unwrap();
                }
                if trial.splits && !set.is_packed() && !set.is_in_parts() {
                    set.store_parts(&mut Parts::Stored(&mut trial.shelf));
                }
            }
        }
    });
}

fn plain((member, score): Scored<'_>) -> (Vec<u8>, f64) {
    (member.to_vec(), score)
}

fn check_ranks(trial: &mut Trial, set: &SortedSet, expected: &[Scored<'_>]) {
    for range in [0..usize::MAX, trial.range(expected.len())] {
        let expected = expected.iter().copied().skip(range.start).take(range.len());
        assert!(trial.list(set, range, plain).into_iter().eq(expected.map(plain)));
    }
    for (rank, (member, score)) in expected.iter().enumerate().step_by(7) {
        assert_eq!(trial.run(|parts| set.rank(parts, member)), Some((rank, *score)));
    }
    let scanned = scan_all(|cursor| {
        trial.run(|parts| {
            let mut members = Vec::new();
            Ok((
                set.scan(parts, cursor, 100, |_, (member, _)| {
                    members.push(member.to_vec());
                    Ok(())
                })?,
                members,
            ))
        })
    });
    assert_eq!(scanned, expected.iter().map(|(member, _)| member.to_vec()).collect());
}

fn any_bound<T>(random: &mut Rng, edge: T) -> Bound<T> {
    match random.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 => Bound::Included(edge),
        _ => Bound::Excluded(edge),
    }
}

fn check_score_range(trial: &mut Trial, set: &SortedSet, expected: &[Scored<'_>]) {
    let scores = [(); 2].map(|()| any_score(&mut trial.random));
    let [min, max] = scores.map(|score| any_bound(&mut trial.random, score));
    let inside = (0..expected.len()).filter(|rank| (min, max).contains(&expected[*rank].1));
    assert!(trial.run(|parts| set.ranks_by_score(parts, min, max)).eq(inside));
}

fn check_lex_range(trial: &mut Trial, set: &SortedSet, expected: &[Scored<'_>]) {
    let members = [(); 2].map(|()| trial.element());
    let [min, max] = members.each_ref().map(|member| any_bound(&mut trial.random, &member[..]));
    let lex = |bound, unbounded| match bound {
        Bound::Included(member) => LexBound::Included(member),
        Bound::Excluded(member) => LexBound::Excluded(member),
        Bound::Unbounded => unbounded,
    };
    let is_inside = |member: &[u8]| RangeBounds::<[u8]>::contains(&(min, max), member);
    let inside = (0..expected.len()).filter(|rank| is_inside(&expected[*rank].0));
    let ranks = trial.run(|parts| {
        set.ranks_by_lex(parts, lex(min, LexBound::Least), lex(max, LexBound::Greatest))
    });
    assert!(ranks.eq(inside));
}
