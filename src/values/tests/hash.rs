//! Hashes against `IndexMap`.

use indexmap::IndexMap;

use super::*;

fn plain(field: HashField<'_>) -> (Vec<u8>, Vec<u8>) {
    (field.name.to_vec(), field.value.to_vec())
}

#[test]
fn a_hash_behaves_as_a_map() {
    Trial::for_each(|trial| {
        let (mut hash, mut model) = (Hash::default(), IndexMap::new());
        let (limits, mut packed) = (trial.limits, true);
        let mut frozen = (hash.clone(), Vec::new());
        for step in 0..trial.steps {
            let (field, value) = (trial.element(), trial.element());
            let found = trial.run(|parts| Ok(hash.get(parts, &field)?.map(|it| it.value.to_vec())));
            assert_eq!(found.as_ref(), model.get(&field));
            if trial.grows(step) {
                packed &= field.len().max(value.len()) <= limits.hash_max_value;
                let is_new = trial.run(|parts| hash.insert(parts, &field, &value));
                assert_eq!(is_new, model.insert(field, value).is_none());
                packed &= model.len() <= limits.hash_max_entries;
            } else {
                let old =
                    if packed { model.shift_remove(&field) } else { model.swap_remove(&field) };
                assert_eq!(trial.run(|parts| hash.remove(parts, &field)), old.is_some());
            }
            packed &= hash.is_packed() || hash.heap_bytes() < LARGEST_PACKED;
            assert_eq!((hash.len(), hash.is_packed()), (model.len(), packed));
            if trial.is_checkpoint(step) {
                let ours = trial.list(&hash, 0..usize::MAX, plain);
                assert_eq!(IndexMap::<_, _>::from_iter(ours.clone()), model);
                assert!(!packed || ours.iter().map(|(field, _)| field).eq(model.keys()));
                assert_eq!(trial.list(&frozen.0, 0..usize::MAX, plain), frozen.1);
                if trial.splits && !packed && !hash.is_in_parts() {
                    hash.store_parts(&mut Parts::Stored(&mut trial.shelf));
                }
                frozen = (hash.clone(), ours);
            }
        }
    });
}

#[test]
fn a_scan_misses_nothing_while_the_hash_is_changed_and_rebuilt() {
    let (mut hash, mut random) = (Hash::large(), Rng::with_seed(1));
    let parts = &mut Parts::none();
    let lasting: Vec<_> = (0..1_000).map(|n| format!("lasting{n}").into_bytes()).collect();
    hash.extend(parts, lasting.iter().zip(&lasting)).unwrap();
    let seen = scan_all(|cursor| {
        for _ in 0..100 {
            hash.insert(parts, random.u32(..2_000).to_string().as_bytes(), b"").unwrap();
            hash.remove(parts, random.u32(..2_000).to_string().as_bytes()).unwrap();
        }
        let pairs = listed(&hash, parts, 0..usize::MAX, End::Front, plain).unwrap();
        hash = Hash::large();
        hash.extend(parts, pairs).unwrap();
        let mut fields = Vec::new();
        let next = hash
            .scan(parts, cursor, 40, |_, it| {
                fields.push(it.name.to_vec());
                Ok(())
            })
            .unwrap();
        assert!(next == 0 || (40..45).contains(&fields.len()));
        (next, fields)
    });
    assert!(lasting.iter().all(|field| seen.contains(field)));
    assert_eq!(hash.scan(parts, u64::MAX, 10, |_, _| Ok(())), Ok(0));
}

#[test]
fn an_emptied_hash_gives_its_memory_back() {
    let (mut hash, parts) = (Hash::large(), &mut Parts::none());
    let field = |n: usize| format!("{n:0width$}", width = n % 200).into_bytes();
    hash.extend(parts, (0..4_000).map(|n| (field(n), field(n + 1)))).unwrap();
    assert!((800_000..1_100_000).contains(&hash.heap_bytes()), "{}", hash.heap_bytes());
    assert!((0..4_000).all(|n| hash.remove(parts, &field(n)).unwrap()));
    assert!(hash.heap_bytes() < 1_000, "{}", hash.heap_bytes());
}

#[test]
fn removing_many_fields_removes_all_or_none() {
    let mut shelf = Shelf::new(Limits { part_size: 128, ..Limits::default() }, 1);
    let fields: Vec<_> = (0..3_000).map(|n| format!("field{n}").into_bytes()).collect();
    let mut hash = Hash::large();
    hash.store_parts(&mut Parts::Stored(&mut shelf));
    fields.iter().for_each(|field| assert!(shelf.run(|parts| hash.insert(parts, field, b""))));
    let mut rest = &fields[..];
    for count in [2, 5, 200, 256, 257, 1_000, 1_280] {
        let names = rest.split_off(..count).unwrap().iter().map(Vec::as_slice);
        assert_eq!(shelf.run(|parts| hash.remove_all(parts, names.clone())), count);
        assert_eq!(hash.len(), rest.len());
    }
}

#[test]
fn a_hash_knows_exactly_which_fields_have_expired() {
    Trial::for_each(|trial| {
        let (mut hash, mut model) = (Hash::default(), IndexMap::new());
        for step in 0..trial.steps.min(4_000) {
            let (name, value) = (trial.element(), trial.element());
            if trial.grows(step) {
                let expires_at = Some(trial.random.i64(1..300)).filter(|&time| time <= 100);
                trial.run(|parts| hash.put(parts, &name, &value, expires_at));
                model.insert(name, expires_at);
            } else {
                trial.run(|parts| hash.remove(parts, &name));
                model.swap_remove(&name);
            }
            if step % 8 == 0 {
                assert_eq!(hash.earliest_expiry(), model.values().flatten().min().copied());
            }
            if !trial.is_checkpoint(step) {
                continue;
            }
            if trial.splits {
                hash.store_parts(&mut Parts::Stored(&mut trial.shelf));
            }
            let now = trial.random.i64(0..40);
            let expired = trial.run(|parts| {
                let mut names = HashSet::new();
                hash.visit_expired(parts, now, usize::MAX, |it| {
                    assert!(names.insert(it.name.to_vec()))
                })?;
                Ok(names)
            });
            let is_expired = |time: &Option<i64>| time.is_some_and(|time| time < now);
            let expected = model.iter().filter(|(_, time)| is_expired(time)).map(|it| it.0.clone());
            assert_eq!(expired, expected.collect());
            // No part is due without a field that is.
            assert!(hash.parts_with_expired(now).count() <= expired.len());
            trial.run(|parts| {
                hash.remove_all(parts, Vec::from_iter(&expired).iter().map(|it| &it[..]))
            });
            model.retain(|_, time| !is_expired(time));
            assert!(!hash.has_expired_fields(now));
        }
    });
}
