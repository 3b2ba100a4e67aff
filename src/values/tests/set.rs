//! Sets against `IndexSet`.

use crate::number::parse_integer;
use indexmap::IndexSet;

use super::*;

#[test]
fn a_set_behaves_as_a_set() {
    for mut trial in Trial::all() {
        let (mut set, mut model) = (Set::default(), IndexSet::new());
        for step in 0..trial.steps {
            let mut member = trial.element();
            assert_eq!(set.contains(&member), model.contains(&member));
            let was_intset = set.is_intset();
            if trial.grows(step) {
                assert_eq!(set.insert(&member, &trial.limits), model.insert(member));
            } else {
                let index = trial.random.usize(..=set.len());
                if step % 2 == 0
                    && let Some(picked) = set.at(index)
                {
                    member = picked.to_vec();
                    set.remove_at(index);
                } else {
                    assert_eq!(set.remove(&member), model.contains(&member));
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
                check(&set, &model);
            }
        }
    }
}

fn check(set: &Set, model: &IndexSet<Vec<u8>>) {
    let scanned = scan_all(|cursor| {
        let (next, members) = set.scan(cursor, 7);
        (next, members.map(|member| member.to_vec()).collect())
    });
    assert_eq!(scanned, model.iter().cloned().collect());
    if set.is_packed() {
        assert!(set.iter().map(|member| member.to_vec()).eq(model.iter().cloned()));
    } else {
        let mut built_in_another_order = Set::large();
        built_in_another_order.extend(model, &Limits::default());
        assert!(set.iter().eq(built_in_another_order.iter()));
    }
}

#[test]
fn a_set_changes_form_where_redis_does() {
    let encoding = |integers: usize, last: &[u8]| {
        let mut set = Set::default();
        set.extend((0..integers).map(|n| n.to_string()), &Limits::default());
        set.insert(last, &Limits::default());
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
    assert!(model.iter().rev().all(|member| set.insert(member, &Limits::default())));
    check(&set, &model);
    assert!(model.iter().all(|member| set.remove(member) && !set.contains(member)));
}
