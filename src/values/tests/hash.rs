//! Hashes against `IndexMap`.

use indexmap::IndexMap;

use super::*;

#[test]
fn a_hash_behaves_as_a_map() {
    for mut trial in Trial::all() {
        let (mut hash, mut model) = (Hash::default(), IndexMap::new());
        let (limits, mut packed) = (trial.limits, true);
        for step in 0..trial.steps {
            let (field, value) = (trial.element(), trial.element());
            assert_eq!(hash.get(&field).as_deref(), model.get(&field).map(Vec::as_slice));
            if trial.grows(step) {
                packed &= field.len().max(value.len()) <= limits.hash_max_value;
                assert_eq!(
                    hash.insert(&field, &value, &limits),
                    model.insert(field, value).is_none()
                );
                packed &= model.len() <= limits.hash_max_entries;
            } else if packed {
                assert_eq!(hash.remove(&field), model.shift_remove(&field).is_some());
            } else {
                assert_eq!(hash.remove(&field), model.swap_remove(&field).is_some());
            }
            assert_eq!((hash.len(), hash.is_packed()), (model.len(), packed));
            if trial.is_checkpoint(step) {
                let pairs = hash.iter().map(|(field, value)| (field.to_vec(), value.to_vec()));
                let ours: IndexMap<_, _> = pairs.collect();
                assert_eq!(ours, model);
                assert!(!packed || ours.iter().eq(&model));
                let index = trial.random.usize(..=hash.len());
                assert_eq!(hash.at(index), hash.iter().nth(index));
                hash = rebuilt(&hash);
            }
        }
    }
}

fn rebuilt(hash: &Hash) -> Hash {
    let mut copy = if hash.is_packed() { Hash::default() } else { Hash::large() };
    copy.extend(hash.iter(), &Limits::NONE);
    assert!(copy.iter().eq(hash.iter()));
    copy
}

#[test]
fn a_scan_misses_nothing_while_the_hash_is_changed_and_rebuilt() {
    let (mut hash, mut random) = (Hash::default(), Rng::with_seed(1));
    let lasting: Vec<_> = (0..1_000).map(|n| format!("lasting{n}").into_bytes()).collect();
    hash.extend(lasting.iter().zip(&lasting), &Limits::default());
    let seen = scan_all(|cursor| {
        for _ in 0..100 {
            hash.insert(random.u32(..2_000).to_string().as_bytes(), b"", &Limits::default());
            hash.remove(random.u32(..2_000).to_string().as_bytes());
        }
        hash = rebuilt(&hash);
        let (next, pairs) = hash.scan(cursor, 40);
        assert!(next == 0 || (40..45).contains(&pairs.len()));
        (next, pairs.map(|(field, _)| field.to_vec()).collect())
    });
    assert!(lasting.iter().all(|field| seen.contains(field)));
    assert_eq!(hash.scan(0, usize::MAX).1.len(), hash.len());
    assert_eq!(hash.scan(u64::MAX, 10).0, 0);
}

#[test]
fn an_emptied_hash_gives_its_memory_back() {
    let mut hash = Hash::large();
    let field = |n: usize| format!("{n:0width$}", width = n % 200).into_bytes();
    hash.extend((0..4_000).map(|n| (field(n), field(n + 1))), &Limits::default());
    assert!((800_000..1_000_000).contains(&hash.heap_bytes()));
    assert!((0..4_000).all(|n| hash.remove(&field(n))));
    assert_eq!(hash.heap_bytes(), Hash::large().heap_bytes());
}
