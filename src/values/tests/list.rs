//! Lists against `VecDeque`.

use std::collections::VecDeque;

use super::*;

type Model = VecDeque<Vec<u8>>;

#[test]
fn a_list_behaves_as_a_deque() {
    Trial::for_each(|trial| {
        let (mut list, mut model) = (List::default(), Model::new());
        let mut frozen = (list.clone(), model.clone());
        for step in 0..trial.steps {
            let grows = trial.grows(step);
            edit(trial, grows, &mut list, &mut model);
            assert_eq!(list.len(), model.len());
            let index = trial.random.usize(..=model.len());
            let found = trial.run(|parts| Ok(list.get(parts, index)?.map(|it| it.to_vec())));
            assert_eq!(found.as_ref(), model.get(index));
            if trial.is_checkpoint(step) {
                check(trial, &list, &model);
                check(trial, &frozen.0, &frozen.1);
                if trial.splits && list.directory().is_some_and(|it| !it.is_stored()) {
                    list.store_parts(&mut Parts::Stored(&mut trial.shelf));
                }
                frozen = (list.clone(), model.clone());
            }
        }
    });
}

fn edit(trial: &mut Trial, grows: bool, list: &mut List, model: &mut Model) {
    let element = trial.element();
    let end = [End::Front, End::Back][trial.random.usize(..2)];
    let index = trial.random.usize(..=model.len());
    match (grows, trial.random.u8(..100)) {
        (_, 0..10) => {
            let was_set = trial.run(|parts| list.set(parts, index, &element));
            assert_eq!(was_set, model.get_mut(index).map(|old| *old = element).is_some());
        }
        (true, 10..30) => {
            trial.run(|parts| list.insert(parts, index, &element));
            model.insert(index, element);
        }
        (true, _) => {
            trial.run(|parts| list.push(parts, end, &element));
            model.insert(if end == End::Front { 0 } else { model.len() }, element);
        }
        (false, 10..13) => {
            let count = [1, 3, usize::MAX][trial.random.usize(..3)];
            let unwanted = model.get(index).cloned().unwrap_or(element);
            let mut doomed = positions(model, &unwanted, end, usize::MAX);
            doomed.truncate(count);
            assert_eq!(
                trial.run(|parts| list.remove_equal(parts, &unwanted, end, count)),
                doomed.len()
            );
            doomed.sort_unstable();
            doomed.iter().rev().for_each(|index| drop(model.remove(*index)));
        }
        (false, luck) => {
            let count = if luck == 99 { trial.random.usize(..60) } else { 1 };
            model.drain(list.indexes_at(end, count));
            trial.run(|parts| list.discard(parts, end, count));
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
        assert!(trial.list(list, range, |element| element.to_vec()).iter().eq(expected));
    }
    let (wanted, within) = (trial.element(), trial.random.usize(..=model.len() * 2));
    for from in [End::Front, End::Back] {
        let ours = trial.run(|parts| {
            let mut found = Vec::new();
            list.find(parts, &wanted, from, within, |index| {
                found.push(index);
                true
            })?;
            Ok(found)
        });
        assert_eq!(ours, positions(model, &wanted, from, within));
    }
}

#[test]
fn a_list_unpacks_at_the_limit_and_packs_again_at_half() {
    let limits = Limits { list_max_size: 10, ..Limits::default() };
    let (mut list, parts) = (List::default(), &mut Parts::Whole(&limits));
    for len in 1..=11 {
        list.push(parts, End::Back, b"a").unwrap();
        assert_eq!(list.is_packed(), len <= 10);
    }
    for len in (0..11).rev() {
        list.discard(parts, End::Front, 1).unwrap();
        assert_eq!(list.is_packed(), len <= 5);
    }
}

#[test]
fn a_list_holds_little_more_than_its_elements() {
    let (mut list, limits) = (List::default(), Limits::default());
    let parts = &mut Parts::Whole(&limits);
    for step in 0..60_000 {
        list.push(parts, End::Back, b"123456789 123456789").unwrap();
        list.discard(parts, End::Front, usize::from(step >= 20_000)).unwrap();
    }
    assert!((400_000..440_000).contains(&list.heap_bytes()));
    list.discard(parts, End::Back, 19_000).unwrap();
    assert!((20_000..40_000).contains(&list.heap_bytes()));
}
