//! Lists against `VecDeque`.

use std::collections::VecDeque;

use super::*;

type Model = VecDeque<Vec<u8>>;

#[test]
fn a_list_behaves_as_a_deque() {
    for mut trial in Trial::all() {
        let (mut list, mut model) = (List::default(), Model::new());
        for step in 0..trial.steps {
            let grows = trial.grows(step);
            edit(&mut trial, grows, &mut list, &mut model);
            assert_eq!(list.len(), model.len());
            let index = trial.random.usize(..=model.len());
            assert_eq!(list.get(index).as_deref(), model.get(index).map(Vec::as_slice));
            assert_eq!(list.peek(End::Back).as_deref(), model.back().map(Vec::as_slice));
            if trial.is_checkpoint(step) {
                check(&mut trial, &list, &model);
            }
        }
    }
}

fn edit(trial: &mut Trial, grows: bool, list: &mut List, model: &mut Model) {
    let (element, limits) = (trial.element(), trial.limits);
    let end = [End::Front, End::Back][trial.random.usize(..2)];
    let index = trial.random.usize(..=model.len());
    match (grows, trial.random.u8(..100)) {
        (_, 0..10) => {
            let was_set = list.set(index, &element, &limits);
            assert_eq!(was_set, model.get_mut(index).map(|old| *old = element).is_some());
        }
        (true, 10..30) => {
            list.insert(index, &element, &limits);
            model.insert(index, element);
        }
        (true, _) => {
            list.push(end, &element, &limits);
            model.insert(if end == End::Front { 0 } else { model.len() }, element);
        }
        (false, 10..13) => {
            let count = [1, 3, usize::MAX][trial.random.usize(..3)];
            let unwanted = model.get(index).cloned().unwrap_or(element);
            let mut doomed = positions(model, &unwanted, end, usize::MAX);
            doomed.truncate(count);
            assert_eq!(list.remove_equal(&unwanted, end, count, &limits), doomed.len());
            doomed.sort_unstable();
            doomed.iter().rev().for_each(|index| drop(model.remove(*index)));
        }
        (false, luck) => {
            let count = if luck == 99 { trial.random.usize(..60) } else { 1 };
            model.drain(list.indexes_at(end, count));
            list.discard(end, count, &limits);
        }
    }
}

fn positions(model: &Model, wanted: &[u8], from: End, within: usize) -> Vec<usize> {
    let mut indexes: Vec<_> = (0..model.len()).collect();
    if from == End::Back {
        indexes.reverse();
    }
    indexes.into_iter().take(within).filter(|index| model[*index] == wanted).collect()
}

fn check(trial: &mut Trial, list: &List, model: &Model) {
    for range in [0..usize::MAX, trial.range(model.len())] {
        let expected = model.iter().skip(range.start).take(range.len());
        let expected = expected.map(|element| Element::from(&element[..]));
        assert_same_from_both_ends(list.range(range), expected, &mut trial.random);
    }
    let (wanted, within) = (trial.element(), trial.random.usize(..=model.len() * 2));
    for from in [End::Front, End::Back] {
        let ours: Vec<_> = list.positions(&wanted, from, within).collect();
        assert_eq!(ours, positions(model, &wanted, from, within));
    }
}

#[test]
fn a_list_unpacks_at_the_limit_and_packs_again_at_half() {
    let limits = Limits { list_max_size: 10, ..Limits::default() };
    let mut list = List::default();
    for len in 1..=11 {
        list.push_back(b"a", &limits);
        assert_eq!(list.is_packed(), len <= 10);
    }
    for len in (0..11).rev() {
        list.discard(End::Front, 1, &limits);
        assert_eq!(list.is_packed(), len <= 5);
    }
}

#[test]
fn a_list_holds_little_more_than_its_elements() {
    let (mut list, limits) = (List::default(), Limits::default());
    for step in 0..60_000 {
        list.push_back(b"123456789 123456789", &limits);
        list.discard(End::Front, usize::from(step >= 20_000), &limits);
    }
    assert!((400_000..440_000).contains(&list.heap_bytes()));
    list.discard(End::Back, 19_000, &limits);
    assert!((20_000..40_000).contains(&list.heap_bytes()));
}
