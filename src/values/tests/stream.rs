//! A stream's log and its map of IDs, against `BTreeMap`.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::values::Limits;
use crate::values::stream::{Entry, Id, IdMap, Log, Threshold};

type Words = Vec<Vec<u8>>;

fn plain(entry: Entry<'_>) -> (Id, Words) {
    let words: Words = entry.fields().flat_map(|(a, b)| [a.to_vec(), b.to_vec()]).collect();
    assert_eq!(words.len(), 2 * entry.field_count);
    (entry.id, words)
}

fn random_words(random: &mut Rng) -> Words {
    let count = 2 * [1, 1, 1, 2, 9][random.usize(..5)];
    let word = |index| match random.u8(..8) {
        1.. if index % 2 == 0 => b"name".into(),
        0..3 => (random.i64(..) >> random.u8(..64)).to_string().into(),
        3 => vec![b'x'; random.usize(..9000)],
        _ => vec![b'0'; random.usize(..70)],
    };
    (0..count).map(word).collect()
}

#[test]
fn a_log_agrees_with_a_map() {
    for (seed, stream_max_entries, stream_max_bytes) in [(1, 100, 4096), (2, 3, 0), (3, 0, 0)] {
        let limits = Limits { stream_max_entries, stream_max_bytes, ..Limits::default() };
        let (mut random, mut log, mut model) =
            (Rng::with_seed(seed), Log::default(), BTreeMap::new());
        for _ in 0..1500 {
            let near = [(); 2].map(|()| Id {
                ms: log.last_id.ms.saturating_sub(random.u64(..40)),
                sequence: random.u64(..3),
            });
            match random.u8(..20) {
                0..12 => {
                    let later = Id { ms: log.last_id.ms + 1, sequence: near[0].sequence };
                    let id = if random.bool() { later } else { log.last_id.next().unwrap() };
                    let words = random_words(&mut random);
                    log.append(id, words.iter().map(Vec::as_slice), &limits);
                    model.insert(id, words);
                }
                12..18 => assert_eq!(log.remove(near[0]), model.remove(&near[0]).is_some()),
                18 => {
                    log.trim(Threshold::MinId(near[0]));
                    model = model.split_off(&near[0]);
                }
                _ => {
                    let most = random.usize(..60);
                    log.trim(Threshold::MaxLen(most));
                    (most..model.len()).for_each(|_| drop(model.pop_first()));
                }
            }
            let wanted = model.iter().filter(|(id, _)| (near[0]..=near[1]).contains(id));
            let wanted = wanted.map(|(id, words)| (*id, words.clone()));
            assert!(log.between(near[0], near[1]).map(plain).eq(wanted.clone()));
            assert!(log.between(near[0], near[1]).rev().map(plain).eq(wanted.rev()));
            assert_eq!(log.get(near[1]).is_some(), model.contains_key(&near[1]));
            assert_eq!(log.top_id(), model.keys().last().copied().unwrap_or_default());
            assert_eq!(log.len(), model.len());
        }
    }
}

#[test]
fn an_id_map_agrees_with_a_map() {
    let (mut random, mut map, mut model) = (Rng::with_seed(1), IdMap::default(), BTreeMap::new());
    for step in 0..12_000 {
        let id = Id::from(if step < 300 { 2 * step } else { random.u128(..900) });
        if step < 300 || random.u128(..8000) > step {
            assert_eq!(map.insert(id, step), model.insert(id, step));
        } else {
            assert_eq!(map.remove(id), model.remove(&id));
        }
        let from = Id::from(random.u128(..900));
        let wanted = model.range(from..).map(|(id, step)| (*id, *step));
        assert!(map.starting_at(from).take(5).eq(wanted.take(5)));
        assert_eq!((map.len(), map.get(from)), (model.len(), model.get(&from).copied()));
    }
}
