//! A stream's log and its pending entries, against `BTreeMap`.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Shelf, listed};
use crate::values::stream::{Delivery, Entry, Group, Id, Stream, Threshold};
use crate::values::{End, Limits, Parts};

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
        let limits =
            Limits { stream_max_entries, stream_max_bytes, part_size: 128, ..Limits::default() };
        let (mut random, mut stream, mut model) =
            (Rng::with_seed(seed), Stream::default(), BTreeMap::new());
        let mut shelf = Shelf::new(limits, seed);
        for step in 0..1500 {
            if step == 500 {
                stream.store_parts(&mut Parts::Stored(&mut shelf));
            }
            let log = &mut stream.log;
            let near = [(); 2].map(|()| Id {
                ms: log.last_id.ms.saturating_sub(random.u64(..40)),
                sequence: random.u64(..3),
            });
            match random.u8(..20) {
                0..12 => {
                    let later = Id { ms: log.last_id.ms + 1, sequence: near[0].sequence };
                    let id = if random.bool() { later } else { log.last_id.next().unwrap() };
                    let words = random_words(&mut random);
                    shelf.run(|parts| log.append(parts, id, words.iter().map(Vec::as_slice)));
                    model.insert(id, words);
                }
                12..18 => assert_eq!(
                    shelf.run(|parts| log.remove(parts, near[0])),
                    model.remove(&near[0]).is_some()
                ),
                18 => {
                    shelf.run(|parts| log.trim(parts, Threshold::MinId(near[0])));
                    model = model.split_off(&near[0]);
                }
                _ => {
                    let most = random.usize(..60);
                    shelf.run(|parts| log.trim(parts, Threshold::MaxLen(most)));
                    (most..model.len()).for_each(|_| drop(model.pop_first()));
                }
            }
            let wanted = model.iter().filter(|(id, _)| (near[0]..=near[1]).contains(id));
            let wanted = wanted.map(|(id, words)| (*id, words.clone()));
            let mut between = |from| {
                shelf.run(|parts| {
                    let ranks = log.ranks_between(parts, near, from, usize::MAX)?;
                    listed(log, parts, ranks, from, plain)
                })
            };
            assert!(between(End::Front).into_iter().eq(wanted.clone()));
            assert!(between(End::Back).into_iter().eq(wanted.rev()));
            assert_eq!(
                shelf.run(|parts| Ok(log.get(parts, near[1])?.is_some())),
                model.contains_key(&near[1])
            );
            assert_eq!(log.top_id(), model.keys().last().copied().unwrap_or_default());
            assert_eq!(log.len(), model.len());
        }
    }
}

#[test]
fn pending_entries_agree_with_a_map() {
    let (mut random, mut stream, mut model) =
        (Rng::with_seed(1), Stream::default(), BTreeMap::new());
    let mut shelf = Shelf::new(Limits { part_size: 128, ..Limits::default() }, 1);
    let mut group = Group::new(Id::ZERO, None);
    let owners = [b"a", b"b"].map(|name| group.enrol(name, 0).0);
    stream.add_group(&mut Parts::none(), b"g", group);
    stream.store_parts(&mut Parts::Stored(&mut shelf));
    stream
        .edit_group(b"g", |group, _| {
            for step in 0..12_000 {
                let id = Id::from(if step < 300 { 2 * step } else { random.u128(..900) });
                let owner = random.usize(..2);
                if step < 300 || random.u128(..8000) > step {
                    let delivery = Delivery { owner: owners[owner], time: step as i64, count: 1 };
                    let old = shelf.run(|parts| {
                        group.check_change(parts, id, Some(delivery.owner))?;
                        group.assign(parts, id, delivery)
                    });
                    assert_eq!(
                        old.map(|it| it.time),
                        model.insert(id, (owner, delivery.time)).map(|it| it.1)
                    );
                } else {
                    assert_eq!(
                        shelf.run(|parts| {
                            group.check_change(parts, id, None)?;
                            group.acknowledge(parts, id)
                        }),
                        model.remove(&id).is_some()
                    );
                }
                let from = Id::from(random.u128(..900));
                let theirs = shelf.run(|parts| {
                    let mut found = Vec::new();
                    group.visit_pending(
                        parts,
                        Some(group.consumer(owners[owner])),
                        from,
                        |id, delivery| {
                            found.push((id, delivery.time));
                            found.len() < 5
                        },
                    )?;
                    Ok(found)
                });
                let wanted =
                    model.range(from..).filter(|(_, it)| it.0 == owner).map(|(id, it)| (*id, it.1));
                assert!(theirs.into_iter().eq(wanted.take(5)));
                assert_eq!(group.pending().len(), model.len());
            }
        })
        .unwrap();
}
