//! Sets against `IndexSet`.

use crate::number::parse_integer;
use indexmap::IndexSet;

use super::*;

#[test]
fn a_set_behaves_as_a_set() {
    Trial::for_each(|trial| {
        let (mut set, mut model) = (Set::default(), IndexSet::new());
        for step in 0..trial.steps {
            let mut member = trial.element();
            assert_eq!(trial.run(|parts| set.contains(parts, &member)), model.contains(&member));
            let was_intset = set.is_intset();
            if trial.grows(step) {
                assert_eq!(trial.run(|parts| set.insert(parts, &member)), model.insert(member));
            } else {
                let index = trial.random.usize(..=set.len());
                if step % 2 == 0
                    && let Some(picked) = trial.list(&set, index..index + 1, |it| it.to_vec()).pop()
                {
                    member = picked;
                    trial.run(|parts| set.remove_at(parts, index));
                } else {
                    assert_eq!(
                        trial.run(|parts| set.remove(parts, &member)),
                        model.contains(&member)
                    );
                }
                match set.is_packed() {
                    true => model.shift_remove(&member),
                    false => model.swap_remove(&member),
                };
            }
            if was_intset {
                model.sort_by_cached_key(|member| parse_integer(member).ok_or(()));
            }
            assert_eq!(set.len(), model.len());
            if trial.is_checkpoint(step) {
                check(&mut trial.shelf, &set, &model);
                if trial.splits && !set.is_packed() && !set.is_in_parts() {
                    set.store_parts(&mut Parts::Stored(&mut trial.shelf));
                }
            }
        }
    });
}

fn check(shelf: &mut Shelf, set: &Set, model: &IndexSet<Vec<u8>>) {
    let scanned = scan_all(|cursor| {
        shelf.run(|parts| {
            let mut members = Vec::new();
            let next = set.scan(parts, cursor, 7, |_, member| {
                members.push(member.to_vec());
                Ok(())
            })?;
            Ok((next, members))
        })
    });
    assert_eq!(scanned, model.iter().cloned().collect());
    let mut members = |set| {
        shelf.run(|parts| listed::<Set, _>(set, parts, 0..usize::MAX, End::Front, |it| it.to_vec()))
    };
    let mut built_in_another_order = Set::large();
    if set.is_packed() {
        assert!(members(set).iter().eq(model));
    } else {
        built_in_another_order.extend(&mut Parts::none(), model).unwrap();
        assert_eq!(members(set), members(&built_in_another_order));
    }
}

#[test]
fn a_set_changes_form_where_redis_does() {
    let encoding = |integers: usize, last: &[u8]| {
        let mut set = Set::default();
        let limits = Limits::default();
        let parts = &mut Parts::Whole(&limits);
        set.extend(parts, (0..integers).map(|n| n.to_string())).unwrap();
        set.insert(parts, last).unwrap();
        Value::Set(set).encoding_name()
    };
    assert_eq!([encoding(511, b"-1"), encoding(512, b"0")], ["intset"; 2]);
    assert_eq!([encoding(127, b"a"), encoding(1, &[b'a'; 64])], ["listpack"; 2]);
    let too_much = [encoding(512, b"-1"), encoding(128, b"a"), encoding(1, &[b'a'; 65])];
    assert_eq!(too_much, ["hashtable"; 3]);
}

#[test]
fn members_with_equal_hashes_are_told_apart() {
    // So many that about ten pairs share a 32-bit hash.
    let mut members: Vec<_> = (0..300_000).map(|n| n.to_string()).collect();
    let hash = |member: &String| table::hash_of(member.as_bytes());
    members.sort_by_cached_key(hash);
    let twins = members.chunk_by(|a, b| hash(a) == hash(b)).filter(|same| same.len() > 1);
    let twins = twins.flatten().map(|member| member.clone().into_bytes());
    let (mut set, model) = (Set::large(), twins.collect::<IndexSet<_>>());
    let mut shelf = Shelf::new(Limits { part_size: 16, ..Limits::default() }, 1);
    set.store_parts(&mut Parts::Stored(&mut shelf));
    assert!(model.iter().rev().all(|member| shelf.run(|parts| set.insert(parts, member))));
    check(&mut shelf, &set, &model);
    for member in &model {
        assert!(shelf.run(|parts| set.remove(parts, member)));
        assert!(!shelf.run(|parts| set.contains(parts, member)));
    }
}
