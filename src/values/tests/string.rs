//! Long strings against `Vec`.

use super::*;

#[test]
fn a_long_string_behaves_as_a_vector() {
    for seed in 0..20 {
        let mut shelf = Shelf::new(Limits { part_size: 128, ..Limits::default() }, seed);
        let (mut random, mut value, mut model) =
            (Rng::with_seed(seed), Value::String(Vec::new()), Vec::new());
        for _ in 0..200 {
            let offset = random.usize(..model.len() + [1, 10, 700][seed as usize % 3]);
            let bytes = vec![random.u8(..3); random.usize(1..400)];
            shelf.run(|parts| crate::values::string::write(&mut value, parts, offset, &bytes));
            value.split_if_big(&mut Parts::Stored(&mut shelf));
            model.resize(model.len().max(offset + bytes.len()), 0);
            model[offset..][..bytes.len()].copy_from_slice(&bytes);

            let text = Text::of(&value).unwrap();
            let start = random.usize(..model.len());
            let range = start..random.usize(start..=model.len());
            assert_eq!(text.len(), model.len());
            assert_eq!(shelf.run(|parts| text.gather(parts, range.clone())), &model[range]);
        }
        assert!(value.is_in_parts());
        drop(value);
        assert_eq!(shelf.count_parts(), 0);
    }
}
